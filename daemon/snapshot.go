package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// A fixedBundle is what a frozen chat sends. Its large files stay where they are.
type fixedBundle struct {
	Manifest protocol.Manifest `json:"manifest"`
	// Inodes identify the agent's files or their witness, by their local paths.
	Inodes map[string]uint64 `json:"inodes"`
}

const (
	fixedFile = "bundle.json"
	// ownFiles is how many files of a bundle are not the agent's.
	ownFiles = 3
)

var fixedFormat = durable.Format[fixedBundle]{Name: "baton.fixed-bundle", Version: 1}

// describe lists the chat's bundle, and writes its small files into dir. Only a
// final listing may run the agent's own exporter.
func (c *chat) describe(dir string, final bool) (manifest protocol.Manifest, err error) {
	if err := c.followAgent(); err != nil {
		return manifest, fmt.Errorf("cannot tell where the agent works: %w", err)
	}
	c.mu.Lock()
	err = c.log.Flush() // so the listed bytes never change
	m, state, summary := c.meta, c.log.State, c.summaryLocked()
	draft, draftErr := readDraft(c.dir)
	c.mu.Unlock()
	if err := cmp.Or(err, draftErr, os.MkdirAll(dir, durable.DirMode)); err != nil {
		return manifest, err
	}
	if state.Frozen != nil {
		state.Size = state.Frozen.Size
	}
	m.Epoch++
	manifest = protocol.Manifest{Schema: protocol.TransferSchema, SessionID: c.id, Epoch: m.Epoch, Session: summary}

	var scratch string
	if final {
		scratch = dir
	}
	memory, warnings, err := c.daemon.exportMemory(m, scratch, state.Answered)
	if err != nil {
		return manifest, fmt.Errorf("cannot read the agent's memory of the chat: %w", err)
	}
	manifest.Origin, manifest.Warnings, manifest.LeftBehind = mustJSON(memory.Origin), warnings, memory.LeftBehind
	manifest.Files, err = bundle.Describe(dir, m.Chat, summary, draft, memory)
	manifest.Files = append(manifest.Files, protocol.BundleFile{
		Path: bundle.LogFile, Size: state.Size, Local: c.log.Path(), AppendOnly: true,
	})
	bundle.Sort(manifest.Files)
	return manifest, err
}

func (d *Daemon) exportMemory(m meta, scratch string, expected bool) (memory agentstore.Export, warnings []string, err error) {
	store, err := d.storeFor(m.Harness, m.Family)
	if err != nil || m.AgentSessionID == "" {
		return memory, nil, err
	}
	if store != nil {
		memory, err = store.Export(d.ctx, agentstore.Chat{ID: m.AgentSessionID, Cwd: m.Cwd}, scratch)
	}
	if store == nil || errors.Is(err, agentstore.ErrBadID) {
		if expected {
			warnings = []string{fmt.Sprintf("Baton does not know where %q keeps its memory; if it cannot load the chat there, it gets the end of the transcript",
				m.Harness)}
		}
		return memory, warnings, nil
	}
	return memory, warningTexts(memory.Warnings, expected), err
}

// warningTexts leaves out the lack of a memory that nobody expected.
func warningTexts(warnings []agentstore.Warning, expected bool) (texts []string) {
	for _, w := range warnings {
		if expected || w.Kind != agentstore.Missing {
			texts = append(texts, w.Text)
		}
	}
	return texts
}

// snapshot lists the bundle in a folder of its own, so earlier listings stay readable.
func (dep *departure) snapshot(final bool) (protocol.Manifest, error) {
	manifest, err := dep.chat.describe(filepath.Join(dep.dir, randomHex(4)), final)
	manifest.TransferID = dep.id
	return manifest, cmp.Or(err, bundle.CheckLimits(manifest.Files))
}

// fix makes the bundle of a frozen chat the same after any crash.
func (dep *departure) fix() error {
	manifest, err := dep.snapshot(true)
	if err != nil {
		return err
	}
	fixed := fixedBundle{manifest, map[string]uint64{}}
	var ours, agents []string
	for _, f := range manifest.Files {
		if strings.HasPrefix(f.Local, dep.dir+"/") {
			ours = append(ours, f.Local)
		} else if f.Path != bundle.LogFile {
			agents, fixed.Inodes[f.Local] = append(agents, f.Local), inode(f.Local)
		}
	}
	if len(agents) == 0 && len(manifest.Files) > ownFiles {
		if err := dep.plantWitness(fixed.Inodes); err != nil {
			return err
		}
	}
	var g errgroup.Group
	// Agents flush neither their files nor the folders that they make for them.
	g.Go(func() error { return syncWithParents(dep.chat.daemon.userHome(), agents) })
	g.Go(func() error { return syncWithParents(filepath.Dir(dep.dir), ours) })
	if err := g.Wait(); err != nil {
		return err
	}
	if err := fixedFormat.Save(filepath.Join(dep.dir, fixedFile), fixed); err != nil {
		return err
	}
	dep.fixed.Store(&fixed)
	return nil
}

// loadFixed reads the bundle back. There is none if begin never answered.
func (dep *departure) loadFixed() error {
	fixed, err := fixedFormat.Load(filepath.Join(dep.dir, fixedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A daemon that was killed may have saved it and not flushed its name.
	if err = cmp.Or(err, durable.SyncPath(dep.dir)); err == nil {
		dep.fixed.Store(&fixed)
	}
	return err
}

func withoutLocals(files []protocol.BundleFile) []protocol.BundleFile {
	files = slices.Clone(files)
	for i, f := range files {
		files[i] = protocol.BundleFile{Path: f.Path, Size: f.Size}
	}
	return files
}
