package link

import (
	"os"
	"path"
	"path/filepath"
	"reflect"
	"time"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// fixWorkspace captures the workspace. The capture of a frozen chat is journalled,
// so that its pass can be made again, and once it is released it never changes.
func (d *departure) fixWorkspace(e entry, manifest protocol.Manifest, final bool, have workspace.Have) (*capture, error) {
	if e.Stage == released || e.Stage == frozen && reflect.DeepEqual(e.Capture.Have, have) {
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
	work, err := d.capture(e, final, have)
	if err != nil {
		return nil, d.refuse(move.ReasonWorkspace, err)
	}
	leftBehind := append(append([]string{}, work.LeftBehind...), manifest.LeftBehind...)
	if !final { // the person hears of it before the chat freezes
		d.journal.show(d.id, func(r *move.Report) { r.LeftBehind = leftBehind })
		return work, nil
	}
	_, err = d.advance(func(e *entry) error {
		e.Stage, e.Capture = frozen, work
		e.Report.FrozenAt, e.Report.Bytes, e.Report.Notes = frozenAt, manifest.Size(), manifest.Warnings
		e.Report.LeftBehind = leftBehind
		for _, f := range work.Files {
			e.Report.Bytes += f.Size
		}
		return nil
	})
	return work, err
}

func (d *departure) capture(e entry, final bool, have workspace.Have) (*capture, error) {
	work := &capture{Have: have}
	if e.Folder == "" {
		return nil, move.ErrStale // the relay skipped Describe
	}
	leaving, err := d.leaving(e)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.scratch(), durable.DirMode); err != nil {
		return nil, err
	}
	take := leaving.CaptureLive
	if final {
		take = leaving.Capture
	}
	if work.LeftBehind, err = take(d.ctx, have); err != nil {
		return nil, err
	}
	made, err := os.ReadDir(d.scratch())
	for _, file := range made {
		info, err := file.Info()
		if err != nil {
			return nil, err
		}
		if name := file.Name(); workspace.IsFile(name) {
			work.Files = append(work.Files, protocol.BundleFile{
				Path: path.Join(protocol.LinkDir, name), Size: info.Size(), Local: filepath.Join(d.scratch(), name),
			})
		}
	}
	return work, err
}

// leaving returns the workspace's side of a move from this machine.
func (l *Link) leaving(e entry) (workspace.Departure, error) {
	host, err := l.host()
	target, _ := l.account.get().roster.Ever(e.Move.Target)
	return workspace.Departure{
		Host: host, Chat: e.Terms.SessionID, Dir: e.Folder, Scratch: l.departureDir(e.Move.ID),
		Include: e.Terms.Include, ToCloud: target.Role != trust.Personal, NoWorkspace: e.Terms.NoWorkspace,
	}, err
}

// A capture is the workspace's part of a bundle, for a target that has Have.
type capture struct {
	Have       workspace.Have        `json:"have"`
	Files      []protocol.BundleFile `json:"files,omitempty"`
	LeftBehind []string              `json:"leftBehind,omitempty"`
}
