package agentstore

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

// Refresh dates a chat today. As they start, Claude Code and Gemini delete the
// chats that they take for old, even one that they are about to load.
func Refresh(store Store, chat Chat) error {
	s, ok := store.(*fileStore)
	if !ok || s.layout.checkID(chat.ID) != nil {
		return nil
	}
	now := time.Now()
	rel, err := s.layout.pickTranscript(s.root, chat.ID, s.likelyProject(chat.Cwd))
	switch file := filepath.Join(s.root, rel); {
	case err != nil:
		return err
	case s.layout == &claude && rel != "":
		return os.Chtimes(file, now, now)
	case s.layout == &gemini:
		return refreshGemini(s, rel, chat.ID, now)
	}
	return nil
}

// geminiTime returns a time as a JSON value of Gemini's.
func geminiTime(t time.Time) string { return t.UTC().Format(`"2006-01-02T15:04:05.000Z"`) }

// refreshGemini dates both forms of a chat: Gemini deletes both if either is old.
func refreshGemini(s *fileStore, journal, id string, now time.Time) error {
	old, err := s.layout.copies(s.root, id, geminiOldChat)
	for _, rel := range old {
		file := filepath.Join(s.root, rel)
		data, err := os.ReadFile(file)
		if err == nil && gjson.GetBytes(data, "lastUpdated").Exists() {
			err = durable.WriteFile(file, setField(data, "lastUpdated", geminiTime(now)))
		}
		if err != nil {
			return err
		}
	}
	if err != nil || journal == "" {
		return err
	}
	file := filepath.Join(s.root, journal)
	last, err := readTail(file, 1)
	if err != nil {
		return err
	}
	record := `{"$set":{"lastUpdated":` + geminiTime(now) + "}}\n"
	if string(last) != "\n" { // a half-written record
		record = "\n" + record
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(record)
	return errors.Join(err, f.Close())
}
