package mover

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

var entryFormat = durable.Format[Entry]{Name: "baton.link.journal", Version: 3}

// keepTime is how long a settled move is listed. By then its order has long expired.
const keepTime = 30 * 24 * time.Hour

// A journal keeps each move in a file of its own, and settled ones in one archive.
type journal struct {
	dir     string
	settled wait.Bell // there is enough to compact

	mu      sync.Mutex
	entries map[uuid.UUID]Entry
	loose   int                // settled entries that may have a file of their own
	brought map[string]bool    // the chats that have ever landed here
	unended map[uuid.UUID]bool // the few that are not settled
	change  wait.Broadcast
}

func loadJournal(dir string) (*journal, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	// A link that was killed may have left an entry, or a roster beside the
	// journal, that can be read and would not survive a power cut.
	if err := durable.SyncAll([]string{dir, filepath.Dir(dir)}); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	j := &journal{dir: dir, settled: wait.NewBell(), entries: map[uuid.UUID]Entry{}, unended: map[uuid.UUID]bool{}, brought: map[string]bool{}}
	archived, err := durable.LoadArchive(entryFormat, j.archive())
	if err != nil {
		return nil, err
	}
	for _, e := range archived {
		if !e.expired() {
			j.setLocked(e)
		}
	}
	j.loose = 0
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		var e Entry
		if filepath.Ext(path) == ".json" {
			// An unreadable entry may hide a released move, so the link does not start.
			if e, err = entryFormat.Load(path); err != nil {
				return nil, err
			}
		}
		// Any other file is a write that a crash cut short.
		if e.Step == "" || e.expired() {
			if err := os.Remove(path); err != nil {
				return nil, err
			}
			continue
		}
		j.setLocked(e)
	}
	return j, nil
}

func (j *journal) archive() string { return j.dir + ".json.gz" }

func (j *journal) file(id uuid.UUID) string { return filepath.Join(j.dir, id.String()+".json") }

// hasBrought reports whether a move has landed the chat on this machine.
func (j *journal) hasBrought(chat string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.brought[chat]
}

// compact drops the moves that have expired, and archives the settled ones once
// enough have gathered. A settled entry never changes, so it may be in both places.
func (j *journal) compact() error {
	files, err := os.ReadDir(j.dir)
	if err != nil {
		return err
	}
	kept, expired := map[string]Entry{}, false
	var loose []string
	j.mu.Lock()
	for _, file := range files {
		if id, err := uuid.Parse(strings.TrimSuffix(file.Name(), ".json")); err == nil && j.entries[id].Step == settled {
			loose = append(loose, j.file(id))
		}
	}
	for id, e := range j.entries {
		if e.expired() {
			expired = true
			delete(j.entries, id)
		} else if e.Step == settled {
			kept[id.String()] = e
		}
	}
	due := expired || durable.WorthArchiving(len(loose), len(j.entries)-len(loose))
	if j.loose = len(loose); due {
		j.loose = 0
	}
	j.mu.Unlock()
	if !due {
		return nil
	}
	if err := durable.SaveArchive(entryFormat, j.archive(), kept); err != nil {
		return err
	}
	for _, file := range loose {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	return nil
}

func (j *journal) get(id uuid.UUID) (Entry, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e, ok := j.entries[id]
	return e, ok
}

// put makes e durable, and only then visible. Calls for one move must not overlap.
func (j *journal) put(e Entry) error {
	if e.Step == settled {
		e.Order, e.Capture, e.Release, e.Workspace = trust.Signed[trust.Order]{}, nil, nil, workspace.Description{}
		e.Terms.Homeward = nil
	}
	if err := entryFormat.Save(j.file(e.Move.ID), e); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if before := j.entries[e.Move.ID].Report; before.MoveID != "" && !j.entries[e.Move.ID].standsBy() && !e.Report.State.Ended() {
		// Progress that was shown while the file was being written.
		e.Report.State, e.Report.Progress, e.Report.WireBytes = before.State, before.Progress, before.WireBytes
	}
	j.setLocked(e)
	j.change.Signal()
	if e.Step == settled && durable.WorthArchiving(j.loose, len(j.entries)-j.loose) {
		j.settled.Ring()
	}
	return nil
}

func (j *journal) setLocked(e Entry) {
	if j.entries[e.Move.ID] = e; e.Step == settled {
		delete(j.unended, e.Move.ID)
		j.loose++
		j.brought[e.Terms.SessionID] = j.brought[e.Terms.SessionID] || !e.Leaving && e.Report.State == move.Landed
	} else {
		j.unended[e.Move.ID] = true
	}
}

// show changes what is displayed of a move that has not ended. It writes nothing.
func (j *journal) show(id uuid.UUID, change func(*move.Report)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if e, ok := j.entries[id]; ok && !e.Report.State.Ended() {
		change(&e.Report)
		j.entries[id] = e
		j.change.Signal()
	}
}

// changed wakes those who watch, after something that their reports depend on.
func (j *journal) changed() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.change.Signal()
}

// await returns once done does, which it asks again after each change, or else when ctx ends.
func (j *journal) await(ctx context.Context, done func() bool) error {
	for {
		j.mu.Lock()
		changed := j.change.Next()
		j.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// list returns the entries that match, newest first.
func (j *journal) list(match func(Entry) bool) []Entry {
	return j.among(maps.Keys(j.entries), match)
}

// open is list for the entries that are not settled. Its time does not grow with the others.
func (j *journal) open(match func(Entry) bool) []Entry {
	return j.among(maps.Keys(j.unended), match)
}

func (j *journal) among(ids iter.Seq[uuid.UUID], match func(Entry) bool) (entries []Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for id := range ids {
		if e := j.entries[id]; match(e) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Report.StartedAt, a.Report.StartedAt), cmp.Compare(a.Report.MoveID, b.Report.MoveID))
	})
	return entries
}

func (j *journal) remove(id uuid.UUID) error {
	if err := durable.RemoveAll(j.file(id)); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.entries, id)
	delete(j.unended, id)
	return nil
}
