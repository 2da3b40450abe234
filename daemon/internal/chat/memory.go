package chat

import (
	"context"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// Memory looks after the agent's own files on a chat, which the agent's CLI may use too.
type Memory struct {
	chat *Chat
	// mark is how far the log, and the agent if one runs, know the agent's transcript.
	// It is replaced and never changed, so a slow check can tell that it is outdated.
	mark     *agentstore.Mark
	checking bool // the next turn waits for a slow check
	refiling bool // the files are being rewritten for another folder
}

// watchLocked returns nil if the chat's agent has no session yet, or no known store.
func (mem *Memory) watchLocked() *agentstore.Watch {
	c := mem.chat
	if c.Runner.run.usable() {
		return c.harnesses.WatchOf(c.Runner.run.harness, c.meta.Memory())
	}
	return c.harnesses.WatchFor(c.meta.Harness, c.meta.Family, c.meta.Memory())
}

// followAgent makes the chat's folder the one in which its agent works now, such
// as a worktree that it has entered. The agent starts there, and a move carries it.
func (mem *Memory) followAgent() error {
	m := mem.chat.About()
	if m.AgentSessionID == "" {
		return nil
	}
	store, err := mem.chat.harnesses.StoreFor(m.Harness, m.Family)
	if store == nil {
		return err
	}
	folder, err := agentstore.Folder(store, m.Memory())
	if err != nil || folder == m.Cwd || !home.IsFolder(folder) {
		return err
	}
	mem.chat.mu.Lock()
	defer mem.chat.mu.Unlock()
	if mem.chat.gone {
		return nil
	}
	return mem.chat.changeLocked(func(m *meta) { m.Cwd = folder })
}

// setAside has move put the agent's memory into the chat's aside folder, now that the
// files in sent have a successor. It then drops the earlier copies that those replace.
func (mem *Memory) setAside(m bundle.Chat, sent []protocol.BundleFile, move func(ctx context.Context, aside string) error) error {
	h := mem.chat.home
	aside, unlock := h.AsideDir(m.ID), h.LockAside(m.ID)
	if err := move(context.WithoutCancel(h.Ctx), aside); err != nil {
		unlock()
		return err
	}
	h.Tasks.Go(func() { // it may read the whole memory, which the caller must not wait for
		defer unlock()
		h.Warn("cannot drop an agent's old memory", agentstore.NoteSent(aside, m.WholeMemory(), sent))
		h.Warn("cannot prune an agent's old memory", agentstore.Prune(h.Ctx, aside))
	})
	return nil
}

// leave keeps the agent's own CLI from running a stale twin of a chat that has left.
func (mem *Memory) leave(sent []protocol.BundleFile) error {
	m := mem.chat.About()
	store, err := mem.chat.harnesses.StoreFor(m.Harness, m.Family)
	if store == nil || m.AgentSessionID == "" {
		return err
	}
	return mem.setAside(m, sent, func(ctx context.Context, aside string) error { return store.SetAside(ctx, m.Memory(), aside) })
}

// Trust lists or accepts the changes to the agent's memory that came from a cloud machine.
func (mem *Memory) Trust(r *Call, p protocol.TrustParams) (protocol.TrustResult, error) {
	defer mem.chat.home.LockChat(mem.chat.id)() // since an arrival replaces the changes that wait
	aside := mem.chat.home.AsideDir(mem.chat.id)
	changes, folder, err := agentstore.ListHeld(aside)
	result := protocol.TrustResult{Changes: append([]string{}, changes...), Folder: folder}
	if err != nil || !p.Accept {
		return result, err
	}
	if err := r.RequirePerson("accept changes to an agent's memory"); err != nil {
		return protocol.TrustResult{}, err
	}
	result.Folder = ""
	return result, agentstore.AcceptHeld(aside)
}
