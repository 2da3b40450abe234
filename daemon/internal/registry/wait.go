package registry

import (
	"slices"
	"time"

	"baton/daemon/internal/chat"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A state is something that a chat can be waited for to be. Its first name is the one reported.
type state struct {
	names []string
	holds func(protocol.Summary) bool
}

var states = []state{
	{[]string{"ready", "idle", "ended"}, func(s protocol.Summary) bool { return !atWork(s) }},
	{[]string{"permission", "blocked", "waiting"}, func(s protocol.Summary) bool { return s.Status == protocol.StatusWaiting }},
	{[]string{"closed", "stopped"}, func(s protocol.Summary) bool { return s.Status == protocol.StatusClosed }},
	{[]string{"done", "unread"}, func(s protocol.Summary) bool { return s.Unread && !atWork(s) }},
	{[]string{"running", "working", "started"}, atWork},
}

// atWork includes a prompt that waits for the agent to start, and a turn in the agent's own UI.
func atWork(s protocol.Summary) bool {
	return s.HasWork() || s.Status == protocol.StatusRunning || s.Status == protocol.StatusWaiting
}

// A waiter watches without following, so its chats still count as unattended.
type waiter struct {
	chat.Client
	changed wait.Bell
}

func (w *waiter) Notify([]byte) { w.changed.Ring() }

// Wait answers when the first of some chats, or each, is in one of the wanted states.
func (g *Registry) Wait(r *chat.Call, p protocol.WaitParams) (none protocol.WaitResult, _ error) {
	wanted, err := statesCalled(p.Until)
	if err != nil {
		return none, err
	}
	w := &waiter{r.Client, wait.NewBell()}
	g.host.Watch(w, true)
	defer g.host.Watch(w, false)
	ids, err := g.awaited(p.Sessions)
	if err != nil {
		return none, err
	}
	var timeout <-chan time.Time
	if p.TimeoutMs != nil {
		timeout = time.After(time.Duration(*p.TimeoutMs) * time.Millisecond)
	}
	for late := false; ; {
		result := g.look(ids, wanted, p.AfterSeq)
		met := len(result.Resolved) == len(ids) || !p.All && len(result.Resolved) > 0
		if result.TimedOut = !met; met || late {
			return result, nil
		}
		select {
		case <-w.changed:
		case <-time.After(time.Second): // a deletion is announced before it is done
		case <-timeout:
			late = true
		case <-r.Context().Done():
			return none, r.Context().Err()
		}
	}
}

func statesCalled(names []string) (wanted []state, _ error) {
	if len(names) == 0 {
		return states[:2], nil
	}
	for _, name := range names {
		i := slices.IndexFunc(states, func(s state) bool { return slices.Contains(s.names, name) })
		if i < 0 {
			return nil, protocol.Invalidf("unknown state %.40q: use ready, permission, closed, done or running", name)
		}
		wanted = append(wanted, states[i])
	}
	return wanted, nil
}

// awaited returns the ids of the chats that keys name or, with no key, of those at work.
func (g *Registry) awaited(keys []string) (ids []string, _ error) {
	for _, key := range keys {
		c, err := g.Find(key)
		if err != nil {
			return nil, err
		} else if !slices.Contains(ids, c.ID()) {
			ids = append(ids, c.ID())
		}
	}
	if len(keys) == 0 {
		for _, c := range g.Opened() {
			if atWork(c.Summary()) {
				ids = append(ids, c.ID())
			}
		}
		slices.Sort(ids)
	}
	return ids, nil
}

func (g *Registry) look(ids []string, wanted []state, after map[string]int64) protocol.WaitResult {
	result := protocol.WaitResult{Sessions: []protocol.Awaited{}, Resolved: []protocol.Awaited{}}
	for _, id := range ids {
		row := protocol.Awaited{Summary: protocol.Summary{SessionID: id, Status: protocol.StatusClosed}, Matched: []string{}, Missing: true}
		if c := g.Get(id); c != nil {
			row.Summary, row.Missing = c.Summary(), false
		}
		seq, bounded := after[id]
		for _, s := range wanted {
			if (!bounded || row.Missing || row.StateSeq > seq) && s.holds(row.Summary) {
				row.Resolved, row.Matched = true, append(row.Matched, s.names[0])
			}
		}
		if result.Sessions = append(result.Sessions, row); row.Resolved {
			result.Resolved = append(result.Resolved, row)
		}
	}
	return result
}
