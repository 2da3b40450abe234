package agentstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

// To load a chat, Gemini begins an empty one with the same id, and then deletes
// that together with every side folder of that id. This file guards against that.

// Shelter hides the side files that the agent would delete as it loads a chat.
// The caller calls restore when the load has ended. If it never does, the next
// load or move of the chat restores them.
func Shelter(store Store, chat Chat) (restore func() error, err error) {
	s, ok := store.(*fileStore)
	if !ok || s.layout != &gemini || s.layout.checkID(chat.ID) != nil {
		return func() error { return nil }, nil
	}
	for _, dir := range doomedDirs(s, chat) {
		if err := mergeInto(shelterOf(dir), dir); err != nil {
			return nil, err
		}
	}
	return func() error { return unshelter(s, chat) }, nil
}

// doomedDirs returns the folders of plans and tasks, and of long tool output.
func doomedDirs(s *fileStore, chat Chat) []string {
	project := filepath.Join(s.root, "tmp", s.likelyProject(chat.Cwd))
	return []string{filepath.Join(project, chat.ID), filepath.Join(project, "tool-outputs", "session-"+chat.ID)}
}

func shelterOf(dir string) string { return dir + ".baton-shelter" }

func unshelter(s *fileStore, chat Chat) error {
	for _, dir := range doomedDirs(s, chat) {
		if _, err := os.Lstat(shelterOf(dir)); absent(err) {
			continue
		}
		if err := mergeInto(shelterOf(dir), dir); err != nil {
			return err
		}
		if err := durable.Rename(shelterOf(dir), dir); err != nil {
			return err
		}
	}
	return nil
}

// mergeInto moves the files of the folder from into the folder to, and removes from.
func mergeInto(to, from string) error {
	if _, err := os.Lstat(from); err != nil {
		return unlessAbsent(err)
	}
	if _, err := os.Lstat(to); absent(err) {
		return durable.Rename(from, to)
	}
	err := filepath.WalkDir(from, func(src string, d fs.DirEntry, err error) error {
		if dst := to + strings.TrimPrefix(src, from); err == nil && d.IsDir() {
			return durable.MkdirAll(dst)
		} else if err == nil {
			return durable.Rename(src, dst)
		}
		return err
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(from)
}

// mendGemini undoes what a load that was cut short has left: sheltered files, and the
// empty chat, which as the newest copy would pass for the real one.
func mendGemini(s *fileStore, chat Chat) error {
	copies, err := s.layout.copies(s.root, chat.ID, s.layout.transcript())
	if err != nil {
		return err
	}
	empty := slices.DeleteFunc(slices.Clone(copies), func(rel string) bool {
		head, err := readHead(filepath.Join(s.root, rel), headerSize)
		return err != nil || len(head) == headerSize || bytes.Contains(head, []byte(`"type":"gemini"`)) ||
			firstGeminiPrompt(head) != "" || bytes.Count(head, []byte("\n")) > emptyGeminiChat
	})
	if len(empty) < len(copies) {
		for _, rel := range empty {
			err = errors.Join(err, os.Remove(filepath.Join(s.root, rel)))
		}
	}
	return errors.Join(err, unshelter(s, chat))
}

// emptyGeminiChat is the most records that Gemini writes before a first prompt.
const emptyGeminiChat = 3

// geminiLeaves names what stays behind of the chat with that transcript.
func geminiLeaves(id string, transcript item, at Origin) ([]string, error) {
	inside, err := namedInTranscript(transcript, at.Cwd)
	beside, besideErr := keptBesideChat(at.Dir, id)
	return append(inside, beside...), errors.Join(err, besideErr)
}

// sharedOutput matches a pointer to the tool output that Gemini saves when it
// compresses a chat, under a name that the project's chats share.
var sharedOutput = regexp.MustCompile(`/tool-outputs/[\w.-]+\.txt`)

// namedInTranscript returns what a transcript refers to that does not travel.
func namedInTranscript(transcript item, cwd string) (left []string, err error) {
	const longest = 64 << 20 // the chat is frozen while it is read
	if transcript.size > longest {
		return []string{"any folder that was added to Gemini's workspace, and any tool output that it cut to compress the chat"}, nil
	}
	var folders []gjson.Result
	var output bool
	for record, err := range linesOf(transcript.local, 0) {
		if err != nil {
			return nil, err
		}
		if bytes.HasPrefix(record, []byte(`{"$set":`)) {
			if set := gjson.GetBytes(record, "$set.directories"); set.Exists() {
				folders = set.Array()
			}
		}
		output = output || sharedOutput.Match(record)
	}
	for _, folder := range folders {
		if folder.Str != cwd {
			left = append(left, fmt.Sprintf("the folder %.200q, which was added to Gemini's workspace", folder.Str))
		}
	}
	if output {
		left = append(left, "the long tool output that Gemini cut when it compressed the chat")
	}
	return left, nil
}

// keptBesideChat returns what a project's folder has of a chat that does not travel.
func keptBesideChat(project, id string) (left []string, err error) {
	checkpoints, err := glob(project, []string{"checkpoints", "*.json"})
	if slices.ContainsFunc(checkpoints, func(rel string) bool {
		tail, _ := readTail(filepath.Join(project, rel), peekSize) // it may be another chat's
		return bytes.Contains(tail, []byte(`"messageId": "`+id))
	}) {
		left = append(left, "Gemini's checkpoints for /restore (/rewind still works)")
	}
	subagents, globErr := glob(project, []string{"chats", id, "*.jsonl"})
	if slices.ContainsFunc(subagents, func(rel string) bool {
		_, err := os.Lstat(filepath.Join(project, "tool-outputs", "session-"+strings.TrimSuffix(path.Base(rel), ".jsonl")))
		return err == nil
	}) {
		left = append(left, "the long tool output of Gemini's subagents")
	}
	return left, errors.Join(err, globErr)
}

// geminiOldChat is a chat as one JSON value. Gemini copies it into a journal
// when it loads it, and would go back to it once that journal has left.
var geminiOldChat = part{pattern: "tmp/{project}/chats/session-*-{id8}.json"}
