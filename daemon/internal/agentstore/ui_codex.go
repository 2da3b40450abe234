package agentstore

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/proc"
)

// codexSigns is how far the signs of a Codex have been read.
type codexSigns struct {
	locks  map[string]time.Time // by thread, when each was made
	thread codexThread
}

type codexThread struct {
	rollout         string
	listed          time.Time // when the rollout was looked for
	offset          int64
	working, asking bool
	worked          bool
	indexed         time.Time // the age of the index of names
}

// relistAfter spares most looks the listing of all rollouts.
const relistAfter = 2 * time.Second

func (u *UI) lookAtCodex(ctx context.Context) {
	u.followLocks(ctx)
	if u.sight.ID == "" {
		return
	}
	t := &u.codex.thread
	if !t.working && time.Since(t.listed) > relistAfter { // taking a turn back begins another
		t.listed = time.Now()
		all, _ := listRollouts(u.store.root)
		if current, ok := all.current()[u.sight.ID]; ok && current.form == plainRollout && current.local() != t.rollout {
			t.rollout, t.offset = current.local(), 0
		}
	}
	t.readRollout(u.started)
	switch {
	case t.working && t.asking:
		u.sight.Activity = Waiting
	case t.working:
		u.sight.Activity = Working
	default:
		u.sight.Activity = Idle
	}
	if modified, _ := modifiedSince(filepath.Join(u.store.root, "session_index.jsonl"), u.started); !modified.Equal(t.indexed) {
		names, _ := threadNames(u.store.root)
		if name := oneLine(names[u.sight.ID]); name != u.sight.Title {
			// Codex makes up the first name itself, during the first turn.
			u.sight.Title, u.sight.Named = name, u.sight.Title != "" || !t.worked && !t.indexed.IsZero()
		}
		t.indexed = modified
	}
}

// followLocks takes a thread that the UI locks between turns for the one that it shows. Those
// that it locks in a turn are subagents, and it keeps the locks of earlier threads for a while.
func (u *UI) followLocks(ctx context.Context) {
	dir := filepath.Join(u.store.root, "thread-writer-locks")
	files, _ := matchNames(dir, "*.lock")
	before := u.codex.locks
	u.codex.locks = map[string]time.Time{}
	u.codex.thread.readRollout(u.started)
	for _, file := range files {
		id, lock := strings.TrimSuffix(file, ".lock"), filepath.Join(dir, file)
		made, fresh := modifiedSince(lock, u.started)
		u.codex.locks[id] = made
		if !fresh || made.Equal(before[id]) || u.codex.thread.working || u.store.layout.checkID(id) != nil {
			continue
		}
		if pid, _ := proc.Writer(ctx, []string{resolved(lock)}); u.IsProgram(pid) {
			folder, _ := proc.WhereAndSince(pid)
			u.Shows(Chat{ID: id, Cwd: folder})
		}
	}
}

// readRollout takes in the records that were appended since the UI started.
func (t *codexThread) readRollout(started time.Time) {
	const recent = 1 << 20 // of an old rollout, only the end can be the UI's
	info, err := os.Stat(t.rollout)
	if err != nil || info.Size() == t.offset {
		return
	} else if t.offset == 0 {
		t.offset = max(info.Size()-recent, 0)
	}
	for record, err := range linesOf(t.rollout, t.offset) {
		if err != nil || !isWhole(record) && len(record) < maxRead {
			return
		}
		t.offset += int64(len(record))
		f := gjson.GetManyBytes(record, "timestamp", "payload.type")
		switch kind := f[1].Str; {
		case f[0].Time().Before(started):
		case kind == "task_started":
			t.working, t.worked = true, true
		case kind == "task_complete", kind == "turn_aborted":
			t.working, t.asking = false, false
		case strings.HasSuffix(kind, "_call_output"):
			t.asking = false
		}
	}
}
