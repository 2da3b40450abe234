package mover

// A standby is a move that stops before its freeze. Its order says so, and the
// source freezes nothing under it. A second order for the same move, signed as
// any other, takes it up: the staged files, their hashes and the place of the
// workspace are then still there.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// maxRefreshes leaves the relay room for this link's other calls.
const maxRefreshes = 2

var (
	errStandbyOff    = move.ReasonCancelled.Refuse("the standby was turned off just then: move the chat again")
	errNotTheStandby = move.ReasonUnauthorized.Refuse("the order has the id of another chat's standby")
)

// Standbys lists the standbys of this machine's chats, oldest first.
func (m *Mover) Standbys() []move.Standby {
	list := []move.Standby{}
	for _, e := range slices.Backward(m.journal.open(func(e Entry) bool { return e.Step == standing })) {
		list = append(list, m.sourceOf(e.Move.ID).standby(e))
	}
	return list
}

func (s *source) standby(e Entry) move.Standby {
	state, problem := s.keeper.State()
	return move.Standby{SessionID: e.Terms.SessionID, Name: e.Terms.Chat, On: e.Report.To, State: state, Problem: problem}
}

// awaitStandby describes the standby once the target has answered, or once the copy has ended too.
func (s *source) awaitStandby(ctx context.Context, e Entry, toTheEnd bool) (now move.Standby, err error) {
	err = s.mover.journal.await(ctx, func() bool {
		now = s.standby(e)
		return now.State != move.StandbyChecking && (now.State != move.StandbyCopying || !toTheEnd)
	})
	return now, err
}

// StandbyOf returns a chat's standby on a machine.
func (m *Mover) StandbyOf(chat string, on trust.Key) (Entry, bool) {
	found := m.journal.open(func(e Entry) bool { return e.Step == standing && e.Terms.SessionID == chat && e.Move.Target == on })
	if found == nil {
		return Entry{}, false
	}
	return found[0], true
}

// StandBy starts or refreshes a standby, and waits for the target's answer or for
// the end of the copy too. A new one that is refused is not kept.
func (m *Mover) StandBy(ctx context.Context, t Terms, on trust.Key, toTheEnd bool) (move.Standby, error) {
	e, isNew, err := m.startStandby(t, on)
	if err != nil {
		return move.Standby{}, err
	}
	source := m.sourceOf(e.Move.ID)
	if !isNew {
		source.keeper.Wake()
	}
	s, err := source.awaitStandby(ctx, e, toTheEnd)
	if isNew && s.State == move.StandbyRefused {
		err = errors.Join(fmt.Errorf("%s cannot stand by on %s: %s", s.Name, s.On, s.Problem), source.drop())
	}
	return s, err
}

// EndStandby turns a standby off, and waits for one attempt to remove its copy.
func (m *Mover) EndStandby(ctx context.Context, e Entry) (move.Standby, error) {
	source := m.sourceOf(e.Move.ID)
	if err := source.drop(); err != nil {
		return move.Standby{}, err
	}
	s, err := source.awaitStandby(ctx, e, true)
	s.State = move.StandbyOff
	return s, err
}

// startStandby returns the chat's standby on a machine, and starts one if it has none in the folder that t asks for.
func (m *Mover) startStandby(t Terms, on trust.Key) (e Entry, isNew bool, err error) {
	m.standbyMu.Lock()
	defer m.standbyMu.Unlock()
	if e, ok := m.StandbyOf(t.SessionID, on); ok {
		t.Cwd = cmp.Or(t.Cwd, e.Terms.Cwd)
		if t.Cwd == e.Terms.Cwd {
			return e, false, nil
		} else if err := m.sourceOf(e.Move.ID).drop(); err != nil {
			return e, false, err
		}
	}
	a := m.account()
	self, err := a.Personal("keep a chat on standby")
	if err != nil {
		return e, false, err
	}
	target, _ := a.Roster.Ever(on)
	o, err := signOrder(a, self, target, Terms{SessionID: t.SessionID, Chat: t.Chat, Cwd: t.Cwd, Standby: true}, TakeUp{})
	if err != nil {
		return e, false, err
	}
	e = m.newEntry(o, standing)
	if err := m.journal.put(e); err != nil {
		return e, false, err
	}
	m.sourceOf(e.Move.ID).keep()
	return e, true, nil
}

// resumeStandby starts again the standby that a move took up, if the chat was given back.
func (m *Mover) resumeStandby(e Entry) {
	if e.StoodBy && e.Report.State == move.GivenBack && e.Terms.Homeward == nil {
		if _, _, err := m.startStandby(e.Terms, e.Move.Target); err != nil {
			m.log.Warn("a standby has ended with the move that took it up", "move", e.Move.ID, "error", err)
		}
	}
}

// A TakeUp is what an order needs to turn a standby into a move.
type TakeUp struct {
	Move   uuid.UUID `json:"move"`
	Secret secret    `json:"secret"`
}

// TakeUp returns nothing unless the target has a standby in the folder that a move on these terms needs.
func (m *Mover) TakeUp(t Terms, target trust.Key) TakeUp {
	e, ok := m.StandbyOf(t.SessionID, target)
	e.Terms.Include = t.Include
	if !ok || t.NoWorkspace || e.Terms.NoWorkspace || t.Cwd != "" && t.Cwd != e.Terms.Cwd || m.folderChanged(e) {
		return TakeUp{}
	}
	return TakeUp{e.Move.ID, e.Secret}
}

// folderChanged reports whether the chat's folder has become another kind of
// place than the target was told of, as by `git init`, or the agent has left it.
func (m *Mover) folderChanged(e Entry) bool {
	leaving, err := m.leaving(e)
	if err != nil || e.Folder == "" {
		return false
	}
	if chat, err := protocol.Info.Call(m.ctx, m.daemon, protocol.SessionRef{SessionID: e.Terms.SessionID}); err == nil && chat.Cwd != e.Folder {
		return true
	}
	now, err := leaving.Describe(m.ctx)
	return err == nil && kindOf(now) != kindOf(e.Workspace) // a capture refuses what Describe does
}

// kindOf is the part of a description by which a target chooses a folder.
func kindOf(d workspace.Description) (k [4]string) {
	k[0], k[1] = d.HomePath, d.Folder
	if d.Repository != nil {
		k[1], k[2], k[3] = d.Repository.Name, d.Repository.Subfolder, string(d.Repository.Format)
	}
	return k
}

// CopiesOf returns the ids of the standbys that other machines keep of a chat here.
func (m *Mover) CopiesOf(chat string) (ids []string) {
	folders, _ := os.ReadDir(m.targetDir(""))
	for _, dir := range folders {
		if place, _ := placementFormat.Load(m.placementFile(dir.Name())); place.Standby && place.SessionID == chat {
			ids = append(ids, dir.Name())
		}
	}
	return ids
}

// keep starts the keeper of a standby, which ends once the standby is forgotten or taken up.
func (s *source) keep() {
	s.mover.background.Go(func() { s.keeper.Run(s.mover.ctx, s.entry().Terms.SessionID, s.refresh) })
}

// drop turns a standby off. Its keeper then has the target forget it.
func (s *source) drop() error {
	defer s.keeper.Wake()
	return s.changeAt(standing, func(e *Entry) { e.Step = dropped })
}

// refresh implements [standby.Refresh].
func (s *source) refresh(daemon protocol.Caller) (move.StandbyState, error) {
	e := s.entry()
	if e.Step == dropped {
		if err := s.forget(e); err != nil {
			return move.StandbyWaiting, err
		}
	}
	if e.Step != standing {
		return move.StandbyOff, nil
	}
	chat, err := protocol.Info.Call(s.mover.ctx, daemon, protocol.SessionRef{SessionID: e.Terms.SessionID})
	switch {
	case client.IsNoChat(err), chat.MovedTo != nil, !s.mover.bothAreMembers(e):
		return move.StandbyWaiting, s.drop()
	case err != nil:
		return move.StandbyWaiting, err
	case s.mover.folderChanged(e):
		if err := s.forgetFolder(); err != nil {
			return move.StandbyWaiting, err
		}
	}
	result, err := s.askRelay(e, false)
	switch {
	case err != nil:
		return move.StandbyWaiting, err
	case result.Refusal != nil:
		return move.StandbyRefused, errors.New(e.Secret.explain(result.Refusal))
	}
	return move.StandbyWarm, nil
}

// forgetFolder has the next refresh describe and capture the chat's folder afresh.
func (s *source) forgetFolder() error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.entry().Step != standing {
		return nil
	}
	s.endPassLocked()
	if err := durable.RemoveAll(s.mover.sourceDir(s.id)); err != nil {
		return err
	}
	return s.changeAt(standing, func(e *Entry) { e.Folder, e.Workspace = "", workspace.Description{} })
}

func (m *Mover) bothAreMembers(e Entry) bool {
	_, err := m.account().Roster.Order(e.Order)
	return err == nil
}

// askRelay has the relay refresh or drop the copy, and waits for as long as the copy takes.
func (s *source) askRelay(e Entry, drop bool) (result relayproto.Refreshed, err error) {
	s.mover.refreshes <- struct{}{}
	defer func() { <-s.mover.refreshes }()
	conn, err := s.mover.options.Relay.Connection(s.mover.ctx)
	if err == nil {
		result, err = relayproto.Refresh.Call(s.mover.ctx, conn, relayproto.RefreshParams{Order: e.Order, Drop: drop})
	}
	if result.Offline {
		err = errors.New(e.Report.To + " is offline")
	}
	return result, err
}

// forget removes a dropped standby from the target, and then from here.
func (s *source) forget(e Entry) error {
	// This only deletes the daemon's list of files, which would expire in a day anyway.
	_, _ = protocol.TransferAbort.Call(s.mover.ctx, s.mover.daemon, e.endParams())
	if s.mover.bothAreMembers(e) {
		if _, err := s.askRelay(e, true); err != nil {
			return err
		}
	}
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if s.entry().Step != dropped { // an order came too late, and ends as any other does
		return nil
	} else if err := s.mover.journal.remove(s.id); err != nil {
		return err
	}
	s.mover.background.Go(s.cleanUp)
	return nil
}
