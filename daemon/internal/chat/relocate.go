package chat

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
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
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

// Relocate changes the chat's folder, and lets its queue run there.
func (cm *Claim) Relocate(cwd string, notes []string) error {
	c, to := cm.chat, relocation{Cwd: cwd, Notes: notes}
	defer c.home.LockChat(c.id)()
	c.mu.Lock()
	err := cmp.Or(cm.Err(), c.mutableLocked())
	c.Memory.refiling = err == nil
	c.mu.Unlock()
	if err != nil {
		return err
	}
	c.Runner.stop() // one that a change of setting started meanwhile
	old, err := c.Memory.prepareRelocation(&to)
	var unfinished error // the relocation may have been saved, so the chat must not run until it is repaired
	if err == nil {
		if unfinished = relocationFormat.Save(filepath.Join(c.dir, relocationFile), to); unfinished == nil {
			unfinished = c.Memory.completeRelocation(old)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Memory.refiling = false
	if unfinished != nil {
		c.stallLocked(unfinished, c.repair)
	}
	cm.endLocked()
	return cmp.Or(err, unfinished)
}

// prepareRelocation rewrites the agent's memory for the new folder, as a move
// does, and returns the files that it was made from.
func (mem *Memory) prepareRelocation(to *relocation) (old []protocol.BundleFile, err error) {
	c := mem.chat
	c.mu.Lock()
	m, answered := c.meta.Chat, c.log.State.Answered
	c.mu.Unlock()
	store, err := c.harnesses.StoreFor(m.Harness, m.Family)
	if store == nil || m.AgentSessionID == "" {
		return nil, err
	}
	scratch := c.home.Scratch()
	if err := os.Mkdir(scratch, durable.DirMode); err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	memory, _, err := c.harnesses.ExportMemory(m, scratch, answered) // Prepare warns of the same
	copied := filepath.Join(scratch, protocol.BundleDir)
	if err == nil {
		_, err = bundle.CopyAll(copied, memory.Files)
	}
	if err == nil && len(memory.Files) > 0 {
		var warnings []agentstore.Warning
		to.Plan, warnings, err = store.Prepare(c.home.Ctx, agentstore.Chat{ID: m.AgentSessionID, Cwd: to.Cwd}, memory.Origin, copied)
		to.Warnings = harness.WarningTexts(warnings, answered)
	}
	if err != nil {
		return nil, fmt.Errorf("chat %s stays in its folder, because the agent's memory cannot be filed under the new one: %w", m.Name, err)
	}
	return memory.Files, nil
}

// completeRelocation carries out the chat's saved relocation, if it has one. It may be repeated.
func (mem *Memory) completeRelocation(old []protocol.BundleFile) error {
	m, path := mem.chat.About(), filepath.Join(mem.chat.dir, relocationFile)
	to, err := relocationFormat.LoadFlushed(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	store, err := mem.chat.harnesses.StoreFor(m.Harness, m.Family)
	if store != nil && !to.Plan.Empty() {
		err = mem.setAside(m, old, func(ctx context.Context, aside string) error { return store.Activate(ctx, to.Plan, aside) })
	}
	if errors.Is(err, agentstore.ErrPartial) {
		to.Warnings = append(to.Warnings, err.Error())
	} else if err != nil {
		return err
	}
	if err := mem.changeFolder(to); err != nil {
		return err
	}
	return durable.RemoveAll(path)
}

func (mem *Memory) changeFolder(to relocation) error {
	mem.chat.mu.Lock()
	defer mem.chat.mu.Unlock()
	m := mem.chat.meta
	if from := m.Cwd; from != to.Cwd {
		m.Cwd = to.Cwd
		m.MoveFrom(from)
		m.Hops = append(slices.Clone(m.Hops), bundle.Hop{Merged: true, Notes: to.Notes})
		if err := metaFormat.Save(filepath.Join(mem.chat.dir, metaFile), m); err != nil {
			return err
		}
		mem.chat.meta = m
	}
	mem.markPresentLocked(mem.watchLocked())
	records := []protocol.Record{chatlog.Notice("The chat goes on in %s.", to.Cwd)}
	for _, warning := range to.Warnings {
		records = append(records, chatlog.Notice("%s", warning))
	}
	return mem.chat.commitLocked(records...)
}
