package agentstore

import (
	"bufio"
	"cmp"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

type codexReader struct{ store *fileStore }

// candidates returns the current rollout of every thread: they are filed by date.
func (r codexReader) candidates(string) ([]string, error) { return r.named("") }

func (r codexReader) named(prefix string) (files []string, err error) {
	all, err := listRollouts(r.store.root)
	for thread, current := range all.current() {
		if !current.archived() && strings.HasPrefix(thread, prefix) {
			files = append(files, current.rel)
		}
	}
	return files, err
}

func (r codexReader) idOf(rel string) string {
	current, _ := parseRollout(r.store.root, rel)
	return current.thread
}

func (r codexReader) describe(rel, cwd string, f *Found) (bool, error) {
	current, _ := parseRollout(r.store.root, rel)
	header, err := current.peek()
	f.Cwd = gjson.GetBytes(header, "payload.cwd").Str
	if f.Cwd == "" || cwd != "" && resolved(f.Cwd) != cwd || gjson.GetBytes(header, "payload.source.subagent").Exists() {
		return false, err
	}
	if cwd == "" && current.form == plainRollout { // a listing cannot afford to read each chat
		if f.Cwd, err = lastFolder(current.local(), f.Cwd); err != nil {
			return false, err
		}
	}
	segments := []segment{{rollout: current, end: wholeRollout}}
	if current.id != current.thread { // a turn was taken back, and the first prompt is in an older rollout
		if all, _ := r.lineage(rel); all != nil { // check reports what is wrong with it
			segments = all
		}
	}
	for _, seg := range segments {
		if f.Title, err = seg.firstPrompt(); f.Title != "" || err != nil {
			break
		}
	}
	return true, err
}

// lastFolder returns where a chat that began in cwd was last resumed.
func lastFolder(file, cwd string) (string, error) {
	for record, err := range linesOf(file, 0) {
		if err != nil {
			return "", err
		}
		if isThreadSettings(record) {
			cwd = cmp.Or(gjson.GetBytes(record, "payload.thread_settings.cwd").Str, cwd)
		}
	}
	return cwd, nil
}

func (r codexReader) lineage(rel string) ([]segment, error) {
	all, err := listRollouts(r.store.root)
	if err != nil {
		return nil, err
	}
	current, _ := parseRollout(r.store.root, rel)
	return all.lineage(current)
}

// firstPrompt reads past the system prompt, and no further than it must.
func (s segment) firstPrompt() (prompt string, err error) {
	err = s.read(func(records io.Reader) error {
		lines := bufio.NewScanner(io.LimitReader(records, min(s.end, headerSize)))
		lines.Buffer(make([]byte, 32<<10), headerSize+1)
		for prompt == "" && lines.Scan() {
			switch event := gjson.GetBytes(lines.Bytes(), "payload"); {
			case event.Get("type").Str == "user_message": // in the legacy format
				prompt = event.Get("message").Str
			case event.Get("item.type").Str == "UserMessage":
				prompt = event.Get(`item.content.#(text!="").text`).Str
			}
		}
		return lines.Err()
	})
	return prompt, err
}

// retitle applies the names that the person gave to chats.
func (r codexReader) retitle(found []Found) error {
	names, err := threadNames(r.store.root)
	for i, f := range found {
		found[i].Title = cmp.Or(oneLine(names[f.ID]), f.Title)
	}
	return err
}
