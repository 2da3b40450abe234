package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// A relocation takes a chat to another folder of this machine. Everything is
// prepared out of sight, and saving it is the moment at which the folder changes:
// the rest follows from it, also after a crash.
type relocation struct {
	Cwd      string          `json:"cwd"`
	Plan     agentstore.Plan `json:"plan"`
	Notes    []string        `json:"notes,omitempty"`    // for the agent
	Warnings []string        `json:"warnings,omitempty"` // for the person
}

const relocationFile = "relocation.json"

var relocationFormat = durable.Format[relocation]{Name: "baton.relocation", Version: 1}

// A heldChat is a chat that is about to be relocated. A departure holds its queue.
type heldChat struct {
	*departure
	sub string // its folder, relative to the one that is held
}

func (d *Daemon) holdFolder(r *call, p protocol.RelocateParams) ([]protocol.Summary, error) {
	return d.withChatsIn(r, p, func(h heldChat) error {
		h.holdFor(r)
		return nil
	})
}

func (d *Daemon) relocate(r *call, p protocol.RelocateParams) ([]protocol.Summary, error) {
	return d.withChatsIn(r, p, func(h heldChat) error {
		cwd := filepath.Join(p.To, h.sub)
		if !isFolder(cwd) {
			cwd = filepath.Clean(p.To)
		}
		return h.relocate(relocation{Cwd: cwd, Notes: p.Notes})
	})
}

// withChatsIn brings every chat in a folder to rest, and only then does step with each.
func (d *Daemon) withChatsIn(r *call, p protocol.RelocateParams, step func(heldChat) error) ([]protocol.Summary, error) {
	if err := r.client.requirePerson("change a chat's folder"); err != nil {
		return nil, err
	}
	from, err := filepath.EvalSymlinks(p.From)
	if err != nil || !isFolder(p.From) || !isFolder(p.To) {
		return nil, invalid("from and to must be the absolute paths of folders")
	}
	var held []heldChat
	for _, l := range d.chats.listings() {
		sub, inside := within(from, l.get("cwd").Str)
		if !inside || l.get("movedTo").Exists() {
			continue
		}
		c, err := d.chats.resolve(l.id)
		if err != nil {
			return nil, err
		}
		// The id is the same each time, so that a relocate joins the hold before it.
		dep, err := c.hold(hashKey(d.instance+c.id), protocol.Place{Cwd: p.To})
		if err != nil {
			return nil, err
		}
		defer dep.release()
		if s := c.summary(); s.Turn != nil {
			return nil, protocol.RefusedBusy.Errorf("chat %s is in a turn in that folder: wait for it to end, or stop it in `baton attach %[1]s`", s.Name)
		}
		held = append(held, heldChat{dep, sub})
	}
	for _, h := range held {
		if err := h.chat.catchUpToLeave(r.ctx()); err != nil {
			return nil, err
		}
		h.chat.stopAgent() // with any command that it has left running in the folder
		if err := h.chat.checkAlone(); err != nil {
			return nil, err
		}
	}
	summaries := []protocol.Summary{}
	for _, h := range held {
		if err := step(h); err != nil {
			return nil, err
		}
		summaries = append(summaries, h.chat.summary())
	}
	return summaries, nil
}

// within returns the path of dir in top, whose symlinks are resolved.
func within(top, dir string) (sub string, inside bool) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	sub, err := filepath.Rel(top, dir)
	return sub, err == nil && filepath.IsLocal(sub)
}

// relocate changes the chat's folder, and lets its queue run there.
func (h heldChat) relocate(to relocation) error {
	c := h.chat
	defer c.daemon.lockChat(c.id)()
	c.mu.Lock()
	err := cmp.Or(h.err(), c.mutableLocked())
	c.refiling = err == nil
	c.mu.Unlock()
	if err != nil {
		return err
	}
	c.stopAgent() // one that a change of setting started meanwhile
	old, err := c.prepareRelocation(&to)
	var cut error // after which the record may exist, so the chat must not run until it is repaired
	if err == nil {
		if cut = relocationFormat.Save(filepath.Join(c.dir, relocationFile), to); cut == nil {
			cut = c.completeRelocation(old)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refiling = false
	if cut != nil {
		c.stallLocked(cut, c.repair)
	}
	c.stayLocked()
	return cmp.Or(err, cut)
}

// prepareRelocation rewrites the agent's memory for the new folder, as a move
// does, and returns the files that it was made from.
func (c *chat) prepareRelocation(to *relocation) (old []protocol.BundleFile, err error) {
	d := c.daemon
	c.mu.Lock()
	m, answered := c.meta, c.log.State.Answered
	c.mu.Unlock()
	store, err := d.storeFor(m.Harness, m.Family)
	if store == nil || m.AgentSessionID == "" {
		return nil, err
	}
	scratch := d.path(trashDir, randomHex(8))
	if err := os.Mkdir(scratch, durable.DirMode); err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	memory, _, err := d.exportMemory(m, scratch, answered) // Prepare warns of the same
	copied := filepath.Join(scratch, protocol.BundleDir)
	for _, f := range memory.Files {
		file := protocol.BundleFile{Path: f.Path, Size: f.Size, Local: f.Local}
		old, err = append(old, file), cmp.Or(err, bundle.Copy(filepath.Join(copied, f.Path), file))
	}
	if err == nil && len(old) > 0 {
		var warnings []agentstore.Warning
		to.Plan, warnings, err = store.Prepare(d.ctx, agentstore.Chat{ID: m.AgentSessionID, Cwd: to.Cwd}, memory.Origin, copied)
		to.Warnings = warningTexts(warnings, answered)
	}
	if err != nil {
		return nil, fmt.Errorf("chat %s stays in its folder, because the agent's memory cannot be filed under the new one: %w", m.Name, err)
	}
	return old, nil
}

// completeRelocation carries out the chat's saved relocation, if it has one. It may be repeated.
func (c *chat) completeRelocation(old []protocol.BundleFile) error {
	d, m, path := c.daemon, c.about(), filepath.Join(c.dir, relocationFile)
	to, err := relocationFormat.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A daemon that was killed may have saved it and not flushed its name.
	if err := cmp.Or(err, durable.SyncPath(c.dir)); err != nil {
		return err
	}
	store, err := d.storeFor(m.Harness, m.Family)
	if store != nil && !to.Plan.Empty() {
		err = d.setAside(m, old, func(aside string) error { return store.Activate(context.WithoutCancel(d.ctx), to.Plan, aside) })
	}
	if errors.Is(err, agentstore.ErrPartial) {
		to.Warnings = append(to.Warnings, err.Error())
	} else if err != nil {
		return err
	}
	if err := c.changeFolder(to); err != nil {
		return err
	}
	return durable.RemoveAll(path)
}

func (c *chat) changeFolder(to relocation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.meta
	if from := m.Cwd; from != to.Cwd {
		m.Cwd = to.Cwd
		m.moveFrom(from)
		m.Hops = append(slices.Clone(m.Hops), bundle.Hop{Merged: true, Notes: to.Notes})
		if err := metaFormat.Save(filepath.Join(c.dir, metaFile), m); err != nil {
			return err
		}
		c.meta = m
	}
	c.markPresentLocked(c.watchLocked())
	records := []protocol.Record{notice("The chat goes on in %s.", to.Cwd)}
	for _, warning := range to.Warnings {
		records = append(records, notice("%s", warning))
	}
	return c.commitLocked(records...)
}
