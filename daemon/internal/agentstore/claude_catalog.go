package agentstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

// claudeEnds is how much of each end of a transcript is read. Claude Code
// repeats a chat's title near the end as the file grows.
const claudeEnds = 64 << 10

type claudeReader struct{ store *fileStore }

// candidates includes the chats in the worktrees that Claude Code made of cwd.
func (r claudeReader) candidates(cwd string) ([]string, error) {
	worktrees, err := glob(cwd, strings.Split(claudeWorktrees+"/*", "/"))
	if err != nil {
		return nil, err
	}
	var files []string
	for _, folder := range append(worktrees, ".") {
		found, err := glob(r.store.root, []string{"projects", r.store.likelyProject(filepath.Join(cwd, folder)), "*.jsonl"})
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

func (r claudeReader) named(prefix string) ([]string, error) {
	return glob(r.store.root, r.store.layout.transcript().names(prefix+"*"))
}

func (claudeReader) idOf(rel string) string { return strings.TrimSuffix(path.Base(rel), ".jsonl") }

func (r claudeReader) describe(rel, cwd string, f *Found) (bool, error) {
	file := filepath.Join(r.store.root, rel)
	head, err := readHead(file, claudeEnds)
	if err != nil {
		return false, err
	}
	tail := head
	if len(head) == claudeEnds {
		if tail, err = readTail(file, claudeEnds); err != nil {
			return false, err
		}
	}
	if bytes.Contains(head, []byte(`"isSidechain":true`)) && !bytes.Contains(head, []byte(`"isSidechain":false`)) {
		return false, nil // a subagent, as older versions filed them
	}
	// Several folders can share a project, and a chat can wander from its own.
	folders := []string{lastString(tail, "relocatedCwd"), firstString(head, "cwd"), lastString(tail, "cwd")}
	f.Cwd = cmp.Or(cwd, cmp.Or(folders...))
	for _, folder := range folders {
		if project, _ := r.store.layout.project(r.store, folder); folder != "" && project == r.store.layout.projectOf(rel) {
			f.Cwd = folder
			break
		}
	}
	f.Title = cmp.Or(lastString(tail, "customTitle"), lastString(head, "customTitle"), lastString(tail, "aiTitle"),
		lastString(head, "aiTitle"), firstClaudePrompt(head), lastString(tail, "lastPrompt"))
	return cmp.Or(folders...) != "" && (cwd == "" || f.Cwd == cwd || filepath.Dir(f.Cwd) == filepath.Join(cwd, claudeWorktrees)), nil
}

func firstClaudePrompt(head []byte) string {
	for line := range bytes.Lines(head) {
		if !bytes.Contains(line, []byte(`"type":"user"`)) || gjson.GetBytes(line, "isMeta").Bool() {
			continue
		}
		for _, block := range gjson.GetBytes(line, "message.content").Array() {
			// Commands and what editors add come in tags.
			if text := cmp.Or(block.Str, block.Get("text").Str); text != "" && !strings.HasPrefix(text, "<") {
				return text
			}
		}
	}
	return ""
}

// firstString and lastString find a string field in a piece of JSON lines whose
// ends may be cut. Text that quotes the key has its quotes escaped.
func firstString(piece []byte, key string) string { return stringAt(piece, key, bytes.Index) }
func lastString(piece []byte, key string) string  { return stringAt(piece, key, bytes.LastIndex) }

func stringAt(piece []byte, key string, index func(s, sep []byte) int) (value string) {
	opener := []byte(`"` + key + `":"`)
	if !bytes.Contains(piece, opener) { // much faster than LastIndex
		return ""
	}
	// A value that is cut stays empty.
	_ = json.NewDecoder(bytes.NewReader(piece[index(piece, opener)+len(opener)-1:])).Decode(&value)
	return value
}
