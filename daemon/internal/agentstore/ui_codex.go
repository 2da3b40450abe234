package agentstore

import (
	"bytes"
	"cmp"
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
	firstTurn       time.Time
	folder          string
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
	u.sight.WorksIn = t.folder
	switch {
	case t.working && t.asking:
		u.sight.Activity = Waiting
	case t.working:
		u.sight.Activity = Working
	default:
		u.sight.Activity = Idle
	}
	u.readName()
}

// readName tells the person's name for a thread from Codex's own, which is its first, and comes soon after a prompt.
func (u *UI) readName() {
	const titlingTime = 30 * time.Second
	t, index := &u.codex.thread, filepath.Join(u.store.root, "session_index.jsonl")
	modified, _ := modifiedSince(index, u.started)
	if modified.Equal(t.indexed) {
		return
	}
	t.indexed = modified
	names, _ := threadNames(u.store.root)
	recent, _ := readTail(index, headerSize)
	u.sight.Title = oneLine(names[u.sight.ID])
	u.sight.Named = u.sight.Title != "" && (bytes.Count(recent, []byte(u.sight.ID)) > 1 || time.Since(t.firstTurn) > titlingTime)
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
		f := gjson.GetManyBytes(record, "timestamp", "payload.type", "type", "payload.cwd")
		switch kind := f[1].Str; {
		case f[0].Time().Before(started):
		case f[2].Str == "turn_context":
			t.folder = f[3].Str
		case kind == "task_started":
			t.working, t.firstTurn = true, cmp.Or(t.firstTurn, f[0].Time())
		case kind == "task_complete", kind == "turn_aborted":
			t.working, t.asking = false, false
		case strings.HasSuffix(kind, "_call_output"):
			t.asking = false
		}
	}
}
