package agentstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"baton/daemon/durable"
)

// disarmRewind keeps the agent's /rewind from writing what an untrusted machine
// sent. It would do so with no review, to whichever files that machine named.
func (s *fileStore) disarmRewind(plan *Plan) ([]Warning, error) {
	if !plan.Chat.Untrusted || s.layout.disarm == nil {
		return nil, nil
	}
	if found, err := s.layout.disarm(s, plan); err != nil || !found {
		return nil, err
	}
	return []Warning{warnf(Skipped, "the chat came from a cloud machine, so %s's /rewind cannot put back files from before this move", s.layout.name)}, nil
}

// dropCheckpoints takes the copies of files out of Claude Code's plan.
func dropCheckpoints(s *fileStore, plan *Plan) (found bool, err error) {
	copies := filepath.Join(s.root, path.Join(claudeCheckpoints.names(plan.Chat.ID)...))
	i := slices.IndexFunc(plan.Renames, func(r Rename) bool { return r.To == copies })
	if i < 0 {
		return false, nil
	}
	prepared := plan.Renames[i].From
	plan.Renames = slices.Delete(plan.Renames, i, i+1)
	return true, os.RemoveAll(prepared)
}

// Gemini takes an edit back only if its record has the key "diffStat". JSON can
// also spell that with escapes, which are slower to search for.
var (
	editKey        = regexp.MustCompile(`"diffStat"`)
	letterEscape   = regexp.MustCompile(`\\u00[5-7]`)
	escapedEditKey = func() *regexp.Regexp {
		var pattern bytes.Buffer
		for _, letter := range "diffStat" {
			fmt.Fprintf(&pattern, `(?:%c|\\u%04x)`, letter, letter)
		}
		return regexp.MustCompile(`"` + pattern.String() + `"`)
	}()
)

// renameEditKeys changes the last letter of that key throughout Gemini's prepared
// transcript. It parses no record, so no shape of one can hide the key.
func renameEditKeys(_ *fileStore, plan *Plan) (found bool, err error) {
	f, err := os.OpenFile(plan.Renames[len(plan.Renames)-1].From, os.O_RDWR, 0)
	if err != nil {
		return false, err
	}
	defer f.Close()
	const overlap = 64 // longer than any spelling
	buf := make([]byte, windowSize+overlap)
	for offset := int64(0); ; offset += windowSize {
		n, err := f.ReadAt(buf, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		} else if n == 0 {
			return found, durable.Sync(f)
		}
		key := editKey
		if letterEscape.Match(buf[:n]) {
			key = escapedEditKey
		}
		matches := key.FindAllIndex(buf[:n], -1)
		for _, match := range matches {
			buf[match[1]-len(`t"`)] = '0' // which may end an escape too
		}
		if len(matches) > 0 {
			found = true
			if _, err := f.WriteAt(buf[:n], offset); err != nil {
				return false, err
			}
		}
	}
}
