package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

const metaFile = "chat.json"

var metaFormat = durable.Format[meta]{Name: "baton.chat", Version: 3}

// meta is what this daemon has decided about a chat. It is kept apart from the
// log because a log can be a stranger's, and these fields carry authority.
type meta struct {
	bundle.Chat
	OfferID string `json:"offerId,omitempty"` // the offer that it was started for
	// Setup is what the order that brought it has yet to run.
	Setup *protocol.Setup `json:"setup,omitempty"`

	// Opening are the records that follow seq ArrivedAt in a log that came from
	// elsewhere. They are written when the chat is first opened, so that a
	// staged log stays untouched until its move has landed.
	ArrivedAt int64             `json:"arrivedAt,omitempty"`
	Opening   []protocol.Record `json:"opening,omitempty"`
}

// briefed forgets what the model has now been told.
func (m *meta) briefed() { m.Preamble, m.MovedFrom, m.Hops, m.CutCommands = false, "", nil, nil }

// A Chat is one conversation.
type Chat struct {
	Queue       Queue
	Permissions Permissions
	Runner      Runner
	Memory      Memory
	Readers     Readers
	turns       turns
	preparation preparation
	servers     servers

	host      *Host
	home      *home.Home
	harnesses *harness.Set
	id, dir   string

	mu     sync.Mutex // guards the rest, and the parts above
	meta   meta
	log    *chatlog.Log
	fault  error // its files are unreadable, so it may be frozen, and nothing may run
	listed bool  // false until its creation has succeeded
	gone   bool  // deleted, or replaced by a newer copy
	claim  *Claim
	loan   *Loan
}

func newChat(host *Host, id string) *Chat {
	c := &Chat{host: host, home: host.Home, harnesses: host.Harnesses, id: id, dir: host.Home.ChatDir(id)}
	c.Queue, c.Readers = Queue{chat: c, promises: map[string]*promise{}}, Readers{chat: c, subscribers: Subscribers{}}
	c.Permissions.chat, c.Runner.chat, c.Memory.chat, c.turns.chat = c, c, c, c
	c.preparation.chat, c.servers.chat = c, c
	return c
}

// ID returns the chat's id.
func (c *Chat) ID() string { return c.id }

// About returns what is known of the chat apart from its log.
func (c *Chat) About() bundle.Chat {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.meta.Chat
}

// Advance lets the queue take its next step.
func (c *Chat) Advance() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Queue.advanceLocked()
}

// commitLocked logs records that may be acknowledged once it returns.
func (c *Chat) commitLocked(records ...protocol.Record) error {
	entries, err := c.log.Commit(records...)
	c.Readers.publishLocked(entries)
	return err
}

// appendLocked logs records that nothing acknowledges.
func (c *Chat) appendLocked(records ...protocol.Record) error {
	entries, err := c.log.Append(records...)
	c.Readers.publishLocked(entries)
	return err
}

// note logs records whose loss changes nothing but the transcript.
func (c *Chat) note(records ...protocol.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.home.Warn("cannot log a note", c.appendLocked(records...))
}

// changeLocked replaces the meta, on disk first.
func (c *Chat) changeLocked(change func(*meta)) error {
	m := c.meta
	m.Settings = maps.Clone(m.Settings)
	change(&m)
	if c.listed && !slices.Equal(rawjson.Must(m), rawjson.Must(c.meta)) {
		if err := metaFormat.Save(filepath.Join(c.dir, metaFile), m); err != nil {
			return err
		}
	}
	c.meta = m
	return nil
}

// settledLocked refuses while the chat is frozen, stalled or gone.
func (c *Chat) settledLocked() error {
	frozen := c.log.State.Frozen
	switch {
	case c.gone:
		return NotFound(c.id)
	case c.fault != nil:
		return c.fault
	case c.Memory.refiling:
		return movingError(c.meta.Name, c.claim.ID, c.claim.To, false)
	case frozen != nil:
		return movingError(c.meta.Name, frozen.TransferID, protocol.PlaceOf(frozen.To), frozen.KeyHash != "")
	}
	return nil
}

// mutableLocked also refuses once the chat has moved, since a change would not reach its new home.
func (c *Chat) mutableLocked() error {
	if left := c.log.State.Left; left != nil && !c.gone {
		return MovedError(c.meta.Name, left.To)
	}
	return c.settledLocked()
}

// MovedError says where a chat has gone.
func MovedError(name string, to json.RawMessage) error {
	return protocol.RefusedMoved.Errorf("chat %s has moved to %s: continue it there, or move it back", name, placeName(protocol.PlaceOf(to))).
		With(protocol.ErrorData{MovedTo: to})
}

func movingError(name, transferID string, to protocol.Place, cancellable bool) error {
	remedy := "it thaws if that move is aborted, and the daemon settles a move that has stalled"
	if to.Cwd != "" && to == (protocol.Place{Cwd: to.Cwd}) {
		remedy = "try again when `baton merge` has ended"
	} else if cancellable {
		remedy = fmt.Sprintf("see `baton moves`, or take it back with `baton cancel %s`", transferID)
	}
	return protocol.RefusedMoving.Errorf("chat %s is moving to %s: %s", name, placeName(to), remedy).
		With(protocol.ErrorData{TransferID: rawjson.Must(transferID)})
}

func placeName(p protocol.Place) string {
	if name := cmp.Or(p.Machine, p.Socket, p.Cwd); name != "" {
		return fmt.Sprintf("%.200q", name)
	}
	return "another daemon"
}

// NotFound says that no chat has this id or name.
func NotFound(key string) error {
	return protocol.Errorf(protocol.CodeNotFound, "no session matches %.200q", key).
		With(protocol.ErrorData{Reason: protocol.ReasonNoChat, SessionID: fmt.Sprintf("%.200s", key)})
}
