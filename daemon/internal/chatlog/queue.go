package chatlog

import (
	"cmp"
	"slices"

	"baton/daemon/protocol"
)

// A Queue is the prompts that wait, the next one first.
type Queue []Prompt

// A Prompt waits in a [Queue].
type Prompt struct {
	protocol.PromptRecord
	QueuedAt int64 `json:"queuedAt"`
	Held     bool  `json:"held"`
}

// Index returns the place of a prompt, or -1.
func (q Queue) Index(promptID string) int {
	return slices.IndexFunc(q, func(p Prompt) bool { return p.PromptID == promptID })
}

// Next returns the first prompt that is not held.
func (q Queue) Next() (Prompt, bool) {
	if i := slices.IndexFunc(q, func(p Prompt) bool { return !p.Held }); i >= 0 {
		return q[i], true
	}
	return Prompt{}, false
}

// IDs returns the prompt ids in order.
func (q Queue) IDs() []string {
	ids := make([]string, len(q))
	for i, p := range q {
		ids[i] = p.PromptID
	}
	return ids
}

// apply ignores "dequeued": a prompt leaves only when its turn has started, so
// a crash between the two records loses nothing.
func (q *Queue) apply(e Entry) {
	if len(*q) == 0 && e.Kind != protocol.KindQueued {
		return
	}
	switch e.Kind {
	case protocol.KindQueued:
		if p, ok := decode[protocol.PromptRecord](e); ok && p.PromptID != "" && p.TurnID != "" {
			*q = append(*q, Prompt{PromptRecord: p, QueuedAt: e.At})
		}
	case protocol.KindQueueRemoved, protocol.KindTurnStarted, protocol.KindTurnResult:
		q.drop(e)
	case protocol.KindUserMessage:
		if e.Msg("steer").Bool() {
			q.drop(e)
		}
	case protocol.KindQueueUpdated:
		p, ok := decode[protocol.PromptRecord](e)
		if i := slices.IndexFunc(*q, func(old Prompt) bool { return old.TurnID == p.TurnID }); ok && i >= 0 {
			(*q)[i].Text, (*q)[i].Prompt, (*q)[i].Control = p.Text, p.Prompt, p.Control
		}
	case protocol.KindQueueOrder:
		if order, ok := decode[protocol.QueueOrder](e); ok {
			q.reorder(order)
		}
	case protocol.KindQueuePaused:
		if paused, ok := decode[protocol.QueuePaused](e); ok {
			q.hold(paused.Held, true)
		}
	case protocol.KindQueueResumed:
		if resumed, _ := decode[protocol.QueueResumed](e); resumed.PromptIDs != nil {
			q.hold(resumed.PromptIDs, false)
		} else {
			q.hold(q.IDs(), false)
		}
	case protocol.KindTransferAborted:
		if e.Msg("hold").Bool() {
			q.hold(q.IDs(), true)
		}
	case protocol.KindTransferred:
		*q = nil
	}
}

func (q *Queue) drop(e Entry) {
	turnID, promptID := e.Msg("turnId").Str, e.Msg("promptId").Str
	*q = slices.DeleteFunc(*q, func(p Prompt) bool { return p.TurnID == turnID || p.PromptID == promptID })
}

func (q Queue) reorder(o protocol.QueueOrder) {
	rank := ranks(o.Order)
	last := len(o.Order) + 1
	slices.SortStableFunc(q, func(a, b Prompt) int {
		return cmp.Compare(cmp.Or(rank[a.PromptID], last), cmp.Or(rank[b.PromptID], last))
	})
	if o.Next {
		q.hold([]string{o.PromptID}, false)
	}
}

func (q Queue) hold(ids []string, held bool) {
	named := ranks(ids)
	for i := range q {
		if named[q[i].PromptID] > 0 {
			q[i].Held = held
		}
	}
}

// ranks numbers ids from 1.
func ranks(ids []string) map[string]int {
	rank := make(map[string]int, len(ids))
	for i, id := range ids {
		rank[id] = i + 1
	}
	return rank
}
