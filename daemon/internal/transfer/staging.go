package transfer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A staging is the folder in which the bundle of one receive gathers.
type staging struct {
	target     *Target
	home       *home.Home
	harnesses  *harness.Set
	id         string // the receive's; for a link that is the move's
	transferID string
	byLink     bool
	dir        string

	// foldMu guards what is known of the staged files. It is apart from mu so that
	// pages can be written while earlier ones are folded.
	foldMu    sync.Mutex
	folded    chatlog.State
	flushed   int64 // bytes of the log
	headstart agentstore.Headstart
	expected  expectation

	mu sync.Mutex
	// Changing these takes both mutexes.
	record stagingRecord
	ended  bool
}

type stagingRecord struct {
	Manifest bundle.Manifest `json:"manifest"`
	ByLink   bool            `json:"byLink"`
}

const stagingFile = "receive.json"

var stagingFormat = durable.Format[stagingRecord]{Name: "baton.receive", Version: 1}

func (t *Target) newStaging(id string, record stagingRecord) *staging {
	dir := t.home.Path(home.TransfersDir, inbound+id)
	return &staging{
		target: t, home: t.home, harnesses: t.harnesses, id: id, transferID: record.Manifest.TransferID, byLink: record.ByLink,
		dir: dir, record: record, headstart: agentstore.Headstart{Dir: filepath.Join(dir, "memory")},
	}
}

func (st *staging) staged(path string) string { return filepath.Join(st.dir, protocol.BundleDir, path) }

// lock takes both mutexes.
func (st *staging) lock() (unlock func()) {
	st.foldMu.Lock()
	st.mu.Lock()
	return func() { st.mu.Unlock(); st.foldMu.Unlock() }
}

// saveLocked makes the staging outlive a restart.
func (st *staging) saveLocked() error {
	if err := durable.MkdirAll(st.dir); err != nil {
		return err
	}
	for _, dir := range []string{protocol.BundleDir, protocol.LinkDir} {
		if err := os.MkdirAll(filepath.Join(st.dir, dir), durable.DirMode); err != nil {
			return err
		}
	}
	file, level := filepath.Join(st.dir, stagingFile), durable.Full
	if home.Exists(file) {
		level = durable.Cached // a link sends its manifest again with each pass
	}
	if err := stagingFormat.SaveAt(level, file, st.record); err != nil {
		return err
	}
	st.target.mu.Lock()
	defer st.target.mu.Unlock()
	st.target.stagings[st.id] = st
	return nil
}

func (st *staging) dropLocked() error {
	st.ended = true
	st.expected.end()
	st.headstart.Close()
	st.target.mu.Lock()
	delete(st.target.stagings, st.id)
	st.target.mu.Unlock()
	return st.home.Discard(st.dir)
}

// touch keeps the staging from expiring.
func (st *staging) touch() { _ = os.Chtimes(st.dir, time.Time{}, time.Now()) }

// expire drops a staging that has been idle for at least [clientMaxIdle], unless it is a
// link's that may still go on, or has landed and waits to be put in place.
func (st *staging) expire(idle time.Duration) {
	defer st.target.lockMove(st.transferID)()
	defer st.lock()()
	if o, err := st.target.outcomes.get(inbound, st.transferID); err == nil && !o.installs(st) && !st.ended && (!st.byLink || idle > linkMaxIdle) {
		st.home.Warn("cannot remove an old receive", st.dropLocked())
	}
}

func (st *staging) append(p protocol.WriteParams) (next int64, err error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	file, listed := bundle.Find(st.record.Manifest.Files, p.Path)
	size := sizeOf(st.staged(p.Path))
	next = size + int64(len(p.Data))
	switch {
	case st.ended:
		return 0, unknownReceive(st.id)
	case !listed:
		return 0, protocol.RefusedPath.Errorf("the manifest does not list %q", p.Path)
	case len(p.Data) > protocol.MaxPage:
		return 0, protocol.RefusedSize.Errorf("the page has %d bytes, and the limit is %d", len(p.Data), protocol.MaxPage)
	case p.Offset != size:
		return 0, protocol.RefusedOffset.Errorf("%q has %d bytes, not %d", p.Path, size, p.Offset).With(protocol.ErrorData{Size: &size})
	case next > file.Size:
		return 0, protocol.RefusedSize.Errorf("%q would have %d bytes, and the manifest lists %d", p.Path, next, file.Size)
	}
	f, err := bundle.Create(st.staged(p.Path), os.O_APPEND)
	if err != nil {
		return 0, err
	}
	st.touch()
	_, err = f.Write(p.Data)
	return next, errors.Join(err, f.Close())
}

// sizeOf returns 0 for a file that is missing.
func sizeOf(path string) int64 {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

// spareSpace is what an arrival must leave free on the disk.
const spareSpace = 64 << 20

func (st *staging) checkSpace(m bundle.Manifest) error {
	free, err := st.target.freeSpace(st.home.Dir)
	if err != nil {
		return err
	}
	need := int64(spareSpace)
	for _, f := range m.Files {
		need += f.Size
		if f.Path != bundle.LogFile {
			need += f.Size // copied into the agent's store
		}
		if f.Size > 1<<20 { // small files are not worth a look each
			need -= min(sizeOf(st.staged(f.Path)), f.Size)
		}
	}
	if need > free {
		return protocol.RefusedSpace.Errorf("the chat needs %d MB here, and %d MB are free: make room and move it again",
			need/1e6, free/1e6)
	}
	return nil
}

// seedLocked fills a new staging from the copy that left, so that only what has changed
// need be sent. The link checks these bytes against the source's.
func (st *staging) seedLocked(old Chat, h config.Harness) error {
	m := st.record.Manifest
	left, err := leftUnder(old, st.transferID)
	if err != nil {
		return err
	}
	oldDir := st.home.ChatDir(old.ID())
	log, _ := bundle.Find(m.Files, bundle.LogFile)
	log.Local, log.Size = filepath.Join(oldDir, chatlog.File), min(left.Size, log.Size)
	st.folded = chatlog.LoadCheckpoint(chat.LeftDir(oldDir), log.Size)
	var g errgroup.Group
	g.Go(func() error { return bundle.Copy(st.staged(bundle.LogFile), log) })
	store, err := st.harnesses.StoreOf(h)
	if store != nil && m.Session.AgentSessionID != "" {
		_, err = store.Seed(st.home.Ctx, m.Session.AgentSessionID, st.home.AsideDir(old.ID()), m.Origin, st.staged(""))
	}
	if err = errors.Join(err, g.Wait()); err != nil {
		st.folded = chatlog.State{}
	}
	return err
}

// cutLocked leaves only files of the manifest and, if keep is not nil, only as
// much of them as it lists.
func (st *staging) cutLocked(keep map[string]int64) error {
	root := st.staged("")
	return filepath.WalkDir(root, func(local string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := strings.TrimPrefix(local, root+"/")
		size, kept := keep[path]
		if _, listed := bundle.Find(st.record.Manifest.Files, path); !listed || keep != nil && !kept {
			size, err = -1, os.Remove(local)
		} else if keep == nil || size >= sizeOf(local) {
			return nil
		} else {
			err = os.Truncate(local, size)
		}
		st.headstart.Cut(local, size)
		if path == bundle.LogFile {
			st.flushed = 0
			if size < st.folded.Size {
				st.folded = chatlog.State{}
			}
		}
		return err
	})
}

// foldLog checks and folds the new lines of the staged log. The caller holds foldMu.
func (st *staging) foldLog() (torn int64, err error) {
	if st.ended {
		return 0, nil
	}
	torn, err = st.folded.CatchUp(st.staged(bundle.LogFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case errors.Is(err, chatlog.ErrDamaged):
		return 0, protocol.Invalidf("the bundle's log is unreadable %v", err)
	}
	return torn, err
}

// workAhead flushes and folds the log and, if the chat's folder is known, rewrites the agent's memory for it.
func (st *staging) workAhead(cwd string) error {
	st.foldMu.Lock()
	defer st.foldMu.Unlock()
	if st.ended {
		return unknownReceive(st.id)
	}
	st.touch()
	var g errgroup.Group
	g.Go(st.flushLog)
	if m := st.record.Manifest; cwd != "" {
		g.Go(func() error {
			store, _ := st.harnesses.StoreFor(m.Session.Harness, m.Session.Family)
			// Finish meets any fault again, and reports it.
			_ = st.headstart.Advance(st.home.Ctx, store, agentstore.Chat{ID: m.Session.AgentSessionID, Cwd: cwd}, m.Origin, st.staged(""))
			return nil
		})
	}
	_, err := st.foldLog()
	return errors.Join(err, g.Wait())
}

// flushLog flushes the staged log if it has grown. The caller holds foldMu.
func (st *staging) flushLog() (err error) {
	log := st.staged(bundle.LogFile)
	if size := sizeOf(log); size != st.flushed {
		if err = durable.Cached.SyncWithParents(st.dir, []string{log}); err == nil {
			st.flushed = size
		}
	}
	return err
}
