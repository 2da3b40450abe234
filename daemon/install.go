package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// Folders inside a receive that has landed.
const (
	readyDir    = "chat"     // becomes the chat's folder
	replacedDir = "replaced" // the copy that it replaces
)

// A landing is what is left to do once a move's outcome says that it has landed.
type landing struct {
	ReceiveID string          `json:"receiveId"`
	Harness   string          `json:"harness"`
	Family    string          `json:"family"`
	Plan      agentstore.Plan `json:"plan"`
}

// installs reports whether it was this receive that landed.
func (o outcome) installs(in *receive) bool { return o.Landing != nil && o.Landing.ReceiveID == in.id }

// install puts a landed chat in place. It may be repeated after a crash at any
// step, and does nothing once it has succeeded.
func (in *receive) install(o outcome) error {
	d, ready := in.daemon, filepath.Join(in.dir, readyDir)
	if !exists(ready) {
		return durable.SyncPath(d.path(sessionsDir)) // an earlier try may have got no further than the rename
	}
	if !exists(in.staged(bundle.LogFile)) { // likewise
		if err := durable.SyncPath(ready); err != nil {
			return err
		}
	}
	if err := in.activate(o, ready); err != nil {
		return err
	}
	home := d.path(sessionsDir, o.SessionID)
	for _, step := range [][2]string{
		{in.staged(bundle.LogFile), filepath.Join(ready, chatlog.File)},
		{home, filepath.Join(in.dir, replacedDir)},
		{ready, home},
	} {
		if !exists(step[0]) {
			continue
		}
		if err := durable.Rename(step[0], step[1]); err != nil {
			return err
		}
	}
	return nil
}

// activate shows the agent its memory. The chat has landed, so if that fails it
// goes on without, and the person is told.
func (in *receive) activate(o outcome, ready string) error {
	d, l := in.daemon, o.Landing
	if l.Plan.Empty() {
		return nil
	}
	store, failure := d.storeFor(l.Harness, l.Family)
	if store != nil {
		d.removeWitness(in.transferID)
		failure = store.Activate(context.WithoutCancel(d.ctx), l.Plan, d.path(asideDir, o.SessionID))
	}
	d.markArrival(l, ready)
	if failure == nil {
		return nil
	}
	m, err := metaFormat.Load(filepath.Join(ready, metaFile))
	if err != nil {
		return err
	}
	if errors.Is(failure, agentstore.ErrPartial) {
		m.Opening = append(m.Opening, notice("On arrival, %v.", failure))
		return metaFormat.Save(filepath.Join(ready, metaFile), m)
	}
	m.AgentSessionID, m.Preamble = "", true
	m.Opening = append(m.Opening, notice(lostMemory, failure))
	var state chatlog.State
	if _, err := state.CatchUp(in.staged(bundle.LogFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if len(state.Queue) > 0 {
		m.Opening = append(m.Opening, holdRecord("", state.Queue.IDs()), heldNotice(m.Name))
	}
	return metaFormat.Save(filepath.Join(ready, metaFile), m)
}

// completeLanding puts a chat in place if its finish failed after the record, so
// that "landed" is never said of a chat that is not there. The caller has locked the arrival.
func (d *Daemon) completeLanding(o outcome) error {
	in, done := d.receiveByID(o.Landing.ReceiveID)
	if done != nil {
		return nil
	}
	c, err := in.finish(nil)
	if err == nil {
		c.advance()
	}
	return err
}

// publish installs a landed chat in a running daemon, and ends the receive.
func (in *receive) publish(o outcome) (*chat, error) {
	d := in.daemon
	var followers map[*client]*subscription
	if old := d.chats.get(o.SessionID); old != nil {
		followers = old.retire()
	}
	if err := in.install(o); err != nil {
		return nil, fmt.Errorf("the move has landed, but the chat is not in place yet; finish again or restart the daemon: %w", err)
	}
	c := d.openChat(o.SessionID)
	d.chats.add(c, o.Name)
	c.mu.Lock()
	for cl, s := range followers {
		if cl.conn.Err() == nil {
			c.subscribers[cl] = &subscription{stream: s.stream, kinds: s.kinds}
			cl.lag(1) // it has missed all that happened elsewhere
		}
	}
	c.mu.Unlock()
	c.introduce(protocol.KindTransferredIn)
	d.warn("cannot remove a finished receive", in.dropLocked())
	return c, nil
}
