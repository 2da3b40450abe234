package daemon

import (
	"fmt"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

func (d *Daemon) sweepLeftovers(r *call, p protocol.SweepParams) ([]protocol.Leftover, error) {
	if err := r.client.requirePerson("clear what Baton has kept"); err != nil {
		return nil, err
	}
	forwards, err := d.forwards()
	if err != nil {
		return nil, err
	}
	found := []protocol.Leftover{}
	for _, l := range d.chats.listings() {
		if !l.get("movedTo").Exists() && !exists(d.path(asideDir, l.id)) {
			continue
		}
		if c := d.chats.get(l.id); c != nil {
			more, err := c.sweep(p)
			if err != nil {
				return nil, fmt.Errorf("clearing what is left of chat %s: %w", l.name, err)
			}
			found = append(found, more...)
		}
	}
	for _, f := range forwards {
		if size := durable.TreeSize(d.path(asideDir, f.ID)); size > 0 {
			found = append(found, d.unsentMemory(f.ID, f.Name, size))
		}
	}
	return found, nil
}

// sweep clears the chat's set-aside memory that has a successor and, if the chat
// is safe elsewhere, the chat itself.
func (c *chat) sweep(p protocol.SweepParams) (found []protocol.Leftover, err error) {
	d := c.daemon
	defer d.lockChat(c.id)()
	c.mu.Lock()
	m, left, settled := c.meta, c.log.State.Left, c.settledLocked() == nil && c.leaving == nil
	c.mu.Unlock()
	if !settled {
		return nil, nil
	}
	if left == nil {
		return d.sweepMemory(m, d.memoryHere(m), p.DryRun)
	}

	row := protocol.Leftover{Kind: protocol.LeftoverChat, Name: m.Name, Bytes: durable.TreeSize(c.dir), SessionID: c.id}
	holder := p.Holders[c.id]
	if !slices.Contains(holder.Arrivals, left.TransferID) { // as for an arrival that replaces it (R7)
		row.Bytes += durable.TreeSize(d.path(asideDir, c.id))
		if row.Kept = holder.Doubt; row.Kept == "" {
			row.Kept = "no other machine is known to have all that it holds"
		}
		return []protocol.Leftover{row}, nil
	}
	if found, err = d.sweepMemory(m, holder.AgentSessionID, p.DryRun); err != nil || p.DryRun {
		return append(found, row), err
	}
	if err := d.setForward(c.id, forward{c.id, m.Name, m.Cwd, c.summary().MovedTo}); err != nil {
		return nil, err
	}
	return append(found, row), c.remove()
}

// memoryHere returns the id of the chat's agent session if the agent's store has it whole, or else "".
func (d *Daemon) memoryHere(m meta) string {
	if w := d.watchFor(m.Harness, m.Family, agentstore.Chat{ID: m.AgentSessionID, Cwd: m.Cwd}); w != nil {
		if spoiled, err := w.Condition(d.ctx); spoiled == "" && err == nil {
			return m.wholeMemory()
		}
	}
	return ""
}

// sweepMemory clears the set-aside files that went into the agent session successor.
func (d *Daemon) sweepMemory(m meta, successor string, dryRun bool) (found []protocol.Leftover, _ error) {
	defer d.lockAside(m.ID)()
	cleared, kept, err := agentstore.ClearSent(d.path(asideDir, m.ID), successor, dryRun)
	if cleared > 0 {
		found = append(found, protocol.Leftover{Kind: protocol.LeftoverMemory, Name: m.Name, Bytes: cleared, SessionID: m.ID})
	}
	if kept > 0 {
		found = append(found, d.unsentMemory(m.ID, m.Name, kept))
	}
	return found, err
}

func (d *Daemon) unsentMemory(id, name string, size int64) protocol.Leftover {
	return protocol.Leftover{
		Kind: protocol.LeftoverMemory, Name: name, Bytes: size, SessionID: id,
		Kept: "it may hold what the chat's agent no longer has; it is in " + d.path(asideDir, id),
	}
}
