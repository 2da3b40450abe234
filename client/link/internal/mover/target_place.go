package mover

import (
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
	Revival   bool           `json:"revival,omitempty"`
	// Folder is what a standby's plan was made for.
	Folder workspace.Description `json:"folder,omitzero"`
}

// outdated reports whether a standby's chat has come to work in another kind of folder.
func (p placement) outdated(now workspace.Description) bool {
	return kindOf(p.Folder) != kindOf(workspace.Description{}) && kindOf(p.Folder) != kindOf(now)
}

// choosePlace returns the stored placement, unless its folder has gone since or is outdated.
func (t *target) choosePlace(folder workspace.Description) (_ placement, err error) {
	if t.host, err = t.mover.host(); err != nil {
		return placement{}, err
	}
	path := t.mover.placementFile(t.id())
	t.place, err = placementFormat.Load(path)
	if t.place.outdated(folder) {
		t.mover.tidyTarget(t.id(), false)
	} else if !errors.Is(err, os.ErrNotExist) && (err != nil || !t.workspace().Stale()) {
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
	if place.Standby {
		place.Folder = folder
	}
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
		InUse: func() ([]string, error) { return t.mover.foldersInUse(t.Terms.SessionID) },
	}
}

// foldersInUse returns where the chats on this machine work, but for one.
func (m *Mover) foldersInUse(except string) (folders []string, err error) {
	chats, err := protocol.Sessions.Call(m.ctx, m.daemon, protocol.SessionsParams{})
	for _, chat := range chats.Sessions {
		if chat.SessionID != except && chat.Status != protocol.StatusClosed {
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
func guardNotes(restored workspace.Result, name string) []string {
	if len(restored.Held) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Changes to agent configuration are set aside (%s). Review them with `baton trust %s`.",
		strings.Join(restored.Held, ", "), name)}
}
