package transfer

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// outcomes is the table of how moves ended. Writing a move's file is the moment
// at which it ends; everything else follows from it, also after a crash. The file
// later goes into an archive. An outcome is never dropped, and never read from a
// chat's log (R4).
type outcomes struct {
	home    *home.Home
	dir     string
	written wait.Bell
	// failed counts writes that failed, and may have left a file that can be read
	// and is not on disk. flushed is that count when the folder was last flushed.
	failed, flushed atomic.Int64

	mu       sync.Mutex
	archived map[string]outcome // by direction and move; nil until it is read, then replaced and never changed
}

const outcomeArchive = "archive.json.gz"

type outcome struct {
	protocol.Outcome
	To      json.RawMessage `json:"to,omitempty"`     // committed
	Reason  string          `json:"reason,omitempty"` // aborted
	Hold    bool            `json:"hold,omitempty"`   // aborted
	Install *installPlan    `json:"landing,omitempty"`
	// ByClient marks a chat that no link has checked, so that none signs for it.
	ByClient bool `json:"byClient,omitempty"`
}

var outcomeFormat = durable.Format[outcome]{Name: "baton.outcome", Version: 1}

// get returns the outcome of a move in one direction, or the zero outcome.
func (t *outcomes) get(direction, transferID string) (outcome, error) {
	if err := bundle.CheckID("transferId", transferID); err != nil {
		return outcome{}, err
	}
	o, err := outcomeFormat.Load(filepath.Join(t.dir, direction+transferID+".json"))
	if errors.Is(err, fs.ErrNotExist) {
		archived, err := t.archive()
		return archived[direction+transferID], err
	}
	if failed := t.failed.Load(); failed != t.flushed.Load() {
		if err := durable.SyncPath(t.dir); err != nil {
			return outcome{}, err
		}
		t.flushed.Store(failed)
	}
	return o, err
}

func (t *outcomes) put(direction, transferID string, o outcome) error {
	err := outcomeFormat.Save(filepath.Join(t.dir, direction+transferID+".json"), o)
	if err != nil {
		t.failed.Add(1)
	}
	t.written.Ring()
	return err
}

func (t *outcomes) archive() (_ map[string]outcome, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.archived == nil {
		t.archived, err = durable.LoadArchive(outcomeFormat, filepath.Join(t.dir, outcomeArchive))
	}
	return t.archived, err
}

// compact archives the outcomes that have been carried out, once a few
// have gathered. Each is in the archive before its file goes, so a reader finds it.
func (t *outcomes) compact() error {
	archived, err := t.archive()
	if err != nil {
		return err
	}
	files, err := fs.Glob(os.DirFS(t.dir), "*.json")
	if err != nil || !durable.WorthArchiving(len(files), len(archived)) {
		return err
	}
	archived = maps.Clone(archived)
	var done []string
	for _, file := range files {
		o, err := outcomeFormat.Load(filepath.Join(t.dir, file))
		if err != nil {
			return err
		}
		if o.Install != nil && home.Exists(t.home.Path(home.TransfersDir, inbound+o.Install.ReceiveID)) {
			continue // the chat is not in place yet
		}
		o.Install = nil
		archived[strings.TrimSuffix(file, ".json")], done = o, append(done, file)
	}
	if err := durable.SaveArchive(outcomeFormat, filepath.Join(t.dir, outcomeArchive), archived); err != nil {
		return err
	}
	t.mu.Lock()
	t.archived = archived
	t.mu.Unlock()
	for _, file := range done {
		err = errors.Join(err, os.Remove(filepath.Join(t.dir, file)))
	}
	return err
}

func committed(chatID string, to json.RawMessage) outcome {
	return outcome{Outcome: protocol.Outcome{State: protocol.OutcomeCommitted, SessionID: chatID}, To: to}
}

func aborted(chatID, reason string, hold bool) outcome {
	return outcome{Outcome: protocol.Outcome{State: protocol.OutcomeAborted, SessionID: chatID}, Reason: reason, Hold: hold}
}
