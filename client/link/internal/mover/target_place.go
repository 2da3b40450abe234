package mover

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

var placementFormat = durable.Format[placement]{Name: "baton.link.placement", Version: 2}

// A placement is the folder chosen for a chat. It is stored, because a restore
// that a crash cut short must go on in the same place.
type placement struct {
	SessionID string         `json:"sessionId"`
	Plan      workspace.Plan `json:"plan"`
	Have      workspace.Have `json:"have"`
	Standby   bool           `json:"standby,omitempty"`
}

// choosePlace returns the stored placement, unless its folder has gone since.
func (t *target) choosePlace(folder workspace.Description) (_ placement, err error) {
	if t.host, err = t.mover.host(); err != nil {
		return placement{}, err
	}
	path := t.mover.placementFile(t.id())
	t.place, err = placementFormat.Load(path)
	if !errors.Is(err, os.ErrNotExist) && (err != nil || !t.workspace().Stale()) {
		return t.place, err
	}
	chats, err := protocol.Sessions.Call(t.mover.ctx, t.mover.daemon, protocol.SessionsParams{Cleared: true})
	if err != nil {
		return placement{}, err
	}
	request := workspace.Request{Chat: t.Terms.SessionID, Move: t.id(), Description: folder, Cwd: t.Terms.Cwd, Untrusted: t.fromCloud()}
	for _, chat := range chats.Sessions {
		if chat.SessionID == t.Terms.SessionID {
			request.Previous = chat.Cwd
		} else {
			request.Known = append(request.Known, chat.Cwd)
		}
	}
	place := placement{SessionID: t.Terms.SessionID, Standby: t.Terms.Standby}
	if place.Plan, place.Have, err = t.host.Check(t.mover.ctx, request); err != nil || !folder.Carried() && !place.Standby {
		return place, err
	}
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return place, err
	}
	return place, placementFormat.Save(path, place)
}

func (t *target) workspace() workspace.Arrival {
	return workspace.Arrival{
		Host: t.host, Plan: t.place.Plan, Staging: filepath.Join(t.staging, protocol.LinkDir), State: t.mover.restoreDir(t.id()),
		InUse: t.otherFolders,
	}
}

// otherFolders returns where the other chats on this machine work.
func (t *target) otherFolders() (folders []string, err error) {
	chats, err := protocol.Sessions.Call(t.mover.ctx, t.mover.daemon, protocol.SessionsParams{})
	for _, chat := range chats.Sessions {
		if chat.SessionID != t.Terms.SessionID && chat.Status != protocol.StatusClosed {
			folders = append(folders, chat.Cwd)
		}
	}
	return folders, err
}

// fromCloud reports whether the chat comes from a cloud machine to a personal one.
func (t *target) fromCloud() bool {
	roster := t.mover.account().Roster
	source, _ := roster.Ever(t.Move.Source)
	target, _ := roster.Ever(t.Move.Target)
	return source.Role != trust.Personal && target.Role == trust.Personal
}

// guardNotes say which files of a chat from the cloud were set aside, and how to accept it.
func (t *target) guardNotes(restored workspace.Result) []string {
	if len(restored.Held) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Changes to agent configuration are set aside (%s). Review them with `baton trust %s`.",
		strings.Join(restored.Held, ", "), cmp.Or(t.Terms.Name, t.Terms.Chat))}
}
