package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A forward is all that stays of a chat that has left once its old copy is cleared:
// enough to follow it, and to bring it back to its folder. It is in no list of
// chats, and any chat with its id or its name hides it.
type forward struct {
	ID      string          `json:"id"`
	Name    string          `json:"name"`
	Cwd     string          `json:"cwd"`
	MovedTo json.RawMessage `json:"movedTo"`
}

const forwardsFile = "forwards.json"

var forwardsFormat = durable.Format[[]forward]{Name: "baton.forwards", Version: 1}

func (f forward) summary() protocol.Summary {
	return protocol.Summary{
		SessionID: f.ID, Name: f.Name, Cwd: f.Cwd, MovedTo: f.MovedTo, Status: protocol.StatusClosed, Queue: []protocol.QueueEntry{},
	}
}

// forwards lists those of the chats that are not here, newest first.
func (d *Daemon) forwards() ([]forward, error) {
	all, err := forwardsFormat.Load(d.path(forwardsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(all, func(f forward) bool { return d.chats.get(f.ID) != nil }), err
}

// setForward replaces a chat's forward with the given one, or with none.
func (d *Daemon) setForward(id string, with ...forward) error {
	defer d.busy.lock(forwardsFile)()
	all, err := forwardsFormat.Load(d.path(forwardsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(all), func(f forward) bool { return f.ID == id })
	if len(with) == 0 && len(others) == len(all) {
		return nil
	}
	return forwardsFormat.Save(d.path(forwardsFile), append(with, others...))
}

// find is [registry.resolve], but a forward's whole id or name comes before the start of a chat's.
func (d *Daemon) find(key string) (*chat, *forward, error) {
	c, err := d.chats.resolve(key)
	if err == nil && (c.id == key || c.about().Name == key) {
		return c, nil, nil
	}
	all, unreadable := d.forwards()
	d.warn("cannot read where chats went", unreadable)
	if i := slices.IndexFunc(all, func(f forward) bool { return f.ID == key || f.Name == key }); i >= 0 {
		return nil, &all[i], movedError(all[i].Name, all[i].MovedTo)
	}
	return c, nil, err
}

func (d *Daemon) info(r *call, p protocol.SessionRef) (protocol.Detail, error) {
	c, f, err := d.find(r.sessionKey())
	if f != nil {
		return protocol.Detail{Summary: f.summary(), Pending: []protocol.PermissionRequest{}, Offers: []protocol.Offer{}}, nil
	} else if err != nil {
		return protocol.Detail{}, err
	}
	return c.info(r, p)
}

func (d *Daemon) delete(r *call, p protocol.SessionRef) (protocol.Empty, error) {
	c, f, err := d.find(r.sessionKey())
	if f != nil {
		defer d.lockChat(f.ID)()
		return protocol.Empty{}, cmp.Or(d.discard(d.path(asideDir, f.ID)), d.setForward(f.ID))
	} else if err != nil {
		return protocol.Empty{}, err
	}
	return c.delete(r, p)
}
