package registry

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/internal/home"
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

// forwards is the file that has them all, newest first.
type forwards struct{ home *home.Home }

func (s forwards) load() ([]forward, error) {
	all, err := forwardsFormat.Load(s.home.Path(forwardsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return all, err
}

// set replaces a chat's forward with the given one, or with none.
func (s forwards) set(id string, with ...forward) error {
	defer s.home.Lock(forwardsFile)()
	all, err := s.load()
	others := slices.DeleteFunc(slices.Clone(all), func(f forward) bool { return f.ID == id })
	if err != nil || len(with) == 0 && len(others) == len(all) {
		return err
	}
	return forwardsFormat.Save(s.home.Path(forwardsFile), append(with, others...))
}
