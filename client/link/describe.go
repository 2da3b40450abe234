package link

import (
	"context"
	"slices"
	"time"

	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// A description is what the target checks before anything is copied.
type description struct {
	Manifest  protocol.Manifest     `json:"manifest"`
	Workspace workspace.Description `json:"workspace"`
}

// Describe implements [move.Source].
func (d *departure) Describe(ctx context.Context) (none move.Description, err error) {
	e, err := d.goesOn()
	if err != nil {
		return none, err
	}
	if e.Stage == standing {
		d.listed.Store(nil) // a refresh is for what has happened since
	}
	manifest, err := d.list(ctx, e, !e.live())
	if err != nil {
		return none, err
	}
	if e.Folder == "" {
		if slices.ContainsFunc(d.journal.all(), func(earlier entry) bool { return earlier.brought(e.Terms.SessionID) }) {
			listed := manifest
			d.background.Go(func() { d.hashAhead(listed) })
		}
		if e, err = d.describeFolder(manifest, e); err != nil {
			return none, err
		}
	}
	if manifest.Delay != "" {
		d.journal.show(e.Move.ID, func(r *move.Report) { r.Delay = manifest.Delay })
	}
	manifest.Files = slices.Clone(manifest.Files)
	for i := range manifest.Files {
		manifest.Files[i].Local = ""
	}
	return move.Description{
		Data: e.Secret.seal(forDescription, description{manifest, e.Workspace}), Bytes: manifest.Size(), Live: e.live(),
	}, nil
}

// brought reports whether the move landed the chat on this machine.
func (e entry) brought(chat string) bool {
	return !e.Leaving && e.Report.State == move.Landed && e.Terms.SessionID == chat
}

// live reports whether the move has not frozen its chat yet.
func (e entry) live() bool { return e.Stage == accepted || e.Stage == standing }

func (d *departure) describeFolder(manifest protocol.Manifest, e entry) (entry, error) {
	e.Folder = manifest.Session.Cwd
	leaving, err := d.leaving(e)
	if err != nil {
		return entry{}, err
	}
	described, err := leaving.Describe(d.ctx)
	if err != nil {
		return entry{}, d.refuse(move.ReasonWorkspace, err)
	}
	return d.advance(func(e *entry) error {
		e.Folder, e.Workspace, e.Report.Bytes = manifest.Session.Cwd, described, manifest.Size()
		return nil
	})
}

// A listing is a live chat's bundle as it was a moment ago. The steps before a
// pass share one, since the final pass makes up for whatever it misses.
type listing struct {
	protocol.Manifest
	stage stage
	at    time.Time
}

const listingTime = time.Second

// list returns the chat's bundle, as it is now or as it is frozen. Unless
// the move only stands by, the chat starts no further prompt.
func (d *departure) list(ctx context.Context, e entry, freeze bool) (manifest protocol.Manifest, err error) {
	if l := d.listed.Load(); l != nil && !freeze && l.stage == e.Stage && time.Since(l.at) < listingTime {
		return l.Manifest, nil
	}
	defer func() {
		if err == nil && !freeze {
			d.listed.Store(&listing{manifest, e.Stage, time.Now()})
		}
	}()
	id, to := e.Move.ID.String(), protocol.Place{Machine: e.Report.To}
	if freeze {
		manifest, err = protocol.TransferBegin.Call(ctx, d.daemon, protocol.BeginParams{
			SessionID: e.Terms.SessionID, TransferID: id, Key: e.freezeKey(), To: to,
			Interrupt: e.Terms.Interrupt, Continue: e.Terms.Interrupt, AfterTurn: !e.Terms.Interrupt,
		})
	} else {
		manifest, err = protocol.TransferPrepare.Call(ctx, d.daemon, protocol.PrepareParams{
			SessionID: e.Terms.SessionID, TransferID: id, To: to, Standby: e.Stage == standing,
		})
	}
	return manifest, move.FromDaemon(err)
}
