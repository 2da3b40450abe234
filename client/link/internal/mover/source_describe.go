package mover

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A description is what the target checks before anything is copied.
type description struct {
	Manifest  protocol.Manifest     `json:"manifest"`
	Workspace workspace.Description `json:"workspace"`
	Ride      *ride                 `json:"ride,omitempty"`
}

// Describe implements [move.Source].
func (s *source) Describe(ctx context.Context) (none move.Description, err error) {
	e, err := s.checkActive()
	if err != nil {
		return none, err
	}
	if e.Step == standing {
		s.listed.Store(nil) // a refresh must see the latest turn
	}
	manifest, err := s.list(ctx, e)
	if err != nil {
		return none, err
	}
	if e.Folder == "" {
		if s.mover.journal.hasBrought(e.Terms.SessionID) {
			listed := manifest
			s.mover.background.Go(func() { s.hashAhead(listed) })
		}
		if e, err = s.describeFolder(manifest, e); err != nil {
			return none, err
		}
	}
	if manifest.Delay != "" {
		s.mover.journal.show(e.Move.ID, func(r *move.Report) { r.Delay = manifest.Delay })
	}
	manifest.Files = slices.Clone(manifest.Files)
	for i := range manifest.Files {
		manifest.Files[i].Local = ""
	}
	return move.Description{
		Data: e.Secret.seal(forDescription, description{manifest, e.Workspace, e.Ride}), Bytes: manifest.Size(), Live: e.live(),
	}, nil
}

func (s *source) describeFolder(manifest protocol.Manifest, e Entry) (Entry, error) {
	e.Folder = manifest.Session.Cwd
	if e.Terms.Party.ID != "" {
		s.mover.partyMu.Lock() // until the next of the party can find this one in the journal
		defer s.mover.partyMu.Unlock()
		if r := s.mover.findRide(e); r != nil {
			return s.advance(func(e *Entry) error {
				e.Folder, e.Ride, e.Report.With, e.Report.Bytes = manifest.Session.Cwd, r, r.Lead.String(), manifest.Size()
				return nil
			})
		}
	}
	leaving, err := s.mover.leaving(e)
	if err != nil {
		return Entry{}, err
	}
	described, err := leaving.Describe(s.mover.ctx)
	if err != nil {
		return Entry{}, s.mover.refuse(move.ReasonWorkspace, err)
	}
	return s.advance(func(e *Entry) error {
		e.Folder, e.Workspace, e.Report.Bytes = manifest.Session.Cwd, described, manifest.Size()
		return nil
	})
}

// A listing is a live chat's bundle as it was a moment ago. The steps before a
// pass share one, since the final pass makes up for whatever it misses.
type listing struct {
	protocol.Manifest
	step step
	at   time.Time
}

const listingTime = time.Second

// list returns the chat's bundle, as it is now or as it is frozen. Unless
// the move only stands by, the chat starts no further prompt.
func (s *source) list(ctx context.Context, e Entry) (protocol.Manifest, error) {
	if !e.live() {
		return s.freeze(ctx, e)
	} else if l := s.listed.Load(); l != nil && l.step == e.Step && (e.Step == standing || time.Since(l.at) < listingTime) {
		return l.Manifest, nil
	}
	manifest, err := protocol.TransferPrepare.Call(ctx, s.mover.daemon, protocol.PrepareParams{
		SessionID: e.Terms.SessionID, TransferID: s.id.String(), To: protocol.Place{Machine: e.Report.To},
		Standby: e.Step == standing, Backup: s.mover.backsUp(e),
	})
	if err == nil {
		s.listed.Store(&listing{manifest, e.Step, time.Now()})
	}
	return manifest, move.FromDaemon(err)
}

// freeze waits for the running turn or cuts it, and freezes the chat.
func (s *source) freeze(ctx context.Context, e Entry) (protocol.Manifest, error) {
	interrupt := e.Terms.Interrupt
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	if !interrupt {
		go func() { // the person may ask not to wait for the turn after all
			defer stop()
			_ = s.mover.journal.await(waiting, func() bool { return s.entry().Terms.Interrupt })
		}()
	}
	manifest, err := protocol.TransferBegin.Call(waiting, s.mover.daemon, protocol.BeginParams{
		SessionID: e.Terms.SessionID, TransferID: s.id.String(), Key: e.freezeKey(), To: protocol.Place{Machine: e.Report.To},
		Interrupt: interrupt, Continue: interrupt, AfterTurn: !interrupt,
	})
	if now := s.entry(); err != nil && now.Terms.Interrupt && !interrupt {
		return s.freeze(ctx, now)
	}
	return manifest, move.FromDaemon(err)
}

// fixWorkspace captures the workspace. The capture of a frozen chat is journalled,
// so that its pass can be made again, and once it is released it never changes.
func (s *source) fixWorkspace(e Entry, manifest protocol.Manifest, final bool, have workspace.Have) (*capture, error) {
	if e.Step == released || e.Step == frozen && reflect.DeepEqual(e.Capture.Have, have) {
		return e.Capture, nil
	}
	if now := manifest.Session.Cwd; final && e.Folder != "" && now != e.Folder {
		// The target chose its folder for the old one.
		return nil, move.ReasonWorkspace.Refuse("the agent went on to work in %q while the move waited: move the chat again", now)
	}
	frozenAt := time.Now().UnixMilli()
	if leaving := manifest.Session.Move; leaving != nil && leaving.FrozenAt != 0 {
		frozenAt = leaving.FrozenAt
	}
	work, err := s.capture(e, final, have)
	if err != nil {
		return nil, s.mover.refuse(move.ReasonWorkspace, err)
	}
	leftBehind := append(append([]string{}, work.LeftBehind...), manifest.LeftBehind...)
	if !final { // the person hears of it before the chat freezes
		s.mover.journal.show(s.id, func(r *move.Report) { r.LeftBehind = leftBehind })
		return work, nil
	}
	_, err = s.advance(func(e *Entry) error {
		if e.Step, e.Capture = frozen, work; e.Terms.Party.ID != "" {
			e.Unsent = work.LeftBehind
		}
		e.Report.FrozenAt, e.Report.Notes, e.Report.LeftBehind = frozenAt, manifest.Warnings, leftBehind
		e.Report.Bytes = manifest.Size() + protocol.Manifest{Files: work.Files}.Size()
		return nil
	})
	return work, err
}

func (s *source) capture(e Entry, final bool, have workspace.Have) (*capture, error) {
	work := &capture{Have: have}
	if e.Folder == "" {
		return nil, move.ErrStale // the relay skipped Describe
	} else if e.Ride != nil {
		work.LeftBehind = s.mover.leadOf(e).Unsent
		return work, nil
	}
	leaving, err := s.mover.leaving(e)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.mover.sourceDir(s.id), durable.DirMode); err != nil {
		return nil, err
	}
	take := leaving.CaptureLive
	if final || s.mover.backsUp(e) {
		take = leaving.Capture
	}
	if work.LeftBehind, err = take(s.mover.ctx, have); err != nil {
		return nil, err
	}
	made, err := os.ReadDir(s.mover.sourceDir(s.id))
	for _, file := range made {
		info, err := file.Info()
		if err != nil {
			return nil, err
		}
		if name := file.Name(); workspace.IsFile(name) {
			work.Files = append(work.Files, protocol.BundleFile{
				Path: path.Join(protocol.LinkDir, name), Size: info.Size(), Local: filepath.Join(s.mover.sourceDir(s.id), name),
			})
		}
	}
	return work, err
}

// A capture is the workspace's part of a bundle, for a target that has Have.
type capture struct {
	Have       workspace.Have        `json:"have"`
	Files      []protocol.BundleFile `json:"files,omitempty"`
	LeftBehind []string              `json:"leftBehind,omitempty"`
}
