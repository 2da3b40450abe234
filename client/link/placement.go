package link

import (
	"errors"
	"os"
	"path/filepath"

	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

var placementFormat = durable.Format[placement]{Name: "baton.link.placement", Version: 1}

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

func (a *arrival) choosePlace(folder workspace.Description) (placement, error) {
	path := a.placementFile(a.id())
	if stored, err := placementFormat.Load(path); !errors.Is(err, os.ErrNotExist) {
		return stored, err
	}
	host, err := a.host()
	if err != nil {
		return placement{}, err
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
	if place.Plan, place.Have, err = host.Check(a.ctx, request); err != nil || !folder.Carried() && !place.Standby {
		return place, err
	}
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return place, err
	}
	return place, placementFormat.Save(path, place)
}

// restore puts the arriving work in place. For an existing checkout, the caller holds a.landing.
func (a *arrival) restore() (workspace.Result, error) {
	work := a.workspace()
	if a.place.Plan.Checkout != "" {
		chats, err := protocol.Sessions.Call(a.ctx, a.daemon, protocol.SessionsParams{})
		if err != nil {
			return workspace.Result{}, err
		}
		for _, chat := range chats.Sessions {
			if chat.SessionID != a.Terms.SessionID && chat.Status != protocol.StatusClosed {
				work.InUse = append(work.InUse, chat.Cwd)
			}
		}
	}
	return work.Restore(a.ctx)
}
