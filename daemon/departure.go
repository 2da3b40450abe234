package daemon

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A departure is a move out of this daemon. At first it only keeps the queue
// from starting, for as long as a call or a connection holds it. From the
// transfer_out record on the chat is frozen, and only an outcome ends it.
type departure struct {
	id    string
	to    protocol.Place
	chat  *chat
	dir   string
	ended chan struct{}
	fixed atomic.Pointer[fixedBundle]
	lease lease

	// Guarded by the chat's mutex.
	holders int
	conns   map[*jsonrpc.Conn]bool // that hold it since a prepare
}

func hashKey(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func checkKey(frozen *chatlog.Departure, key string) error {
	if frozen != nil && frozen.KeyHash != "" && frozen.KeyHash != hashKey(key) {
		return protocol.RefusedKey.Errorf("move %s belongs to this machine's link: see `baton moves`, or take the chat back with `baton cancel %[1]s`",
			frozen.TransferID)
	}
	return nil
}

func endedError(transferID string) error {
	return protocol.RefusedClosed.Errorf("move %s has ended, and never begins again", transferID)
}

func (c *chat) departLocked(transferID string, to protocol.Place) error {
	d := c.daemon
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.departures[transferID] != nil {
		return invalid("transferId %s is in use for another chat", transferID)
	}
	c.leaving = &departure{
		id: transferID, to: to, chat: c, dir: d.path(transfersDir, outbound+transferID),
		ended: make(chan struct{}), conns: map[*jsonrpc.Conn]bool{},
	}
	d.departures[transferID] = c.leaving
	return nil
}

// stayLocked ends the departure, and lets the queue run if the chat is still here.
func (c *chat) stayLocked() {
	d, dep := c.daemon, c.leaving
	d.mu.Lock()
	delete(d.departures, dep.id)
	d.mu.Unlock()
	c.leaving = nil
	close(dep.ended)
	if c.listed {
		c.announceLocked("move", c.log.State.LastSeq)
		c.advanceLocked()
	}
}

// hold joins or starts the departure with this id (R2). The caller must release it.
func (c *chat) hold(transferID string, to protocol.Place) (*departure, error) {
	defer c.daemon.lockChat(c.id)()
	o, err := c.daemon.outcomes.get(outbound, transferID)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state := &c.log.State; {
	case o.State != protocol.OutcomeNone:
		return nil, endedError(transferID)
	case state.Left != nil && !c.gone:
		return nil, protocol.RefusedClosed.Errorf("chat %s has already moved to %s", c.meta.Name, placeName(protocol.PlaceOf(state.Left.To))).
			With(protocol.ErrorData{MovedTo: state.Left.To})
	case c.leaving == nil:
		if err = c.settledLocked(); err == nil {
			err = c.departLocked(transferID, to)
		}
		if err != nil {
			return nil, err
		}
		c.announceLocked("move", state.LastSeq)
	case c.leaving.id != transferID:
		return nil, cmp.Or(c.settledLocked(), movingError(c.meta.Name, c.leaving.id, c.leaving.to, true))
	}
	c.leaving.holders++
	return c.leaving, nil
}

func (dep *departure) release() {
	c := dep.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	dep.holders--
	if dep.holders == 0 && c.leaving == dep && c.log.State.Frozen == nil {
		c.stayLocked()
	}
}

func (c *chat) prepare(r *call, p protocol.PrepareParams) (protocol.Manifest, error) {
	if p.Standby {
		return c.listForStandby(p.TransferID)
	}
	dep, err := c.hold(p.TransferID, p.To)
	if err != nil {
		return protocol.Manifest{}, err
	}
	defer dep.release()
	manifest, err := dep.preview()
	if err == nil {
		dep.holdFor(r)
		manifest.Delay = c.delay()
	}
	return manifest, err
}

// holdFor keeps the departure, which the caller holds, for as long as the call's connection lasts.
func (dep *departure) holdFor(r *call) {
	c := dep.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if !dep.conns[r.Conn] {
		dep.conns[r.Conn] = true
		dep.holders++
		c.daemon.tasks.Go(func() {
			select {
			case <-r.ctx().Done():
				dep.release()
			case <-dep.ended:
			}
		})
	}
}

// preview lists the bundle as it is now, and refuses one that is too large.
func (dep *departure) preview() (protocol.Manifest, error) {
	defer dep.chat.daemon.lockChat(dep.chat.id)()
	if err := dep.err(); err != nil {
		return protocol.Manifest{}, err
	}
	if fixed := dep.fixed.Load(); fixed != nil {
		return fixed.Manifest, nil
	}
	return dep.snapshot(false)
}

func (dep *departure) prepared() bool {
	dep.chat.mu.Lock()
	defer dep.chat.mu.Unlock()
	return len(dep.conns) > 0
}

func (dep *departure) err() error {
	select {
	case <-dep.ended:
		return endedError(dep.id)
	default:
		return nil
	}
}

func (c *chat) begin(r *call, p protocol.BeginParams) (manifest protocol.Manifest, err error) {
	if p.Key != "" && r.client.agent {
		return manifest, protocol.RefusedKey.Errorf("an agent's command cannot freeze a chat with a key, since nobody else could thaw it")
	}
	c.daemon.sweep()
	dep, err := c.hold(cmp.Or(p.TransferID, uuid.NewString()), p.To)
	if err != nil {
		return manifest, err
	}
	defer dep.release()
	defer func() {
		if err != nil && p.TransferID == "" { // nobody can come back for these files
			c.daemon.warn("cannot remove a refused move", c.daemon.discard(dep.dir))
		}
	}()
	if s := c.summary(); s.Status == protocol.StatusClosed && p.Key == "" {
		return manifest, protocol.RefusedClosed.Errorf("chat %s is closed: send it a prompt to open it again", s.Name)
	}
	if !dep.prepared() { // a chat that is too large is refused before its turn is cut
		if _, err := dep.preview(); err != nil {
			return manifest, err
		}
	}
	if err := dep.awaitTurn(r, p); err != nil {
		return manifest, err
	}
	if err := c.catchUpToLeave(r.ctx()); err != nil {
		return manifest, err
	}
	manifest, err = dep.freeze(p.Key)
	if p.Key == "" {
		manifest.Files = withoutLocals(manifest.Files)
	}
	return manifest, err
}

// awaitTurn returns once no turn runs. The departure keeps the next from starting.
func (dep *departure) awaitTurn(r *call, p protocol.BeginParams) error {
	c := dep.chat
	c.mu.Lock()
	t, name, err := c.turn, c.meta.Name, dep.err()
	if t != nil && p.Interrupt && err == nil {
		// A turn that the person has cancelled is not one that the move cut.
		if p.Continue && t.cancelled.Err() == nil {
			err = c.commitLocked(chatlog.Mux(protocol.KindTurnCut, turnCut{t.id, dep.id}))
		}
		if err == nil {
			c.cancelLocked()
		}
	}
	c.mu.Unlock()

	var grace <-chan time.Time
	switch {
	case t == nil || err != nil:
		return err
	case p.Interrupt:
		grace = time.After(c.daemon.options.Timeouts.Interrupt)
	case !p.AfterTurn:
		return protocol.RefusedBusy.Errorf("chat %s is in a turn: wait for it to end, or interrupt it", name)
	}
	select {
	case <-t.done:
	case <-grace:
		if p.Key == "" {
			return protocol.RefusedBusy.Errorf("the agent of chat %s did not stop within %v: close the chat to end it",
				name, c.daemon.options.Timeouts.Interrupt)
		}
	case <-dep.ended:
		return dep.err()
	case <-r.ctx().Done():
		return r.ctx().Err()
	}
	return nil
}

// freeze ends the agent, freezes the chat and fixes its bundle. It may be repeated.
func (dep *departure) freeze(key string) (protocol.Manifest, error) {
	c := dep.chat
	defer c.daemon.lockChat(c.id)()
	if err := dep.err(); err != nil {
		return protocol.Manifest{}, err
	}
	c.stopAgent()
	if err := c.checkAlone(); err != nil {
		return protocol.Manifest{}, err
	}
	c.mu.Lock()
	frozen := c.log.State.Frozen
	err := checkKey(frozen, key)
	if frozen == nil {
		if err = c.endOrphanedTurnLocked(); err == nil {
			err = c.commitLocked(chatlog.Mux(protocol.KindTransferOut, protocol.TransferRecord{
				TransferID: dep.id, To: dep.to.JSON(), KeyHash: hashKey(key),
			}))
			c.noteLeavingLocked()
		}
	} else if frozen.KeyHash == "" && key != "" {
		err = c.settledLocked() // a freeze with a lease cannot become a link's
	}
	c.mu.Unlock()
	if err != nil {
		return protocol.Manifest{}, err
	}
	if dep.fixed.Load() == nil {
		c.stopAgent() // one that a change of setting started meanwhile
		if err := dep.fix(); err != nil {
			return protocol.Manifest{}, errors.Join(err, c.end(dep.id, aborted(c.id, "refused", false)))
		}
	}
	if frozen == nil && key == "" {
		c.daemon.tasks.Go(dep.watch)
	}
	return dep.fixed.Load().Manifest, nil
}

// recoverDeparture takes up the move that froze the chat before a restart.
func (c *chat) recoverDeparture() error {
	frozen := c.log.State.Frozen
	if frozen == nil {
		return nil
	}
	o, err := c.daemon.outcomes.get(outbound, frozen.TransferID)
	if err != nil {
		return err
	}
	c.mu.Lock()
	if c.leaving == nil { // else this is a retry
		err = c.departLocked(frozen.TransferID, protocol.PlaceOf(frozen.To))
	}
	dep := c.leaving
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if err := dep.loadFixed(); err != nil {
		return err
	}
	if o.State != protocol.OutcomeNone {
		return c.settle(frozen.TransferID, o)
	}
	if frozen.KeyHash == "" {
		dep.lease.unknown = dep.fixed.Load() != nil
		c.daemon.tasks.Go(dep.watch)
	}
	return nil
}
