package agentstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

func (s *codexStore) SetAside(ctx context.Context, chat Chat, aside string) error {
	if codexFiles.checkID(chat.ID) != nil {
		return nil // the agent has no such chat
	}
	server := s.server(ctx)
	err := s.remove(ctx, server, chat, aside)
	return errors.Join(err, server.close())
}

// remove moves the rollouts of a chat and of its subagents into aside, and has
// Codex forget them: it would apply its old index to the chat when that returns.
func (s *codexStore) remove(ctx context.Context, server *codexServer, chat Chat, aside string) error {
	all, err := listRollouts(s.files.root)
	if err != nil {
		return err
	}
	family, err := all.family(chat.ID)
	if err != nil {
		return err
	}
	if len(all.of(chat.ID)) > 0 {
		if err := detachForks(server, all, family); err != nil {
			return fmt.Errorf("giving the forks of a Codex chat their own history: %w", err)
		}
		if err := saveNotes(server.notes(chat.ID), aside); err != nil {
			return err
		}
	}
	if err := s.files.SetAside(ctx, chat, aside); err != nil {
		return err
	}
	// A subagent is found through its parent, so it goes first.
	for _, thread := range slices.Backward(family) {
		for _, r := range all.of(thread) {
			if _, err := os.Lstat(r.local()); absent(err) {
				continue
			}
			if err := move(r.local(), filepath.Join(aside, r.rel), chat.ID); err != nil {
				return fmt.Errorf("setting aside Codex's copy of the chat: %w", err)
			}
		}
	}
	if server.mentions("state", chat.ID) {
		for _, thread := range family {
			server.forget(thread)
		}
	}
	return nil
}

func saveNotes(notes codexNotes, aside string) error {
	if notes.empty() {
		return nil
	}
	file := filepath.Join(aside, notesFile)
	if err := vacate(file); err != nil {
		return err
	}
	return notesFormat.Save(file, notes)
}

// detachForks gives every fork of the family its own copy of what it inherits.
func detachForks(server *codexServer, all rollouts, family []string) error {
	for _, r := range all {
		if slices.Contains(family, r.thread) || !r.mayFollow(family[0]) {
			continue
		}
		header, err := r.peek()
		if err == nil && gjson.GetBytes(header, "payload.forked_from_id").Str != "" {
			header, err = r.header(longestEdit) // the pointer follows the system prompt
		}
		if unlessAbsent(err) != nil {
			return err
		}
		base, _ := all.withID(gjson.GetBytes(header, historyBase+".thread_id").Str)
		if !slices.Contains(family, base.thread) {
			continue
		}
		if used, _ := all.withID(r.id); used != r {
			continue // Codex reads another form of this rollout
		}
		segments, err := all.lineage(r)
		if err != nil && !errors.Is(err, errNoBase) {
			return err
		}
		for !slices.Contains(family, segments[0].thread) { // older ones stay where they are
			segments = segments[1:]
		}
		if err := detach(segments); err != nil {
			return err
		}
		server.indexInherited(r.thread)
	}
	return nil
}

// detach copies all segments but the last, as earlier rollouts of the last one's
// thread, and points that at the copies. Only ids change, and they have one length.
// So every offset that Codex has stored stays true, and the fork may be running.
func detach(segments []segment) error {
	fork := segments[len(segments)-1]
	var base string
	for _, seg := range segments[:len(segments)-1] {
		const timePart = 24 // of an id, which sorts the copy before the fork
		id := seg.id[:timePart] + fork.id[timePart:]
		header := setField(seg.head, "payload.id", `"`+fork.thread+`"`)
		if base != "" {
			header = pointAt(header, base)
		}
		name := "rollout-" + seg.time + "-" + fork.thread + "_" + id + plainRollout
		if err := seg.replace(filepath.Join(fork.root, path.Dir(fork.rel), name), header); err != nil {
			return err
		}
		base = id
	}
	header := pointAt(fork.head, base)
	if fork.form == compressedRollout {
		if err := fork.replace(fork.local()[:len(fork.local())-len(fork.form)]+plainRollout, header); err != nil {
			return err
		}
		return durable.RemoveAll(fork.local())
	}
	f, err := os.OpenFile(fork.local(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(header, 0)
	return errors.Join(err, f.Close(), durable.SyncPath(fork.local()))
}

func pointAt(header []byte, id string) []byte {
	return setField(header, historyBase+".thread_id", `"`+id+`"`)
}

// replace is [segment.write] in one flushed step.
func (s segment) replace(file string, head []byte) error {
	temp, err := tempBeside(file, s.id)
	if err != nil {
		return err
	}
	if err := errors.Join(s.write(temp, head), durable.SyncPath(temp)); err != nil {
		return errors.Join(err, os.RemoveAll(temp))
	}
	return durable.Rename(temp, file)
}
