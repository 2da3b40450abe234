package agentstore

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

type codexReader struct{ *fileStore }

// candidates returns every rollout: they are filed by date.
func (r codexReader) candidates(string) ([]string, error) {
	return glob(r.root, r.transcript().names("*"))
}

func (codexReader) idOf(rel string) string {
	return strings.TrimSuffix(path.Base(rel)[strings.Index(rolloutName, "{id}"):], ".jsonl")
}

func (r codexReader) describe(rel, cwd string, f *Found) (bool, error) {
	file := filepath.Join(r.root, rel)
	head, err := readHead(file, peekSize)
	if err != nil {
		return false, err
	}
	f.Cwd = gjson.GetBytes(head, "payload.cwd").Str
	if f.Cwd == "" || cwd != "" && resolved(f.Cwd) != cwd || gjson.GetBytes(head, "payload.source.subagent").Exists() {
		return false, nil
	}
	in, err := os.Open(file)
	if err != nil {
		return false, err
	}
	defer in.Close()
	f.Title, err = firstCodexPrompt(in)
	return true, err
}

// firstCodexPrompt reads past the system prompt, and no further than it must.
func firstCodexPrompt(rollout io.Reader) (string, error) {
	lines := bufio.NewScanner(io.LimitReader(rollout, headerSize))
	lines.Buffer(make([]byte, 32<<10), headerSize+1)
	for lines.Scan() {
		if kind, text := rolloutMessage(lines.Bytes()); kind == "user_message" {
			return text, nil
		}
		if isEvent(lines.Bytes(), "user_message") {
			return gjson.GetBytes(lines.Bytes(), "payload.message").Str, nil
		}
	}
	return "", lines.Err()
}

// retitle applies the names that the person gave to chats, which are in an index.
func (r codexReader) retitle(found []Found) error {
	const recent = 1 << 20
	index, err := readTail(filepath.Join(r.root, "session_index.jsonl"), recent)
	names := map[string]string{}
	for line := range bytes.Lines(index) {
		names[gjson.GetBytes(line, "id").Str] = gjson.GetBytes(line, "thread_name").Str
	}
	for i, f := range found {
		found[i].Title = cmp.Or(oneLine(names[f.ID]), f.Title)
	}
	return unlessAbsent(err)
}

// writer looks for the two signs of a Codex: every version keeps the rollout
// open, and newer ones hold a lock, which shows from other containers too.
func (r codexReader) writer(ctx context.Context, rel, id string) error {
	pid, err := openForWriting(ctx, filepath.Join(r.root, rel))
	if err != nil {
		return err
	} else if pid != 0 {
		return inUse(r.name, id, pid)
	}
	lock, err := os.Open(filepath.Join(r.root, "thread-writer-locks", id+".lock"))
	if err != nil {
		return unlessAbsent(err)
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return inUse(r.name, id, 0)
	}
	return nil
}
