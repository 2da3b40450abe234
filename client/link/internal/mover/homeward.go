package mover

// A chat on a cloud machine keeps a standby at home, on the personal machine that sent
// it. A cloud machine signs no order, so the one that brings it the chat has the
// standby's inside. Under that order the chat can only be copied, and never land.

import (
	"context"
	"errors"
	"time"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/link/internal/backup"
	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// signHomeward returns the order of the standby that a move may leave a cloud machine
// with: its target if it lands, or its source if it has used one up and is given back.
func signHomeward(a account.Account, source, target trust.Machine, t Terms, up TakeUp) (*trust.Signed[trust.Order], error) {
	cloud, home := target, source
	switch {
	case target.Role == trust.Personal && (source.Role == trust.Personal || up.Secret == nil):
		return nil, nil
	case target.Role == trust.Personal:
		cloud, home = source, target
	case source.Role != trust.Personal:
		home, _ = a.Roster.Ever(a.Key)
	}
	o, err := signOrder(a, cloud, home, Terms{SessionID: t.SessionID, Chat: t.Chat, NoWorkspace: t.NoWorkspace, Standby: true}, TakeUp{})
	return &o.Order, err
}

// standByAtHome starts the standby whose order came with a move's. It may be repeated.
func (m *Mover) standByAtHome(t Terms, name string) error {
	if t.Homeward == nil {
		return nil
	}
	order, _ := t.Homeward.Open() // openOrder reports what is wrong with it
	o, _, err := m.openOrder(m.ctx, relayproto.Ref{Move: order.ID, Order: t.Homeward}, asSource)
	if _, refused := errors.AsType[*move.Refusal](err); refused {
		return nil // it is for the move's other end
	} else if err != nil {
		return err
	}
	o.Terms.Chat = name
	s := m.sourceOf(o.Move.ID)
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if s.entry().Step != "" {
		return nil
	} else if err := m.journal.put(m.newEntry(o, standing)); err != nil {
		return err
	}
	s.keep()
	return nil
}

// backsUp reports whether e is a cloud machine's standby at home, from which its chat can be revived.
func (m *Mover) backsUp(e Entry) bool {
	source, _ := m.account().Roster.Ever(e.Move.Source)
	return e.Step == standing && source.Role != trust.Personal
}

// WakeStandbys retries the standbys that wait, because a machine has come online.
func (m *Mover) WakeStandbys() {
	for _, e := range m.journal.open(Entry.standsBy) {
		if keeper := m.sourceOf(e.Move.ID).keeper; keeper.Behind() {
			keeper.Wake()
		}
	}
}

// commitTime is how long a standby waits for the end of the move that took its chat away.
const commitTime = 3 * time.Second

// awaitCommit lets the agent's memory be set aside first, so that it need not be sent back.
func (t *target) awaitCommit(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, commitTime)
	defer stop()
	err := t.mover.journal.await(ctx, func() bool {
		return t.mover.journal.open(func(e Entry) bool { return e.Step == released && e.Terms.SessionID == t.Terms.SessionID }) == nil
	})
	if err != nil {
		return move.ErrStale
	}
	return nil
}

// backUp keeps what a whole pass has brought, if it came to a standby from a cloud machine.
func (t *target) backUp(manifest protocol.Manifest, plan pass.Plan) error {
	if !t.Terms.Standby || !t.fromCloud() {
		return nil
	}
	manifest.Files = nil
	return t.mover.backups.Save(backup.Backup{
		Manifest: manifest, Workspace: t.place.Folder, Machine: t.mover.account().Name(t.Move.Source), CopiedAt: time.Now().UnixMilli(),
	}, t.staging, plan)
}

// retireBackup removes the backup of a chat that has landed, and ends that of a standby that is over.
func (t *target) retireBackup(landed bool) error {
	switch {
	case landed:
		return t.mover.backups.Remove(t.Terms.SessionID, func(backup.Backup) bool {
			chat, err := protocol.Info.Call(t.mover.ctx, t.mover.daemon, protocol.SessionRef{SessionID: t.Terms.SessionID})
			return err == nil && chat.MovedTo == nil // a relay may repeat the end of an earlier move
		})
	case t.Terms.Standby:
		return t.mover.backups.End(t.Terms.SessionID)
	}
	return nil
}

// sweepBackups clears the backups of chats that are here again, and the ended ones of chats whose old copy has gone.
func (m *Mover) sweepBackups(dryRun bool) (found []protocol.Leftover) {
	for _, id := range m.backups.Chats() {
		left := protocol.Leftover{Kind: protocol.LeftoverBackup, Name: id, Bytes: durable.TreeSize(m.backups.Folder(id)), SessionID: id}
		err := m.backups.Remove(id, func(b backup.Backup) bool {
			if b.Files != nil {
				left.Name = b.Manifest.Session.Name
			}
			chat, err := protocol.Info.Call(m.ctx, m.daemon, protocol.SessionRef{SessionID: id})
			noOldCopy := client.IsNoChat(err) || err == nil && chat.Harness == ""
			if here := err == nil && chat.MovedTo == nil; !here && b.Files != nil && (!b.Ended || !noOldCopy) {
				left.Kept = "`baton revive` needs it if " + b.Machine + " is lost"
			}
			return left.Kept == "" && !dryRun
		})
		if err != nil {
			left.Kept = "it could not be cleared: " + err.Error()
		}
		found = append(found, left)
	}
	return found
}
