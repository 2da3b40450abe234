package notice

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/daemon/durable"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// keepTime is how long a notice is worth sending.
	keepTime = 24 * time.Hour
	// commandTries is low, since a command that fails may have told the person all the same.
	commandTries = 5
	// maxUnsent bounds the outbox, from which the oldest notice is dropped.
	maxUnsent = 200
	// maxTold is how many events of one kind are remembered of a chat. No more can be open at once.
	maxTold = 32
)

var stateFormat = durable.Format[state]{Name: "baton.link.notices", Version: 1}

// state is all that a notifier stores.
type state struct {
	Outbox []letter `json:"outbox,omitempty"`
	// Told has the latest events that need no further notice, by the id of the chat.
	Told map[string]map[Event][]string `json:"told,omitempty"`
	// Ordered has the settings that came with each chat's order. Under "" are those
	// of the latest order, for the chats that begin here.
	Ordered map[string]protocol.Notify `json:"ordered,omitempty"`
}

// A letter is a notice that has yet to go out by one route.
type letter struct {
	Notice
	SessionID string `json:"sessionId"`
	By        Route  `json:"by"`
}

// Options are all that a notifier has of its link.
type Options struct {
	File    string
	Log     *slog.Logger
	Daemon  protocol.Caller
	Machine func() string // its name
}

// A Notifier sends the notices of one machine. It only ever follows the daemon, so no turn waits for it.
type Notifier struct {
	options    Options
	ctx        context.Context
	background sync.WaitGroup
	turns      map[Route]*wait.Mutex // one try at a time, in the order of the events

	mu      sync.Mutex
	state   state
	own     protocol.Notify // as config.json last had it
	problem error           // of the latest try
}

// Open loads what is unsent, and sends until ctx ends.
func Open(ctx context.Context, o Options) *Notifier {
	n := &Notifier{options: o, ctx: ctx, turns: map[Route]*wait.Mutex{ByURL: {}, ByCommand: {}}}
	var err error
	if n.state, err = stateFormat.Load(o.File); err != nil && !errors.Is(err, os.ErrNotExist) {
		// No chat depends on it, so the link goes on, and leaves the file as it is.
		o.Log.Warn("notices will not outlast this link", "error", err)
		n.state, n.options.File = state{}, ""
	}
	if n.state.Told == nil {
		n.state.Told = map[string]map[Event][]string{}
	}
	if n.state.Ordered == nil {
		n.state.Ordered = map[string]protocol.Notify{}
	}
	for _, l := range slices.Clone(n.state.Outbox) {
		n.background.Go(func() { n.deliver(l) })
	}
	return n
}

// Close waits for the tries under way, once the notifier's context has ended.
func (n *Notifier) Close() { n.background.Wait() }

// saveLocked may fail: on a full disk, notices matter most.
func (n *Notifier) saveLocked() {
	if n.options.File == "" {
		return
	}
	if err := stateFormat.Save(n.options.File, n.state); err != nil {
		n.options.Log.Warn("cannot store notices", "error", err)
	}
}

// Own returns this machine's settings. While config.json is broken, the last good ones hold.
func (n *Notifier) Own() protocol.Notify {
	own, err := protocol.NotifySettings.Call(n.ctx, n.options.Daemon, protocol.Empty{})
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		n.own = own
	}
	return n.own
}

// Inherit keeps the URL that came with a chat's order, or that none did. A command is never taken.
func (n *Notifier) Inherit(chat string, from protocol.Notify) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if from.URL != "" || len(n.state.Ordered) > 0 {
		from.Command = nil
		n.state.Ordered[chat], n.state.Ordered[""] = from, from
		n.saveLocked()
	}
}

// settings returns those that hold for one route of a chat.
func (n *Notifier) settings(own protocol.Notify, chat string, by Route) protocol.Notify {
	if by == ByCommand || own.URL != "" {
		return own
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if ordered, ok := n.state.Ordered[chat]; ok {
		return ordered
	}
	return n.state.Ordered[""]
}

// routes lists those that are open for a chat.
func (n *Notifier) routes(chat string) []Route {
	own := n.Own()
	own.URL = n.settings(own, chat, ByURL).URL
	return routesOf(own)
}

// A Happening is an event in a chat.
type Happening struct {
	SessionID, Chat string
	Event           Event
	// Key tells it from the chat's other events of that kind.
	Key    string
	Detail string
	// Seen means that the person knows of it already.
	Seen bool
}

// Tell sends a notice in the background, unless there has been one of that event.
func (n *Notifier) Tell(h Happening) {
	if n.told(h) {
		return
	}
	routes, notice := n.routes(h.SessionID), n.compose(h)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.state.Told[h.SessionID] == nil {
		n.state.Told[h.SessionID] = map[Event][]string{}
	}
	told := n.state.Told[h.SessionID]
	told[h.Event] = last(append(told[h.Event], h.Key), maxTold)
	for _, by := range routes {
		if l := (letter{notice, h.SessionID, by}); !h.Seen {
			n.state.Outbox = last(append(n.state.Outbox, l), maxUnsent)
			n.background.Go(func() { n.deliver(l) })
		}
	}
	if len(routes) > 0 {
		n.saveLocked()
	}
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

func (n *Notifier) told(h Happening) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.state.Told[h.SessionID][h.Event], h.Key)
}

func (n *Notifier) compose(h Happening) Notice {
	return Notice{
		ID: uuid.NewString(), Event: h.Event, At: time.Now().UTC().Truncate(time.Second),
		Machine: n.options.Machine(), Chat: oneLine(h.Chat), Detail: oneLine(h.Detail),
	}
}

// forget drops what is known of a chat that has left or was deleted.
func (n *Notifier) forget(chat string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.state.Told, chat)
	if !slices.ContainsFunc(n.state.Outbox, func(l letter) bool { return l.SessionID == chat }) {
		delete(n.state.Ordered, chat)
	}
}

// deliver tries a letter until it has gone out or is hopeless. Each try reads the
// settings again, so that a URL that is corrected gets what has waited.
func (n *Notifier) deliver(l letter) {
	isIt := func(other letter) bool { return other.ID == l.ID && other.By == l.By }
	for backoff := (wait.Backoff{First: time.Second, Last: 5 * time.Minute}); ; {
		err := n.try(l.SessionID, l.By, l.Notice)
		if err != nil && n.ctx.Err() != nil {
			return
		}
		delay := backoff.Next()
		if p, ok := errors.AsType[pause](err); ok {
			delay = max(delay, p.length)
		}
		_, over := errors.AsType[refusal](err)
		n.mu.Lock()
		over = over || err == nil || time.Since(l.At) > keepTime || l.By == ByCommand && backoff.Tries >= commandTries ||
			!slices.ContainsFunc(n.state.Outbox, isIt)
		if over {
			n.state.Outbox = slices.DeleteFunc(n.state.Outbox, isIt)
			n.saveLocked()
		}
		n.mu.Unlock()
		if err != nil && (over || backoff.Tries == 1) {
			n.options.Log.Warn("cannot send a notice", "event", l.Event, "error", err, "retrying", !over)
		}
		if over || !wait.For(n.ctx, delay) {
			return
		}
	}
}

func (n *Notifier) try(chat string, by Route, notice Notice) error {
	n.turns[by].Lock()
	defer n.turns[by].Unlock()
	if err := n.ctx.Err(); err != nil {
		return err
	}
	err := send(n.ctx, n.settings(n.Own(), chat, by), by, notice)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.problem = err
	return err
}

// NewestUnsent is the time of the latest notice that has yet to go out, if there is one.
func (n *Notifier) NewestUnsent() (at time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range last(n.state.Outbox, 1) {
		at = l.At
	}
	return at
}

// Check lists the routes that are open, and returns why the latest try failed.
// With test, that try is one of a notice that is sent now, by each route.
func (n *Notifier) Check(test bool) (routes []Route, problem error) {
	routes = n.routes("")
	if !test {
		n.mu.Lock()
		defer n.mu.Unlock()
		return routes, n.problem
	}
	notice := n.compose(Happening{Chat: "Baton", Event: Test})
	for _, by := range routes {
		problem = errors.Join(problem, n.try("", by, notice))
	}
	return routes, problem
}
