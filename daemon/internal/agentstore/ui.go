package agentstore

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/proc"
)

// An Activity is what a UI is doing.
type Activity int

// The activities. Gemini's and OpenCode's are always unknown.
const (
	Unknown Activity = iota
	Idle
	Working
	Waiting // for the person, in a turn
)

// A Sight is what a UI shows at one moment.
type Sight struct {
	Chat     // has no ID until the UI has given a sign of one
	Activity Activity
	WorksIn  string // the folder of its newest turn, if the store would not tell
	Title    string
	Named    bool // the person chose the title
}

// A UI reads the signs that one running terminal UI of an agent leaves in its store. Hooks
// would not do: Claude Code starts a queued prompt, and Codex changes its chat, without any.
type UI struct {
	store   *fileStore
	pid     int
	started time.Time
	sight   Sight
	codex   codexSigns
}

// OpenUI is [Open] for the UI that runs as process pid, or under it.
func OpenUI(family string, env []string, pid int, started time.Time) (*UI, error) {
	s, err := openFiles(family, env)
	return &UI{store: s, pid: pid, started: started}, err
}

// Look returns what the UI shows now. It is cheap enough to call several times a second.
func (u *UI) Look(ctx context.Context) Sight {
	switch u.store.layout {
	case &claude:
		u.lookAtClaude()
	case &codex:
		u.lookAtCodex(ctx)
	}
	return u.sight
}

// Starting reports whether the UI's first sign of what it does is still to be expected.
func (u *UI) Starting() bool {
	const slowest = 20 * time.Second
	return u.store.layout == &claude && u.sight.Activity == Unknown && time.Since(u.started) < slowest
}

// Shows takes the word of a hook, or of the command that started the UI, on which chat it has open.
func (u *UI) Shows(chat Chat) {
	if chat.ID != u.sight.ID && u.store.layout.checkID(chat.ID) == nil {
		u.sight, u.codex.thread = Sight{Chat: chat}, codexThread{}
	}
	u.codex.thread.listed = time.Time{} // a prompt may begin a rollout
}

// Asks takes the word of a hook that the UI asks for a permission.
func (u *UI) Asks() { u.codex.thread.asking = true }

// lookAtClaude reads the file that each Claude Code keeps about itself.
func (u *UI) lookAtClaude() {
	read := func(pid int) gjson.Result {
		data, _ := readHead(filepath.Join(u.store.root, "sessions", strconv.Itoa(pid)+".json"), headerSize)
		if !gjson.ValidBytes(data) || gjson.GetBytes(data, "startedAt").Int() < u.started.UnixMilli() {
			return gjson.Result{} // it is being written, or an earlier process with this id left it
		}
		return gjson.ParseBytes(data)
	}
	self := read(u.pid)
	if !self.Exists() { // a script may stand between
		files, _ := matchNames(filepath.Join(u.store.root, "sessions"), "*.json")
		for _, file := range files {
			if pid, _ := strconv.Atoi(strings.TrimSuffix(file, ".json")); u.IsProgram(pid) {
				self = read(pid)
			}
		}
	}
	id := self.Get("sessionId").Str
	if u.store.layout.checkID(id) != nil {
		return
	}
	activities := map[string]Activity{"idle": Idle, "shell": Idle, "busy": Working, "waiting": Waiting}
	u.sight = Sight{Chat: Chat{ID: id, Cwd: self.Get("cwd").Str}, Activity: activities[self.Get("status").Str]}
	if self.Get("nameSource").Str == "user" {
		u.sight.Title, u.sight.Named = oneLine(self.Get("name").Str), true
	}
}

// IsProgram reports whether a process is the UI itself, and none of its commands:
// agents give each of those a session of its own.
func (u *UI) IsProgram(pid int) bool {
	root, _ := proc.Of(u.pid)
	for p, ok := proc.Of(pid); ok && p.Session == root.Session; p, ok = proc.Of(p.Parent) {
		if p.PID == u.pid {
			return true
		}
	}
	return false
}

// Typed reports whether the person has typed this prompt into a chat since the UI
// started. Both agents note that for their Up key, and note no prompt of the model's making.
func (u *UI) Typed(id, prompt string) bool {
	history, _ := readTail(filepath.Join(u.store.root, "history.jsonl"), headerSize)
	var last string
	for line := range bytes.Lines(history) {
		claude, codex := gjson.GetManyBytes(line, "sessionId", "timestamp", "display"), gjson.GetManyBytes(line, "session_id", "ts", "text")
		if claude[0].Str == id && claude[1].Int() >= u.started.UnixMilli() {
			last = claude[2].Str
		} else if codex[0].Str == id && codex[1].Int() >= u.started.Unix() {
			last = codex[2].Str
		}
	}
	return strings.TrimSpace(last) == strings.TrimSpace(prompt)
}

func modifiedSince(path string, t time.Time) (modified time.Time, ok bool) {
	const clockLag = 20 * time.Millisecond // a file's time is that of the kernel's last tick
	info, err := os.Stat(path)
	if err != nil {
		return modified, false
	}
	return info.ModTime(), info.ModTime().After(t.Add(-clockLag))
}
