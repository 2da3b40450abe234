package agentstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// Prepare gives each thread one rollout that holds its whole history.
func (s *codexStore) Prepare(ctx context.Context, chat Chat, from Origin, bundle string) (Plan, []Warning, error) {
	return s.prepare(ctx, chat, from, bundle, new(Headstart))
}

func (s *codexStore) prepare(ctx context.Context, chat Chat, from Origin, bundle string, h *Headstart) (Plan, []Warning, error) {
	plan, warnings, err := s.files.prepare(ctx, chat, from, bundle, h)
	if err != nil || plan.Empty() {
		return plan, warnings, err
	}
	in := codexArrival{store: s, plan: plan, warnings: warnings}
	if err = in.writeThreads(ctx, bundle); err == nil {
		err = in.writeNotes(bundle)
	}
	if err != nil {
		return Plan{}, nil, errors.Join(fmt.Errorf("writing to Codex's store: %w", err), in.plan.Discard())
	}
	return in.plan, in.warnings, nil
}

// A codexArrival adds to a plan what is in a bundle's [codexRest] folder.
type codexArrival struct {
	store    *codexStore
	plan     Plan
	warnings []Warning
}

func (in *codexArrival) writeThreads(ctx context.Context, bundle string) error {
	id := in.plan.Chat.ID
	threads, err := in.readThreads(bundle)
	if err != nil {
		return err
	}
	if err := in.checkSubagents(threads); err != nil {
		return err
	}
	for _, thread := range slices.Sorted(maps.Keys(threads)) {
		segments := threads[thread]
		if gjson.GetBytes(segments[0].head, historyBase).IsObject() {
			in.warnings = append(in.warnings, warnf(Damaged, "the earliest turns of Codex's thread %s were in a file that is lost", thread))
		}
		// The chat's own rollout is written already, as if it inherited nothing.
		temp := in.plan.Renames[len(in.plan.Renames)-1].From
		if thread != id {
			to := filepath.Join(in.store.files.root, segments[len(segments)-1].firstRel())
			if temp, err = tempBeside(to, thread); err != nil {
				return err
			}
			in.plan.Renames = slices.Insert(in.plan.Renames, 0, Rename{temp, to})
		} else if len(segments) == 1 {
			continue
		}
		if err := errors.Join(os.RemoveAll(temp), ctx.Err()); err != nil {
			return err
		}
		if err := in.join(temp, segments); err != nil {
			return err
		}
	}
	return nil
}

// readThreads returns the segments in a bundle by thread, oldest first.
func (in *codexArrival) readThreads(bundle string) (map[string][]segment, error) {
	id := in.plan.Chat.ID
	top := path.Join(codexRest.names(id)...)
	items, _, err := codexFiles.walk(codexFiles.bundleTree(bundle)(codexRest), id, codexRest, top)
	if err != nil {
		return nil, err
	}
	own, _, err := codexFiles.list(codexFiles.bundleTree(bundle), id, "")
	if err != nil {
		return nil, err
	}
	threads := map[string][]segment{}
	for _, it := range append(items, own[0]) {
		thread := path.Base(path.Dir(it.rel))
		if !it.part.folder {
			thread = id
		} else if !it.isJournal() {
			continue
		}
		r, _ := parseRollout("", it.local) // a base has no rollout's name
		r.rel, r.form = it.local, plainRollout
		header, err := r.header(longestEdit)
		if err == nil {
			_, err = vetRollout(header)
		}
		if err != nil {
			return nil, err
		}
		threads[thread] = append(threads[thread], segment{r, header, it.size})
	}
	for thread, segments := range threads {
		// Codex files a rollout under the id in its header.
		last := segments[len(segments)-1]
		if codexFiles.checkID(thread) != nil || last.thread != thread || gjson.GetBytes(last.head, "payload.id").Str != thread {
			return nil, fmt.Errorf("%.140q is not a rollout of the thread %.40q", filepath.Base(last.rel), thread)
		}
	}
	return threads, nil
}

// checkSubagents refuses a thread that is no subagent of the chat, by its own
// header or by what this machine has under its id.
func (in *codexArrival) checkSubagents(threads map[string][]segment) error {
	id := in.plan.Chat.ID
	if len(threads) == 1 {
		return nil
	}
	all, err := listRollouts(in.store.files.root)
	if err != nil {
		return err
	}
	family, err := all.family(id)
	if err != nil {
		return err
	}
	parents := map[string]string{}
	for thread, segments := range threads {
		parents[thread] = parentThread(segments[len(segments)-1].head)
	}
	for thread := range threads {
		taken := slices.ContainsFunc(all, func(r rollout) bool {
			return (r.id == thread || r.thread == thread) && !slices.Contains(family, r.thread)
		})
		if taken || !descends(parents, thread, id) {
			return fmt.Errorf("the thread %s belongs to another chat", thread)
		}
	}
	return nil
}

// join writes the last segment's header, and then the records of them all.
func (in *codexArrival) join(file string, segments []segment) error {
	e := rolloutEdit(in.plan.Chat.Cwd)
	err := create(file, func(out *os.File) error {
		err := e.apply(out, bytes.NewReader(segments[len(segments)-1].head), windowSize)
		for _, seg := range segments {
			if err != nil {
				return err
			}
			err = seg.read(func(records io.Reader) error {
				mended := &nulFilter{r: io.LimitReader(records, seg.end)}
				if _, err := io.CopyN(io.Discard, mended.r, int64(len(seg.head))); err != nil {
					return fmt.Errorf("the header of %.140q is cut: %w", filepath.Base(seg.rel), err)
				}
				err := e.apply(out, mended, windowSize)
				if w := codexFiles.mended(mended.nuls); mended.nuls > 0 && !slices.Contains(in.warnings, w) {
					in.warnings = append(in.warnings, w)
				}
				return err
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	return syncTree(file)
}

// writeNotes keeps the name and the goal for Activate. A chat with subagents gets
// the file too, since Codex has to be told of them.
func (in *codexArrival) writeNotes(bundle string) error {
	const longest = 1 << 20
	var notes codexNotes
	data, err := readHead(filepath.Join(bundle, restDir(in.plan.Chat.ID), notesFile), longest)
	if err == nil {
		notes, err = notesFormat.Unmarshal(data)
	}
	if err = unlessAbsent(err); err != nil || notes.empty() && len(threadsOf(in.plan)) == 1 {
		return err
	}
	if goal := notes.Goal; goal != nil && goal.Status == "active" && in.plan.Chat.Untrusted {
		goal.Status = "paused" // Codex starts turns for an active goal as soon as it loads the chat
		in.warnings = append(in.warnings, warnf(Held, "the chat's goal in Codex arrived paused: send /goal resume to go on with it"))
	}
	if in.plan.Import, err = tempBeside(filepath.Join(in.store.files.root, notesFile), in.plan.Chat.ID); err != nil {
		return err
	}
	return notesFormat.Save(in.plan.Import, notes)
}

// threadsOf returns the threads that a plan puts in place, the chat's own last.
func threadsOf(plan Plan) (threads []string) {
	for _, rename := range plan.Renames {
		if r, ok := parseRollout("", rename.To); ok {
			threads = append(threads, r.thread)
		}
	}
	return threads
}

func (s *codexStore) Activate(ctx context.Context, plan Plan, aside string) error {
	return s.activateThrough(ctx, nil, plan, aside)
}

// activateThrough uses a server that was started ahead, unless that is nil.
func (s *codexStore) activateThrough(ctx context.Context, server *codexServer, plan Plan, aside string) (err error) {
	if server == nil {
		server = s.server(ctx)
	}
	defer time.AfterFunc(codexPatience, server.stop).Stop()
	if !plan.Empty() {
		err = s.activate(ctx, server, plan, aside)
	}
	if server.calls == 0 && server.cmd != nil { // it may still be starting
		go server.dismiss()
		return err
	}
	if failure := server.close(); err == nil && failure != nil {
		return fmt.Errorf("%w: Codex's index, name and goal for the chat may be out of date: %w", ErrPartial, failure)
	}
	return err
}

func (s *codexStore) activate(ctx context.Context, server *codexServer, plan Plan, aside string) error {
	// Once the first file is in place, the older copy is gone and must not be looked for.
	if _, err := os.Lstat(plan.Renames[0].From); err == nil {
		if err := s.remove(ctx, server, plan.Chat, aside); err != nil {
			return err
		}
	}
	if err := s.files.Activate(ctx, plan, aside); err != nil || plan.Import == "" {
		return err
	}
	notes, err := notesFormat.Load(plan.Import)
	if err != nil {
		return unlessAbsent(err)
	}
	for _, thread := range slices.Backward(threadsOf(plan)) {
		server.index(thread)
	}
	server.restore(plan.Chat.ID, notes)
	return os.Remove(plan.Import)
}
