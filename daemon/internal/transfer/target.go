package transfer

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"baton/daemon/config"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A Target is a daemon as the machine that chats come to.
type Target struct {
	home      *home.Home
	harnesses *harness.Set
	chats     Chats
	outcomes  *outcomes
	source    *Source // a chat that comes back commits the move by which it left
	freeSpace func(dir string) (int64, error)

	mu       sync.Mutex
	stagings map[string]*staging // by receive id
}

func (t *Target) lockMove(transferID string) (unlock func()) {
	return t.home.Lock("move/" + transferID)
}

func (t *Target) staging(id string) (*staging, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if st := t.stagings[id]; st != nil {
		return st, nil
	}
	return nil, unknownReceive(id)
}

func unknownReceive(id string) error {
	return unknownMove("no receive %.140q is under way here; if its finish was sent, the move may have landed", id)
}

// admitted returns a staging to a caller that may touch it.
func (t *Target) admitted(receiveID, key string) (*staging, error) {
	st, err := t.staging(receiveID)
	if err != nil {
		return nil, err
	}
	return st, t.admit(st.transferID, key)
}

// Recover takes up the stagings of an earlier daemon, and puts in place those that had
// landed (R4). It comes before any chat is opened.
func (t *Target) Recover() error {
	entries, err := os.ReadDir(t.home.Path(home.TransfersDir))
	for _, e := range entries {
		id, ok := strings.CutPrefix(e.Name(), inbound)
		if !ok {
			continue
		}
		record, err := stagingFormat.Load(t.home.Path(home.TransfersDir, e.Name(), stagingFile))
		if err != nil {
			t.home.Warn("ignoring a receive", err)
			continue
		}
		st := t.newStaging(id, record)
		o, err := t.outcomes.get(inbound, st.transferID)
		if o.installs(st) {
			if err = t.chats.StrikeOff(o.SessionID); err == nil {
				err = st.install(o)
			}
		}
		if err != nil {
			return err
		}
		t.stagings[id] = st
		if o.State != protocol.OutcomeNone {
			t.home.Warn("cannot remove an old receive", st.dropLocked())
		}
	}
	return err
}

// Receive opens a staging for a bundle.
func (t *Target) Receive(p protocol.ReceiveParams) (none protocol.Receive, err error) {
	m, err := bundle.ParseManifest(p.Manifest)
	if err != nil {
		return none, err
	}
	link := cmp.Or(p.Staging, new(protocol.Staging))
	if p.Staging != nil && link.Key == "" {
		return none, errNotTheLink
	}
	defer t.lockMove(m.TransferID)()
	if err := cmp.Or(t.admit(m.TransferID, link.Key), t.mayArrive(m.TransferID)); err != nil {
		return none, err
	}
	old := t.chats.Get(m.SessionID)
	if _, err := leftUnder(old, m.TransferID); err != nil {
		return none, err
	}
	_, h, err := t.harnesses.Runnable(m.Session.Harness)
	if err != nil {
		return none, protocol.RefusedHarness.Errorf("%v", err).With(protocol.ErrorData{Harness: m.Session.Harness})
	}
	if p.Staging != nil {
		return t.receiveForLink(m, *link, h, old)
	}
	st := t.newStaging(uuid.NewString(), stagingRecord{Manifest: m})
	defer st.lock()()
	return protocol.Receive{ReceiveID: st.id, SessionID: m.SessionID}, st.saveLocked()
}

// receiveForLink opens or updates a link's staging. It refuses now whatever finish
// would refuse later, while that costs the person nothing.
func (t *Target) receiveForLink(m bundle.Manifest, p protocol.Staging, h config.Harness, old Chat) (none protocol.Receive, err error) {
	if m.Session.Family != "" && m.Session.Family != h.Family {
		return none, protocol.RefusedHarness.Errorf(
			"harness %q runs %.80q on the source and %q here: give it the same family in both configurations",
			m.Session.Harness, m.Session.Family, h.Family,
		).With(protocol.ErrorData{Harness: m.Session.Harness})
	}
	if err := cmp.Or(m.Guard(h.Family), t.checkAgentSession(h, m.Session.AgentSessionID, m.SessionID)); err != nil {
		return none, err
	}
	if p.Name != "" {
		_, release, err := t.chats.Reserve(m.SessionID, p.Name, "")
		if err != nil {
			return none, err
		}
		release()
	}
	st, unknown := t.staging(m.TransferID)
	if unknown != nil {
		st = t.newStaging(m.TransferID, stagingRecord{Manifest: m, ByLink: true})
	}
	defer st.lock()()
	if !st.byLink || st.record.Manifest.SessionID != m.SessionID {
		return none, protocol.Invalidf("transferId %s is in use for another chat", m.TransferID)
	}
	if err := st.checkSpace(m); err != nil {
		return none, err
	}
	st.record.Manifest = m
	if err := st.saveLocked(); err != nil {
		return none, err
	}
	if unknown != nil && old != nil {
		t.home.Warn("cannot reuse the old copy of a returning chat", st.seedLocked(old, h))
	}
	return protocol.Receive{ReceiveID: st.id, SessionID: m.SessionID, Dir: st.dir}, st.cutLocked(p.Keep)
}

// mayArrive refuses a move that has ended here.
func (t *Target) mayArrive(transferID string) error {
	o, err := t.outcomes.get(inbound, transferID)
	switch o.State {
	case protocol.OutcomeForgotten:
		return protocol.RefusedForgotten.Errorf("this daemon has promised never to land move %s: start a new move", transferID)
	case protocol.OutcomeLanded:
		return protocol.RefusedExists.Errorf("move %s has landed here already", transferID)
	}
	return err
}

// leftUnder returns the move under which the old copy of a chat left or is leaving,
// and refuses the arrival of another copy if there is none. With no old copy, both are nil.
func leftUnder(old Chat, arriving string) (*chatlog.Departure, error) {
	if old == nil {
		return nil, nil
	}
	s := old.Standing()
	left := cmp.Or(s.Frozen, s.Left)
	if left == nil || left.TransferID == arriving || s.Fault != nil {
		return nil, protocol.RefusedExists.Errorf("this daemon has that chat already, as %s", s.About.Name)
	}
	return left, nil
}

// checkAgentSession refuses a chat whose memory would replace another chat's.
func (t *Target) checkAgentSession(h config.Harness, agentSessionID, chatID string) error {
	if store, err := t.harnesses.StoreOf(h); store == nil || agentSessionID == "" {
		return err
	}
	if owner, ok := t.chats.OwnerOf(h.Family, agentSessionID, chatID); ok {
		return protocol.RefusedExists.Errorf("the agent's session of that chat belongs to the chat %s here: delete one of the two", owner)
	}
	return nil
}

// Write appends a page to a staged file.
func (t *Target) Write(p protocol.WriteParams) (result protocol.WriteResult, err error) {
	st, err := t.admitted(p.ReceiveID, p.Key)
	if err = cmp.Or(err, bundle.CheckPath(p.Path)); err != nil {
		return result, err
	}
	if result.Next, err = st.append(p); err == nil && p.Path == bundle.LogFile {
		t.home.Tasks.Go(func() {
			if st.foldMu.TryLock() {
				defer st.foldMu.Unlock()
				_, _ = st.foldLog() // finish meets any fault again, and reports it
			}
		})
	}
	return result, err
}

// Stage does the work of finish for the bytes that are staged so far.
func (t *Target) Stage(p protocol.StageParams) (none protocol.Empty, err error) {
	st, err := t.admitted(p.ReceiveID, p.Key)
	if err != nil {
		return none, err
	}
	return none, st.workAhead(p.Cwd)
}

// Finish lands a chat, and starts its queue. Only the person may bring one with a wide policy.
func (t *Target) Finish(p protocol.FinishParams, person bool) (none protocol.Summary, err error) {
	st, err := t.staging(p.ReceiveID)
	if err != nil {
		return none, err
	}
	defer t.lockMove(st.transferID)()
	if err := t.admit(st.transferID, p.Key); err != nil {
		return none, err
	}
	c, err := st.finish(p, person)
	if err != nil {
		return none, err
	}
	t.home.Warn("cannot remove a spare receive", t.dropStagings(st.transferID, outcome{}))
	c.Advance()
	return c.Summary(), nil
}

// Forget promises never to land a move, unless it has landed. Either answer is final.
func (t *Target) Forget(p protocol.ForgetParams) (protocol.ForgetResult, error) {
	defer t.lockMove(p.TransferID)() // excludes finish (R5)
	if err := t.admit(p.TransferID, p.Key); err != nil {
		return protocol.ForgetResult{}, err
	}
	o, err := t.outcomes.get(inbound, p.TransferID)
	if err == nil && o.State == protocol.OutcomeNone {
		o.State, o.SessionID = protocol.OutcomeForgotten, p.SessionID
		err = t.outcomes.put(inbound, p.TransferID, o)
	}
	if err == nil && o.Install != nil {
		err = t.completeInstall(o)
	}
	if err != nil {
		return protocol.ForgetResult{}, err
	}
	t.home.Warn("cannot remove a forgotten receive", t.dropStagings(p.TransferID, o))
	landed := o.State == protocol.OutcomeLanded && (!isLink(p.Key) || !o.ByClient)
	return protocol.ForgetResult{TransferID: p.TransferID, Landed: landed}, nil
}

// completeInstall puts a chat in place if its finish failed after the record, so that
// "landed" is never said of a chat that is not there. The caller has locked the move.
func (t *Target) completeInstall(o outcome) error {
	st, done := t.staging(o.Install.ReceiveID)
	if done != nil {
		return nil
	}
	c, err := st.finish(protocol.FinishParams{}, false)
	if err == nil {
		c.Advance()
	}
	return err
}

// dropStagings ends every staging of a move but the one that has landed.
func (t *Target) dropStagings(transferID string, o outcome) (err error) {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.stagings))
	t.mu.Unlock()
	for _, st := range all {
		if st.transferID == transferID && !o.installs(st) {
			unlock := st.lock()
			err = errors.Join(err, st.dropLocked())
			unlock()
		}
	}
	return err
}
