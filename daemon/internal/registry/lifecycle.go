package registry

import (
	"cmp"
	"errors"

	"baton/daemon/durable"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// Rename gives a chat another name.
func (g *Registry) Rename(c *chat.Chat, _ *chat.Call, p protocol.RenameParams) (protocol.Summary, error) {
	requested := cmp.Or(p.NewName, p.To)
	if requested == "" {
		return protocol.Summary{}, protocol.Invalidf("newName is missing")
	}
	if err := g.rename(c, requested, ""); err != nil {
		return protocol.Summary{}, err
	}
	return c.Summary(), nil
}

// RenameLike gives a chat a free name like the suggested one.
func (g *Registry) RenameLike(c *chat.Chat, suggestion string) error {
	return g.rename(c, "", suggestion)
}

func (g *Registry) rename(c *chat.Chat, requested, suggestion string) error {
	defer g.home.LockChat(c.ID())()
	name, release, err := g.Reserve(c.ID(), requested, suggestion)
	if err != nil {
		return err
	}
	defer release()
	if err := c.Rename(name); err != nil {
		return err
	}
	g.add(c, name)
	return nil
}

// Kill closes a chat, or deletes it.
func (g *Registry) Kill(c *chat.Chat, r *chat.Call, p protocol.KillParams) (_ protocol.KillResult, err error) {
	if p.Purge {
		err = g.Drop(c)
	} else {
		_, err = c.Close(r, protocol.SessionRef{})
	}
	return protocol.KillResult{SessionID: c.ID(), Purged: p.Purge}, err
}

// Delete removes a chat or its forward, and what was set aside of it. The memory
// that is in the agent's own store is not Baton's to delete.
func (g *Registry) Delete(r *chat.Call, _ protocol.SessionRef) (none protocol.Empty, err error) {
	c, f, err := g.find(r.SessionKey())
	if f != nil {
		defer g.home.LockChat(f.ID)()
		if err = g.home.Discard(g.home.AsideDir(f.ID)); err == nil {
			err = g.forwards.set(f.ID)
		}
	} else if err == nil {
		err = g.Drop(c)
	}
	return none, err
}

// Drop deletes a chat, unless a move needs it.
func (g *Registry) Drop(c *chat.Chat) error {
	defer g.home.LockChat(c.ID())()
	if err := c.MarkDeleted(); err != nil {
		return err
	}
	// On a full disk the forward may stay, which must not keep the chat from making room.
	g.home.Warn("cannot forget where a chat once went", g.forwards.set(c.ID()))
	return errors.Join(g.home.Discard(g.home.AsideDir(c.ID())), g.remove(c))
}

// remove takes a chat off the list and the disk. The caller has locked it.
func (g *Registry) remove(c *chat.Chat) error {
	c.Retire()
	g.mu.Lock()
	delete(g.names, g.entries[c.ID()].name)
	delete(g.entries, c.ID())
	g.mu.Unlock()
	c.Readers.Introduce(protocol.KindPurged)
	if err := g.home.Discard(g.home.ChatDir(c.ID())); err != nil {
		return err
	}
	return durable.SyncPath(g.home.Path(home.SessionsDir))
}

// Replace retires any copy of a chat, has install put another in its folder, and
// opens that. The caller has locked the chat.
func (g *Registry) Replace(id, name string, install func() error) (*chat.Chat, error) {
	var subscribers chat.Subscribers
	if old := g.Get(id); old != nil {
		subscribers = old.Retire()
	}
	if err := install(); err != nil {
		return nil, err
	}
	c := chat.Open(g.host, id)
	g.add(c, name)
	c.Readers.Inherit(subscribers)
	c.Readers.Introduce(protocol.KindTransferredIn)
	return c, nil
}
