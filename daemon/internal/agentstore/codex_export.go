package agentstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// Export lists the rollouts as they are. Without scratch it leaves out the notes,
// and any rollout that it would have to decompress.
func (s *codexStore) Export(ctx context.Context, chat Chat, scratch string) (Export, error) {
	if err := codexFiles.checkID(chat.ID); err != nil {
		return Export{}, err
	}
	all, err := listRollouts(s.files.root)
	if err != nil {
		return Export{}, err
	}
	e := codexExport{out: Export{Origin: Origin{Cwd: resolved(chat.Cwd)}}, id: chat.ID, scratch: scratch}
	if len(all.of(chat.ID)) == 0 {
		e.out.warn(codexFiles.missing())
		return e.out, nil
	}
	family, err := all.family(chat.ID)
	if err != nil {
		return Export{}, err
	}
	current := all.current()
	if scratch != "" {
		if err := durable.MkdirAll(scratch); err != nil {
			return Export{}, err
		}
		if current[chat.ID], err = s.exportNotes(ctx, &e, all.of(chat.ID)); err != nil {
			return Export{}, err
		}
	}
	for _, thread := range family {
		if err := e.addThread(all, current[thread]); err != nil {
			return Export{}, err
		}
	}
	if err := s.nameSideFiles(&e); err != nil {
		return Export{}, err
	}
	images := codexFiles.parts[1]
	items, warnings, err := codexFiles.walk(s.files.root, chat.ID, images, path.Join(images.names(chat.ID)...))
	e.out.warn(warnings...)
	e.out.add(&codexFiles, items)
	return e.out, err
}

// A codexExport is an export in the making.
type codexExport struct {
	out         Export
	id, scratch string
}

// restDir returns the path of a chat's [codexRest] folder in a bundle.
func restDir(id string) string {
	return path.Join(codexFiles.bundleDir(codexRest), path.Join(codexRest.names(id)...))
}

// addThread adds the segments of one thread. The target reports a missing base.
func (e *codexExport) addThread(all rollouts, current rollout) error {
	segments, err := all.lineage(current)
	if err != nil && !errors.Is(err, errNoBase) {
		return err
	}
	// Named as the thread's first, a rollout keeps its name on every machine.
	name := all.of(current.thread)[0]
	if i := slices.IndexFunc(all, func(r rollout) bool { return r.id == current.thread }); i >= 0 {
		name = all[i]
	}
	for i, seg := range segments {
		dst := path.Join(restDir(e.id), current.thread, fmt.Sprintf("base-%06d.jsonl", i))
		if last := i == len(segments)-1; last && current.thread == e.id {
			dst = path.Join(codexFiles.bundleDir(codexFiles.transcript()), name.firstRel())
		} else if last {
			dst = path.Join(path.Dir(dst), path.Base(name.firstRel()))
		}
		if err := e.addSegment(dst, seg); err != nil {
			return err
		}
	}
	return nil
}

func (e *codexExport) addSegment(dst string, seg segment) error {
	it := item{rel: dst, local: seg.local()}
	if seg.form == compressedRollout {
		if e.scratch == "" {
			return nil
		}
		it.local = filepath.Join(e.scratch, fmt.Sprintf("rollout-%d.jsonl", len(e.out.Files)))
		if err := os.RemoveAll(it.local); err != nil {
			return err
		}
		if err := seg.write(it.local, seg.head); err != nil {
			return fmt.Errorf("decompressing %q: %w", seg.rel, err)
		}
	}
	torn, err := it.measure()
	if err != nil {
		return err
	}
	if seg.end == wholeRollout && torn > 0 {
		e.out.warn(codexFiles.torn(seg.rel, torn))
	} else if seg.end != wholeRollout && (it.size < seg.end || gjson.GetBytes(seg.head, historyMode).Str != "paginated") {
		e.out.warn(warnf(Damaged, "Codex's %q, which holds the chat's earlier turns, was cut or rewritten", seg.rel))
	}
	if it.size > 0 {
		e.out.Files = append(e.out.Files, protocol.BundleFile{Path: dst, Local: it.local, Size: min(it.size, seg.end)})
	} else if seg.thread == e.id {
		e.out.warn(codexFiles.missing())
	}
	return nil
}

// nameSideFiles names the chat's visualizations, and the attachments that the
// ends of its files mention, such as the text of a long goal. Nothing else says
// whose an attachment is.
func (s *codexStore) nameSideFiles(e *codexExport) error {
	const recent = 16 << 20
	left, err := glob(s.files.root, []string{"visualizations", "????", "??", "??", e.id, "*"})
	attachments, globErr := glob(s.files.root, []string{"attachments", "*", "*"})
	if err = errors.Join(err, globErr); err != nil {
		e.out.warn(warnf(Skipped, "Codex's visualizations and attachments, if the chat has any: %v", err))
	}
	mentioned := map[string]bool{}
	for i := 0; len(attachments) > 0 && i < len(e.out.Files); i++ {
		tail, err := readTail(e.out.Files[i].Local, recent)
		if err != nil {
			return err
		}
		for _, folder := range attachmentFolder.FindAll(tail, -1) {
			mentioned[string(folder)] = true
		}
	}
	left = append(left, slices.DeleteFunc(attachments, func(rel string) bool { return !mentioned[path.Dir(rel)] })...)
	if len(left) > 0 {
		e.out.warn(warnf(Skipped, "Codex's visualizations and attachments, in %q: %s", s.files.root, nameSome(left)))
	}
	return nil
}

var attachmentFolder = regexp.MustCompile(`attachments/[\w-]+`)

// exportNotes adds what is not in the chat's rollouts, and returns the current one.
func (s *codexStore) exportNotes(ctx context.Context, e *codexExport, own rollouts) (current rollout, err error) {
	server := s.server(ctx)
	current = own[len(own)-1]
	if len(own) > 1 && server.mentions("state", e.id) {
		// A crash while a turn is taken back leaves a younger rollout that is not in use.
		if used, ok := parseRollout("", server.rolloutPath(e.id)); ok {
			if r, ok := own.withID(used.id); ok {
				current = r
			}
		}
	}
	notes := server.notes(e.id)
	if err := server.close(); err != nil {
		e.out.warn(warnf(Skipped, "the chat's goal in Codex, if it has one: %v", err))
	}
	if len(notes.Queue) > 0 {
		e.out.warn(warnf(Skipped, "the prompts in Codex's own queue (%d)", len(notes.Queue)))
	}
	names, err := threadNames(s.files.root)
	if notes = (codexNotes{Name: names[e.id], Goal: notes.Goal}); err != nil || notes.empty() {
		return current, err
	}
	data, err := notesFormat.Marshal(notes)
	if err != nil {
		return current, err
	}
	file := filepath.Join(e.scratch, notesFile)
	e.out.Files = append(e.out.Files, protocol.BundleFile{Path: path.Join(restDir(e.id), notesFile), Local: file, Size: int64(len(data))})
	return current, os.WriteFile(file, data, durable.FileMode)
}

// threadNames returns the names that chats were given, by id.
func threadNames(root string) (map[string]string, error) {
	const recent = 16 << 20 // of a file that gains a line with every new name
	index, err := readTail(filepath.Join(root, "session_index.jsonl"), recent)
	names := map[string]string{}
	for line := range bytes.Lines(index) {
		names[gjson.GetBytes(line, "id").Str] = gjson.GetBytes(line, "thread_name").Str
	}
	return names, unlessAbsent(err)
}
