package agentstore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// A Watch tells what other programs do to one chat: who has it open, and whether
// they have taken turns in it. It reads no turns: the agent replays those.
type Watch struct {
	signs  signs
	store  *fileStore
	family string
	chat   Chat
	cli    openCodeCLI
}

// signs are the traces that one agent leaves of its use of a chat.
type signs struct {
	// holders returns the processes that have the chat open.
	holders func(*Watch, context.Context) ([]process, error)
	// isTurn reports whether a record of the transcript begins a person's turn,
	// or takes turns back. It is nil if the transcript is in a database.
	isTurn func(record []byte) bool
	// silent is set if holders misses a process that was not started with the chat's id.
	silent bool
	// locks is set if the agent keeps all others out of a chat that it has open.
	locks bool
	// writesOnExit is set if the agent, as it exits, records where the chat ends.
	writesOnExit bool
}

var signsOf = map[string]signs{
	"claude":   {holders: (*Watch).claudeHolders, isTurn: isClaudeTurn, writesOnExit: true},
	"codex":    {holders: (*Watch).codexHolders, isTurn: isCodexTurn, locks: true},
	"gemini":   {holders: (*Watch).resumers, isTurn: isGeminiTurn, silent: true},
	"opencode": {holders: (*Watch).resumers, silent: true},
}

// OpenWatch is [Open] for a Watch. It touches no file.
func OpenWatch(family string, argv, env []string, chat Chat) (*Watch, error) {
	s, err := openFiles(family, env)
	if err != nil {
		return nil, err
	}
	return &Watch{signsOf[family], s, family, chat, newOpenCodeCLI(s.root, argv, env)}, s.layout.checkID(chat.ID)
}

// Locks reports whether an agent that has the chat open keeps its own CLI out.
func (w *Watch) Locks() bool { return w.signs.locks }

// WritesOnExit reports whether an agent that exits makes the last turn that it
// knows the one that the chat resumes from, even if another program has rewound it.
func (w *Watch) WritesOnExit() bool { return w.signs.writesOnExit }

// A Mark is a moment in a transcript's life on this machine. The zero Mark is its beginning.
type Mark struct {
	At    int64      `json:"at"` // in Unix milliseconds
	Files []fileMark `json:"files"`
}

// A fileMark has no path, since an agent may rename its file.
type fileMark struct {
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

// Mark returns the present moment.
func (w *Watch) Mark() (Mark, error) {
	mark, _, err := w.stat()
	return mark, err
}

// stat also returns the path of each of the mark's files.
func (w *Watch) stat() (mark Mark, paths []string, err error) {
	mark.At = time.Now().UnixMilli()
	var found []string
	if w.signs.isTurn == nil {
		found, err = glob(w.store.root, []string{"opencode*.db"})
		for _, db := range found {
			found = append(found, db+"-wal")
		}
	} else {
		found, err = w.store.layout.copies(w.store.root, w.chat.ID, w.store.layout.transcript())
	}
	for _, rel := range found {
		path := filepath.Join(w.store.root, rel)
		info, statErr := os.Lstat(path)
		if err = errors.Join(err, unlessAbsent(statErr)); statErr == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
			mark.Files = append(mark.Files, fileMark{info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano()})
		}
	}
	return mark, paths, err
}

// maxRead bounds what [Watch.Since] reads, and what is kept of a line.
const maxRead = 64 << 20

// Since returns the present moment, and whether the transcript may have gained
// more turns since old than the caller's own. It reads only what was appended.
// It may err only towards yes; [Watch.Confirm] rules out other chats' turns.
func (w *Watch) Since(old Mark, own int) (now Mark, others bool, err error) {
	now, paths, err := w.stat()
	switch {
	case err != nil || slices.Equal(now.Files, old.Files):
		return now, false, err
	case own > 0 && (w.signs.locks || w.signs.isTurn == nil): // nobody else can have written, or nothing tells who did
		return now, false, nil
	case w.signs.isTurn == nil:
		return now, true, nil
	}
	for i, file := range now.Files {
		var offset int64
		if j := slices.IndexFunc(old.Files, func(f fileMark) bool { return f.Inode == file.Inode && f.Size <= file.Size }); j >= 0 {
			offset = old.Files[j].Size
		}
		if file.Size-offset > maxRead || filepath.Ext(paths[i]) != ".jsonl" { // or it has been compressed
			return now, true, nil
		}
		for record, err := range linesOf(paths[i], offset) {
			if err != nil {
				return now, false, err
			}
			if w.signs.isTurn(record) {
				own--
			}
			if own < 0 {
				return now, true, nil
			}
		}
	}
	return now, false, nil
}

// Confirm reports whether what [Watch.Since] found concerns this chat. OpenCode
// has one database for all chats, and must be asked.
func (w *Watch) Confirm(ctx context.Context, old Mark) (bool, error) {
	if w.signs.isTurn != nil {
		return true, nil
	}
	query := fmt.Sprintf(`SELECT id FROM message WHERE session_id = '%s' AND time_created > %d
		UNION SELECT id FROM session WHERE id = '%[1]s' AND revert IS NOT NULL AND time_updated > %[2]d LIMIT 1`, w.chat.ID, old.At)
	var rows []struct{}
	err := w.cli.query(ctx, &rows, query)
	return len(rows) > 0, err
}

// Condition says why an agent may be unable to load the chat: it is [Missing],
// it is [Damaged], or, with neither, the cause is elsewhere.
func (w *Watch) Condition(ctx context.Context) (WarningKind, error) {
	if w.signs.isTurn == nil {
		if ids, err := w.cli.family(ctx, w.chat.ID); err != nil || len(ids) > 0 {
			return "", err
		}
		return Missing, nil
	}
	_, paths, err := w.stat()
	if err != nil {
		return "", err
	}
	if len(paths) == 0 {
		return Missing, nil
	}
	for _, path := range paths {
		for record, err := range linesOf(path, 0) {
			if err != nil {
				return "", err
			}
			if filepath.Ext(path) == ".jsonl" && isWhole(record) && len(bytes.TrimSpace(record)) > 0 && !gjson.ValidBytes(record) {
				return Damaged, nil
			}
		}
	}
	return "", nil
}

// OnlyCommands reports whether the chat has nothing but commands that Claude Code
// answered by itself, such as the /clear that began it.
func (w *Watch) OnlyCommands() bool {
	if w.store.layout != &claude {
		return false
	}
	_, paths, err := w.stat()
	for _, path := range paths {
		for record, err := range linesOf(path, 0) {
			text, _ := claudePrompt(record)
			if err != nil || gjson.GetBytes(record, "type").Str == "assistant" || w.signs.isTurn(record) && !strings.HasPrefix(text, "<command-name>") {
				return false
			}
		}
	}
	return err == nil
}

// linesOf yields the lines of a file from offset on. Each is valid until the next.
func linesOf(path string, offset int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		f, err := os.Open(path)
		if err == nil {
			defer f.Close()
			_, err = f.Seek(offset, io.SeekStart)
		}
		var line []byte
		for r := bufio.NewReader(f); err == nil; {
			var piece []byte
			piece, err = r.ReadSlice('\n')
			line = append(line, piece[:min(len(piece), maxRead-len(line))]...)
			if errors.Is(err, bufio.ErrBufferFull) {
				err = nil
				continue
			}
			if len(line) > 0 && !yield(line, nil) {
				return
			}
			line = line[:0]
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}
