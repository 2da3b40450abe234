package mover

// A revival is a move with no source: it lands a copy of a chat that has left, under a
// new id. Its restore and its outcome are a move's, so a crash undoes or completes it.

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/link/internal/backup"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// Revive makes a new chat of the newest copy here of one that has left. Of the
// terms it reads the chat, Name, Cwd and NoWorkspace. The notes are for the person.
func (m *Mover) Revive(ctx context.Context, t Terms) (chat protocol.Summary, notes []string, err error) {
	old, err := m.findLeft(ctx, t.Chat)
	if err != nil {
		return chat, nil, err
	}
	r := &revival{mover: m, terms: t, old: old, params: protocol.ReviveParams{
		FinishParams: protocol.FinishParams{ReceiveID: uuid.NewString(), Key: m.key, Name: t.Name, Machine: m.account().Name(m.account().Key)},
		SessionID:    uuid.Must(uuid.NewV7()).String(),
	}}
	m.reviveMu.Lock()
	defer m.reviveMu.Unlock()
	err = m.backups.Use(old.SessionID, r.run)
	landed, unsettled := m.endRevival(r.params.ReceiveID, r.params.SessionID)
	if !landed {
		return chat, nil, cmp.Or(err, unsettled)
	}
	if err := m.backups.End(old.SessionID); err != nil {
		m.log.Warn("`baton gc` will keep the backup of a revived chat", "error", err)
	}
	outcome, err := m.outcome(r.params.ReceiveID)
	if err != nil {
		return chat, nil, err
	}
	revived, err := protocol.Info.Call(m.ctx, m.daemon, protocol.SessionRef{SessionID: r.params.SessionID})
	return revived.Summary, append(append(outcome.Warnings, r.restored.Notes...), guardNotes(r.restored, outcome.Name)...), err
}

// findLeft finds a chat that is not on this machine, by its old copy or by its backup.
func (m *Mover) findLeft(ctx context.Context, key string) (protocol.Summary, error) {
	chat, err := protocol.Info.Call(ctx, m.daemon, protocol.SessionRef{SessionID: key})
	switch {
	case client.IsNoChat(err):
		for _, id := range m.backups.Chats() {
			_ = m.backups.Use(id, func(b backup.Backup) error { // one that cannot be read has no name
				if b.Files != nil && (key == id || key == b.Manifest.Session.Name) {
					chat.Summary, err = protocol.Summary{SessionID: id, Name: key}, nil
				}
				return nil
			})
		}
	case err != nil:
	case chat.Move != nil:
		err = fmt.Errorf("%s is still on its way to %s: take it back with `baton cancel %[1]s`, with --force if that machine is lost",
			chat.Name, chat.Move.To.Machine)
	case chat.MovedTo == nil:
		err = fmt.Errorf("%s is on this machine, and only a chat that has left can be revived: see `baton ls --here`", chat.Name)
	}
	return chat.Summary, err
}

type revival struct {
	mover    *Mover
	terms    Terms
	old      protocol.Summary // only its id and name, if the daemon knows nothing of it
	params   protocol.ReviveParams
	restored workspace.Result
}

// run lands the backup or, if there is none that is newer, the old copy, whose work never left its folder.
func (r *revival) run(b backup.Backup) (err error) {
	m, p, id := r.mover, &r.params, r.params.ReceiveID
	arrival := workspace.Arrival{Staging: filepath.Join(m.targetDir(id), protocol.LinkDir), State: m.restoreDir(id), LastCopy: true}
	if err := durable.MkdirAll(m.targetDir(id)); err != nil {
		return err
	} else if err := placementFormat.Save(m.placementFile(id), placement{SessionID: p.SessionID, Revival: true}); err != nil {
		return err
	} else if err := os.Mkdir(arrival.Staging, durable.DirMode); err != nil {
		return err
	}
	request := workspace.Request{Chat: p.SessionID, Move: id, Cwd: r.terms.Cwd, Previous: r.old.Cwd}
	p.Revival = protocol.Revival{SessionID: r.old.SessionID, Machine: protocol.PlaceOf(r.old.MovedTo).Machine, CopiedAt: r.old.UpdatedAt}
	if b.Files != nil && b.Manifest.Session.LastSeq >= r.old.LastSeq {
		manifest, err := m.backups.Unpack(b, arrival.Staging)
		if err != nil {
			return err
		}
		p.Backup, p.Revival.Machine, p.Revival.CopiedAt, p.LeftBehind = &manifest, b.Machine, b.CopiedAt, manifest.LeftBehind
		p.Untrusted, request.Untrusted, request.Description = true, true, b.Workspace
	}
	if r.terms.NoWorkspace {
		request.Description.NoWorkspace, arrival.Staging = true, m.targetDir(id) // which has no capture
	}
	if arrival.Host, err = m.host(); err != nil {
		return err
	}
	arrival.InUse = func() ([]string, error) { return m.foldersInUse(r.old.SessionID) }
	if request.Known, err = arrival.InUse(); err != nil {
		return err
	} else if arrival.Plan, _, err = arrival.Host.Check(m.ctx, request); err != nil {
		return err
	} else if err := arrival.Receive(m.ctx); err != nil {
		return err
	}
	return arrival.Restore(m.ctx, r.land)
}

func (r *revival) land(restored workspace.Result) error {
	p := r.params
	r.restored, p.Cwd, p.From = restored, restored.Dir, protocol.Place{Machine: p.Revival.Machine}.JSON()
	p.Notes = append([]string{"The other machine was lost. The chat and its files go on from a copy of " +
		time.UnixMilli(p.Revival.CopiedAt).Format(time.RFC3339) + ", and lack whatever was done after that."}, restored.Notes...)
	_, err := protocol.TransferRevive.Call(r.mover.ctx, r.mover.daemon, p)
	return err
}

// endRevival keeps a revival that has landed, and undoes any other. The caller holds reviveMu.
func (m *Mover) endRevival(id, chat string) (landed bool, err error) {
	if landed, err = m.forget(id, chat); err == nil {
		m.tidyTarget(id, landed)
	}
	return landed, err
}
