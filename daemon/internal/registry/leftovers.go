package registry

import (
	"fmt"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// Sweep clears the old copies that moves have left, if they are no longer needed, and lists them.
func (g *Registry) Sweep(r *chat.Call, p protocol.SweepParams) ([]protocol.Leftover, error) {
	if err := r.RequirePerson("clear what Baton has kept"); err != nil {
		return nil, err
	}
	forwards, err := g.cleared()
	if err != nil {
		return nil, err
	}
	found := []protocol.Leftover{}
	for _, l := range g.listings() {
		if !l.get("movedTo").Exists() && !home.Exists(g.home.AsideDir(l.id)) {
			continue
		}
		if c := g.Get(l.id); c != nil {
			more, err := g.sweep(c, p)
			if err != nil {
				return nil, fmt.Errorf("clearing what is left of chat %s: %w", l.name, err)
			}
			found = append(found, more...)
		}
	}
	for _, f := range forwards {
		if size := durable.TreeSize(g.home.AsideDir(f.ID)); size > 0 {
			found = append(found, g.unsentMemory(f.ID, f.Name, size))
		}
	}
	return found, nil
}

// sweep clears the set-aside memory that a newer one replaces and, if another machine
// has all of the chat, the chat's old copy.
func (g *Registry) sweep(c *chat.Chat, p protocol.SweepParams) (found []protocol.Leftover, err error) {
	defer g.home.LockChat(c.ID())()
	s := c.Standing()
	m, left := s.About, s.Left
	if s.Unsettled != nil || s.Claim != nil {
		return nil, nil
	}
	if left == nil {
		return g.sweepMemory(m, g.memoryHere(m), p.DryRun)
	}

	row := protocol.Leftover{Kind: protocol.LeftoverChat, Name: m.Name, Bytes: durable.TreeSize(g.home.ChatDir(m.ID)), SessionID: c.ID()}
	holder := p.Holders[c.ID()]
	if !slices.Contains(holder.Arrivals, left.TransferID) { // as for an arrival that replaces it (R7)
		row.Bytes += durable.TreeSize(g.home.AsideDir(c.ID()))
		if row.Kept = holder.Doubt; row.Kept == "" {
			row.Kept = "no other machine is known to have all that it holds"
		}
		return []protocol.Leftover{row}, nil
	}
	if found, err = g.sweepMemory(m, holder.AgentSessionID, p.DryRun); err != nil || p.DryRun {
		return append(found, row), err
	}
	if err := g.forwards.set(c.ID(), forward{c.ID(), m.Name, m.Cwd, c.Summary().MovedTo}); err != nil {
		return nil, err
	}
	return append(found, row), g.remove(c)
}

// memoryHere returns the id of the chat's agent session if the agent's store has it whole, or else "".
func (g *Registry) memoryHere(m bundle.Chat) string {
	if w := g.harnesses.WatchFor(m.Harness, m.Family, m.Memory()); w != nil {
		if spoiled, err := w.Condition(g.home.Ctx); spoiled == "" && err == nil {
			return m.WholeMemory()
		}
	}
	return ""
}

// sweepMemory clears the set-aside files that went into the agent session successor.
func (g *Registry) sweepMemory(m bundle.Chat, successor string, dryRun bool) (found []protocol.Leftover, _ error) {
	defer g.home.LockAside(m.ID)()
	cleared, kept, err := agentstore.ClearSent(g.home.AsideDir(m.ID), successor, dryRun)
	if cleared > 0 {
		found = append(found, protocol.Leftover{Kind: protocol.LeftoverMemory, Name: m.Name, Bytes: cleared, SessionID: m.ID})
	}
	if kept > 0 {
		found = append(found, g.unsentMemory(m.ID, m.Name, kept))
	}
	return found, err
}

func (g *Registry) unsentMemory(id, name string, size int64) protocol.Leftover {
	return protocol.Leftover{
		Kind: protocol.LeftoverMemory, Name: name, Bytes: size, SessionID: id,
		Kept: "it may hold what the chat's agent no longer has; it is in " + g.home.AsideDir(id),
	}
}
