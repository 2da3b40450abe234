package daemon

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
	"baton/daemon/protocol"
)

const metaFile = "chat.json"

var metaFormat = durable.Format[meta]{Name: "baton.chat", Version: 2}

// meta is what this daemon has decided about a chat. It is kept apart from the
// log because a log can be a stranger's, and these fields carry authority.
type meta struct {
	bundle.Chat
	OfferID string `json:"offerId,omitempty"` // the offer that it was started for

	// Opening are the records that follow seq ArrivedAt in a log that came from
	// elsewhere. They are written when the chat is first opened, so that a
	// staged log stays untouched until its move has landed.
	ArrivedAt int64             `json:"arrivedAt,omitempty"`
	Opening   []protocol.Record `json:"opening,omitempty"`
}

// A chat is one conversation: its log, its agent, and who is waiting on it.
type chat struct {
	daemon *Daemon
	id     string
	dir    string

	mu     sync.Mutex
	meta   meta
	log    *chatlog.Log
	fault  error // its files are unreadable, so it may be frozen, and nothing may run
	listed bool  // false until its creation has succeeded
	gone   bool  // deleted, or replaced by a newer copy
	unread bool

	run         *run
	driver      driver
	died        bool // the last run ended by itself
	loadCrashes int  // runs in a row that died loading the agent's memory
	continuing  bool // a cut turn goes on unasked once the agent has loaded
	turn        *turn
	starting    string              // the last prompt that had only the agent's start to wait for
	promises    map[string]*promise // by prompt id
	questions   []*question
	subscribers map[*client]*subscription
	leaving     *departure
	refiling    bool // its agent's memory is being filed under another folder
}

func (d *Daemon) chatAt(id string) *chat {
	return &chat{
		daemon: d, id: id, dir: d.path(sessionsDir, id), promises: map[string]*promise{}, subscribers: map[*client]*subscription{},
	}
}

// openChat reads a chat and repairs what a crash left. It does not start its queue.
func (d *Daemon) openChat(id string) *chat {
	c := d.chatAt(id)
	var metaErr, logErr error
	c.meta, metaErr = metaFormat.Load(filepath.Join(c.dir, metaFile))
	c.meta.ID, c.meta.Name = id, cmp.Or(c.meta.Name, id)
	c.log, logErr = chatlog.Open(c.dir)
	err := cmp.Or(metaErr, logErr)
	readable := err == nil
	if readable {
		err = c.repair()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = true
	if err != nil && readable {
		d.log.Error("cannot repair a chat", "chat", id, "error", err)
		c.stallLocked(err, c.repair)
	} else if err != nil {
		d.log.Error("cannot open a chat", "chat", id, "error", err)
		c.fault = protocol.Errorf(protocol.CodeInternal,
			"chat %s stays frozen because its files cannot be read: %v: mend that and restart the daemon", c.meta.Name, err)
	}
	return c
}

// repair writes what an arrival, a cut turn or an ended move still owes the log. It may be repeated.
func (c *chat) repair() (err error) {
	c.mu.Lock()
	written := c.log.State.LastSeq - c.meta.ArrivedAt // of the opening records
	if written >= 0 && written < int64(len(c.meta.Opening)) {
		err = c.commitLocked(c.meta.Opening[written:]...)
	}
	if err == nil {
		// A killed daemon's last records may be unflushed, and a repeated prompt is acknowledged from them.
		err = cmp.Or(c.endOrphanedTurnLocked(), c.log.Flush())
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if err := c.completeRelocation(nil); err != nil {
		return err
	}
	return c.recoverDeparture()
}

// rest closes the log, and reports whether the next daemon may leave the chat unopened.
func (c *chat) rest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault != nil || c.gone {
		return false
	}
	err := c.log.Rest()
	c.daemon.warn("cannot flush a chat's log", err)
	_, waiting := c.log.State.Queue.Next()
	return err == nil && !waiting && c.log.State.Turn == nil && c.log.State.Frozen == nil
}

// commitLocked logs records that may be acknowledged once it returns.
func (c *chat) commitLocked(records ...protocol.Record) error {
	entries, err := c.log.Commit(records...)
	c.publishLocked(entries)
	return err
}

// appendLocked logs records that nothing acknowledges.
func (c *chat) appendLocked(records ...protocol.Record) error {
	entries, err := c.log.Append(records...)
	c.publishLocked(entries)
	return err
}

// note logs records whose loss changes nothing but the transcript.
func (c *chat) note(records ...protocol.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.daemon.warn("cannot log a note", c.appendLocked(records...))
}

func (c *chat) about() meta {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.meta
}

// changeLocked replaces the meta, on disk first.
func (c *chat) changeLocked(change func(*meta)) error {
	m := c.meta
	m.Settings = maps.Clone(m.Settings)
	change(&m)
	if c.listed && !slices.Equal(mustJSON(m), mustJSON(c.meta)) {
		if err := metaFormat.Save(filepath.Join(c.dir, metaFile), m); err != nil {
			return err
		}
	}
	c.meta = m
	return nil
}

// settledLocked refuses while nobody knows where the chat belongs.
func (c *chat) settledLocked() error {
	frozen := c.log.State.Frozen
	switch {
	case c.gone:
		return noSuchChat(c.id)
	case c.fault != nil:
		return c.fault
	case c.refiling:
		return movingError(c.meta.Name, c.leaving.id, c.leaving.to, false)
	case frozen != nil:
		return movingError(c.meta.Name, frozen.TransferID, protocol.PlaceOf(frozen.To), frozen.KeyHash != "")
	}
	return nil
}

// mutableLocked refuses a change that would not reach the chat's new home.
func (c *chat) mutableLocked() error {
	if left := c.log.State.Left; left != nil && !c.gone {
		return movedError(c.meta.Name, left.To)
	}
	return c.settledLocked()
}

func movedError(name string, to json.RawMessage) error {
	return protocol.RefusedMoved.Errorf("chat %s has moved to %s: continue it there, or move it back", name, placeName(protocol.PlaceOf(to))).
		With(protocol.ErrorData{MovedTo: to})
}

func movingError(name, transferID string, to protocol.Place, byLink bool) error {
	remedy := "it thaws if that move is aborted, and the daemon settles a move that has stalled"
	if to.Cwd != "" && to == (protocol.Place{Cwd: to.Cwd}) {
		remedy = "try again when `baton merge` has ended"
	} else if byLink {
		remedy = fmt.Sprintf("see `baton moves`, or take it back with `baton cancel %s`", transferID)
	}
	return protocol.RefusedMoving.Errorf("chat %s is moving to %s: %s", name, placeName(to), remedy).
		With(protocol.ErrorData{TransferID: mustJSON(transferID)})
}

func placeName(p protocol.Place) string {
	if name := cmp.Or(p.Machine, p.Socket, p.Cwd); name != "" {
		return fmt.Sprintf("%.200q", name)
	}
	return "another daemon"
}

func (c *chat) statusLocked() protocol.SessionStatus {
	switch {
	case c.log.State.Closed():
		return protocol.StatusClosed
	case len(c.questions) > 0:
		return protocol.StatusWaiting
	case c.log.State.Turn != nil:
		return protocol.StatusRunning
	case c.run.usable():
		return protocol.StatusReady
	case c.died:
		return protocol.StatusDisconnected
	}
	return protocol.StatusIdle
}

// noteStatusLocked logs the status if it has changed, which tells watchers.
func (c *chat) noteStatusLocked() {
	if status := c.statusLocked(); status != c.log.State.Status && c.mutableLocked() == nil {
		c.daemon.warn("cannot log a status", c.appendLocked(statusRecord(status)))
	}
}

// reopeningLocked returns the record that opens the chat again, if it is closed.
func (c *chat) reopeningLocked() []protocol.Record {
	if !c.log.State.Closed() {
		return nil
	}
	return []protocol.Record{statusRecord(protocol.StatusIdle)}
}
