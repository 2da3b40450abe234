package fleet

import (
	"context"
	"fmt"
	"slices"

	"baton/client"
	"baton/client/link"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// Holders finds out, by id, who has each of this machine's chats that have left.
// It gives a doubt for a chat that only a cloud machine has, which may vanish or lie.
func (f Fleet) Holders(ctx context.Context, chats []protocol.Summary) (map[string]protocol.Holder, error) {
	left := slices.DeleteFunc(slices.Clone(chats), func(c protocol.Summary) bool { return c.MovedTo == nil })
	if len(left) == 0 {
		return nil, nil
	}
	seen, absent, err := f.sightings(ctx, left)
	if err != nil {
		return nil, err
	}
	holders := map[string]protocol.Holder{}
	for _, chat := range left {
		holders[chat.SessionID] = protocol.Holder{Doubt: doubt(chat, absent)}
		if socket := protocol.PlaceOf(chat.MovedTo).Socket; socket != "" {
			holders[chat.SessionID] = f.holderAt(ctx, socket, chat)
		}
	}
	for _, s := range seen {
		if s.Role == trust.Personal {
			holders[s.SessionID] = holderOf(s)
		} else if holders[s.SessionID].Arrivals == nil {
			holders[s.SessionID] = protocol.Holder{Doubt: "the chat is on " + s.Machine + ", and a cloud machine may vanish"}
		}
	}
	return holders, nil
}

// sightings asks every machine which of the chats it holds.
func (f Fleet) sightings(ctx context.Context, chats []protocol.Summary) ([]link.Sighting, []Absence, error) {
	return Survey(ctx, f, false, func(ctx context.Context, d Daemon) ([]link.Sighting, error) { return sight(ctx, d, chats) })
}

// sight returns those of the chats that a daemon holds.
func sight(ctx context.Context, d Daemon, chats []protocol.Summary) (seen []link.Sighting, _ error) {
	for _, chat := range chats {
		theirs, err := d.Chat(ctx, chat.SessionID)
		if err != nil && !client.IsNoChat(err) {
			return nil, err
		} else if s := (link.Sighting{Detail: theirs, Machine: d.Machine, Role: d.role}); s.Holds(chat.SessionID) {
			seen = append(seen, s)
		}
	}
	return seen, nil
}

func holderOf(s link.Sighting) protocol.Holder {
	h := protocol.Holder{Arrivals: s.Arrivals}
	if s.AgentSessionID != nil {
		h.AgentSessionID = *s.AgentSessionID
	}
	return h
}

// holderAt asks the other daemon of this machine to which a chat was transferred.
func (f Fleet) holderAt(ctx context.Context, socket string, chat protocol.Summary) protocol.Holder {
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	if c, err := client.Dial(ctx, socket, client.Options{Version: f.Options.Version}); err == nil {
		defer c.Close()
		if seen, _ := sight(ctx, Daemon{Client: c}, []protocol.Summary{chat}); len(seen) > 0 {
			return holderOf(seen[0])
		}
	}
	return protocol.Holder{Doubt: "the daemon at " + socket + " does not say that it has the chat"}
}

// doubt says why an old copy must stay when no machine was seen to hold its chat.
func doubt(chat protocol.Summary, absent []Absence) string {
	if len(absent) == 0 {
		return fmt.Sprintf("no other machine says that it has the chat; `baton rm %s` deletes this copy", chat.Name)
	}
	to := protocol.PlaceOf(chat.MovedTo).Machine
	i := max(slices.IndexFunc(absent, func(a Absence) bool { return a.Machine == to }), 0)
	if absent[i].Machine == "" {
		return "no other machine can be asked whether it has the chat: " + absent[i].Why
	}
	return absent[i].Machine + " cannot be asked whether it has the chat: " + absent[i].Why
}
