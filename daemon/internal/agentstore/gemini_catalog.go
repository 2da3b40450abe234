package agentstore

import (
	"bytes"
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// geminiEnds is how much of each end of a transcript is read.
const geminiEnds = 60 << 10

type geminiReader struct{ store *fileStore }

func (r geminiReader) candidates(cwd string) ([]string, error) {
	return r.chats(r.store.likelyProject(cwd), "")
}

func (r geminiReader) named(prefix string) ([]string, error) {
	files, err := r.chats("*", prefix[:min(len(prefix), 8)])
	return slices.DeleteFunc(files, func(rel string) bool { return !strings.HasPrefix(r.idOf(rel), prefix) }), err
}

// chats returns a project's transcripts, in either form, whose id begins with id8.
func (r geminiReader) chats(project, id8 string) ([]string, error) {
	files, err := glob(r.store.root, []string{"tmp", project, "chats", "session-*-" + id8 + "*"})
	return slices.DeleteFunc(files, func(rel string) bool { return path.Ext(rel) != ".jsonl" && path.Ext(rel) != ".json" }), err
}

// idOf reads the file, since its name has only the start of the id.
func (r geminiReader) idOf(rel string) string {
	const firstField = 256
	head, _ := readHead(filepath.Join(r.store.root, rel), firstField) // Gemini too skips a file that it cannot read
	return gjson.GetBytes(head, "sessionId").Str
}

func (r geminiReader) describe(rel, cwd string, f *Found) (bool, error) {
	owner, err := os.ReadFile(filepath.Join(r.store.layout.projectDir(r.store.root, rel), geminiMarker))
	if f.Cwd = strings.TrimSpace(string(owner)); err != nil || cwd != "" && f.Cwd != cwd {
		return false, err
	}
	head, err := readHead(filepath.Join(r.store.root, rel), geminiEnds)
	if err != nil {
		return false, err
	}
	tail, err := readTail(filepath.Join(r.store.root, rel), geminiEnds)
	prompt := firstGeminiPrompt(head)
	f.Title = cmp.Or(lastString(tail, `$set":{"summary`), prompt)
	// Each start of Gemini leaves a chat in which nothing was said.
	return (prompt != "" || len(head) == geminiEnds) && gjson.GetBytes(head, "kind").Str != "subagent", err
}

func firstGeminiPrompt(head []byte) string {
	messages := gjson.GetBytes(head, "messages").Array() // in the form of one JSON value
	for line := range bytes.Lines(head) {
		messages = append(messages, gjson.ParseBytes(line))
	}
	for _, m := range messages {
		if m.Get("type").Str != "user" {
			continue
		}
		for _, part := range m.Get("content").Array() {
			if text := cmp.Or(part.Str, part.Get("text").Str); text != "" && !strings.HasPrefix(text, "<session_context>") {
				return text
			}
		}
	}
	return ""
}
