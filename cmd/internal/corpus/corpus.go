// Package corpus owns the seeded chats that the benchmarks move.
//
// A chat is a bundle that a daemon can import: a log of streamed chunks and tool
// results, and a store in Claude Code's layout that tells the same story in whole
// messages. Its text comes from the Go installation, so the bytes repeat for one
// seed and one Go release. The shares of rereads and screenshots are assumptions.
package corpus

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// A Profile says what a chat holds.
type Profile struct {
	Bytes int64 // of the log and the transcript together
	Files int   // of tool output, about 2 KB each
	Noise int64 // bytes of one file that does not compress
	// Untracked is how many files like those of Files are made for its checkout, a hundred to a folder.
	Untracked int
}

// screenshotShare is how much of a chat of some megabytes is base64 of noise.
const screenshotShare = 0.06

// A Chat is a bundle on disk.
type Chat struct {
	Dir     string
	ID      string
	AgentID string
}

// Log is the chat's log.
func (c Chat) Log() string { return filepath.Join(c.Dir, protocol.LogFile) }

// Transcript is the main file of the agent's store.
func (c Chat) Transcript() string { return c.store("claude-project") + ".jsonl" }

// Untracked is the folder of the files for its checkout.
func (c Chat) Untracked() string { return c.Dir + "-untracked" }

func (c Chat) store(label string) string {
	return filepath.Join(c.Dir, "native", label, ".claude", "projects", "project", c.AgentID)
}

// Write makes a chat in dir, for the given harness and folder.
func Write(dir string, p Profile, t *Text, harness, cwd string) (Chat, error) {
	c := Chat{Dir: dir, ID: t.id(), AgentID: t.id()}
	err := write(c.Log(), func(log io.Writer) error {
		return write(c.Transcript(), func(transcript io.Writer) error {
			s := story{Text: t, agentID: c.AgentID, log: log, transcript: transcript, now: epoch, size: p.Bytes}
			for s.written < s.size {
				s.turn()
			}
			return nil
		})
	})
	if err == nil {
		err = daemontest.WriteSession(dir, c.ID, "chat-"+c.ID[:8], harness, cwd, c.AgentID, epoch)
	}
	results := filepath.Join(c.store("claude-subagent"), "tool-results")
	small := func(w io.Writer) error {
		_, text := t.excerpt(120)
		_, err := io.WriteString(w, text)
		return err
	}
	for i := 0; i < p.Files && err == nil; i++ {
		err = write(filepath.Join(results, fmt.Sprintf("toolu_%016x.txt", t.Uint64())), small)
	}
	for i := 0; i < p.Untracked && err == nil; i++ {
		err = write(filepath.Join(c.Untracked(), fmt.Sprint(i/100), fmt.Sprint(i, ".go")), small)
	}
	if p.Noise > 0 && err == nil {
		err = write(filepath.Join(results, "noise.bin"), func(w io.Writer) error {
			_, err := io.CopyN(w, t.bytes, p.Noise)
			return err
		})
	}
	return c, err
}

// write gives fill a writer that keeps its first error until the end.
func write(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	return errors.Join(fill(w), w.Flush(), f.Close())
}
