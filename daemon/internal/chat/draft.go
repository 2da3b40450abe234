package chat

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"baton/daemon/durable"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

const draftFile = "draft.json"

var draftFormat = durable.Format[string]{Name: "baton.draft", Version: 1}

func readDraft(dir string) (*string, error) {
	text, err := draftFormat.Load(filepath.Join(dir, draftFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &text, err
}

func writeDraft(level durable.Level, dir, text string) error {
	path := filepath.Join(dir, draftFile)
	switch {
	case strings.TrimSpace(text) != "":
		return draftFormat.SaveAt(level, path, text)
	case home.Exists(path):
		return level.RemoveAll(path)
	}
	return nil
}

// Draft returns the text that the person has typed and not sent.
func (c *Chat) Draft(*Call, protocol.SessionRef) (protocol.Draft, error) {
	draft, err := readDraft(c.dir)
	return protocol.Draft{SessionID: c.id, Draft: draft}, err
}

// SetDraft replaces that text.
func (c *Chat) SetDraft(r *Call, p protocol.DraftParams) (protocol.Draft, error) {
	if n := utf8.RuneCountInString(p.Text); n > protocol.MaxDraft {
		return protocol.Draft{}, protocol.Invalidf("the draft has %d characters, and the limit is %d", n, protocol.MaxDraft)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); protocol.Code(err) == protocol.CodeRefused {
		return protocol.Draft{}, protocol.Invalidf("%v", err).With(protocol.Data(err))
	} else if err != nil {
		return protocol.Draft{}, err
	}
	if err := writeDraft(durable.Full, c.dir, p.Text); err != nil {
		return protocol.Draft{}, err
	}
	return c.Draft(r, protocol.SessionRef{})
}
