package fleet

import (
	"context"
	"slices"

	"baton/daemon/protocol"
)

// A Chat is one machine's copy of a chat.
type Chat struct {
	protocol.Summary
	Machine string `json:"machine,omitempty"`
}

// ChatsOn lists a daemon's chats, and its old copies of those that moved on.
func ChatsOn(ctx context.Context, d Daemon) (chats []Chat, err error) {
	summaries, err := d.Chats(ctx)
	for _, s := range summaries {
		chats = append(chats, Chat{s, d.Machine})
	}
	return chats, err
}

// Once leaves one row for each chat that a survey found: its holder's or, if the
// holder did not answer, the old copy that last saw it. Two machines that both
// hold a chat, as they may after a cancel by force, are both listed.
func Once(chats []Chat, absent []Absence) []Chat {
	best := map[string]Chat{}
	for _, c := range chats {
		holder := protocol.PlaceOf(c.MovedTo).Machine
		if c.MovedTo != nil && c.Machine != "" && !slices.ContainsFunc(absent, func(a Absence) bool { return a.Machine == holder }) {
			continue // the holder has listed it, passed it on or deleted it
		}
		// A log only grows, so the longer one left later.
		if b, seen := best[c.SessionID]; !seen || b.MovedTo != nil && (c.MovedTo == nil || c.LastSeq > b.LastSeq) {
			best[c.SessionID] = c
		}
	}
	return slices.DeleteFunc(chats, func(c Chat) bool {
		b, listed := best[c.SessionID]
		return c.MovedTo != nil && (!listed || b.Machine != c.Machine)
	})
}
