package link

import (
	"errors"
	"os"
	"path/filepath"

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

func (l *Link) placementFile(id string) string {
	return filepath.Join(l.arrivalDir(id), "placement.json")
}

// choosePlace returns the stored placement, unless its folder has gone since.
func (a *arrival) choosePlace(folder workspace.Description) (_ placement, err error) {
	if a.home, err = a.host(); err != nil {
		return placement{}, err
	}
	path := a.placementFile(a.id())
	a.place, err = placementFormat.Load(path)
	if !errors.Is(err, os.ErrNotExist) && (err != nil || !a.workspace().Stale()) {
		return a.place, err
	}
	chats, err := protocol.Sessions.Call(a.ctx, a.daemon, protocol.SessionsParams{Cleared: true})
	if err != nil {
		return placement{}, err
	}
	request := workspace.Request{Chat: a.Terms.SessionID, Move: a.id(), Description: folder, Cwd: a.Terms.Cwd, Untrusted: a.fromCloud()}
	for _, chat := range chats.Sessions {
		if chat.SessionID == a.Terms.SessionID {
			request.Previous = chat.Cwd
		} else {
			request.Known = append(request.Known, chat.Cwd)
		}
	}
	place := placement{SessionID: a.Terms.SessionID, Standby: a.Terms.Standby}
	if place.Plan, place.Have, err = a.home.Check(a.ctx, request); err != nil || !folder.Carried() && !place.Standby {
		return place, err
	}
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return place, err
	}
	return place, placementFormat.Save(path, place)
}

func (a *arrival) workspace() workspace.Arrival {
	return workspace.Arrival{
		Host: a.home, Plan: a.place.Plan, Staging: filepath.Join(a.dir, protocol.LinkDir), State: a.restoreDir(a.id()),
		InUse: a.otherFolders,
	}
}

// otherFolders returns where the other chats on this machine work.
func (a *arrival) otherFolders() (folders []string, err error) {
	chats, err := protocol.Sessions.Call(a.ctx, a.daemon, protocol.SessionsParams{})
	for _, chat := range chats.Sessions {
		if chat.SessionID != a.Terms.SessionID && chat.Status != protocol.StatusClosed {
			folders = append(folders, chat.Cwd)
		}
	}
	return folders, err
}
