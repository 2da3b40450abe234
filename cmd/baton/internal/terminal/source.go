package terminal

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// A source finds suggestions, wherever the chat is. One that fails has none.
type source struct {
	daemon fleet.Daemon
	fleet  fleet.Fleet
	chat   protocol.Detail
}

// lookup returns the way to complete the end of typed, or nil if there is none.
// What it finds holds for as long as the topic is the same.
func (s source) lookup(typed string) (topic string, find func(context.Context) []suggestion) {
	word := lastWord(typed)
	switch topic = strings.TrimSuffix(typed, word); {
	case strings.HasPrefix(word, "@"):
		return word, func(ctx context.Context) []suggestion { return s.files(ctx, word[1:]) }
	case topic == "" && strings.LastIndex(word, "/") == 0:
		return "/", s.commands
	case topic == "/move ":
		return topic, s.machines
	case topic == "/mode ":
		return topic, func(context.Context) []suggestion { return modeOf(s.chat).values }
	case topic == "/model ":
		return topic, func(context.Context) []suggestion { return modelOf(s.chat).values }
	case topic == "/accept " || topic == "/dismiss ":
		return topic, s.offers
	}
	return "", nil
}

func matching(all []suggestion, prefix string) []suggestion {
	prefix = strings.ToLower(prefix)
	return slices.DeleteFunc(slices.Clone(all), func(s suggestion) bool { return !strings.HasPrefix(strings.ToLower(s.word), prefix) })
}

func (s source) offers(context.Context) (found []suggestion) {
	for _, o := range s.chat.Offers {
		found = append(found, suggestion{client.ShortID(o.OfferID), o.Title})
	}
	return found
}

func (s source) files(ctx context.Context, query string) (found []suggestion) {
	paths, _ := protocol.Files.Call(ctx, s.daemon, protocol.FilesParams{SessionID: s.chat.SessionID, Query: strings.Trim(query, `"`)})
	for _, path := range paths {
		if strings.Contains(path, " ") {
			path = `"` + path + `"`
		}
		found = append(found, suggestion{word: "@" + path})
	}
	return found
}

// commands are Baton's, and then those that the agent named last.
func (s source) commands(ctx context.Context) (found []suggestion) {
	for _, c := range slices.Concat(screenCommands, commands) {
		found = append(found, suggestion{c.name, c.about})
	}
	page, _ := protocol.Events.Call(ctx, s.daemon, protocol.EventsParams{
		SessionID: s.chat.SessionID, BeforeSeq: new(int64(math.MaxInt64)), Limit: new(1), Kinds: protocol.Kinds{"available_commands_update"},
	})
	for _, e := range page.Events {
		for _, c := range gjson.GetBytes(e.Msg, "params.update.availableCommands").Array() {
			name := "/" + c.Get("name").Str
			if !slices.ContainsFunc(found, func(s suggestion) bool { return s.word == name }) {
				found = append(found, suggestion{name, c.Get("description").Str})
			}
		}
	}
	return found
}

func (s source) machines(ctx context.Context) (found []suggestion) {
	l, err := s.fleet.Link(ctx)
	if err != nil {
		return nil
	}
	defer l.Close()
	machines, _ := l.Machines(ctx)
	for _, m := range machines {
		switch about := string(m.Role); {
		case m.Name == s.daemon.Machine, m.Here && s.daemon.Machine == "":
		case m.Here:
			found = append(found, suggestion{trust.Here, m.Name})
		case m.Online:
			found = append(found, suggestion{m.Name, about})
		default:
			found = append(found, suggestion{m.Name, about + ", offline"})
		}
	}
	return found
}
