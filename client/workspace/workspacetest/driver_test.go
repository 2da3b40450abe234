package workspacetest

import (
	"path/filepath"
	"slices"
	"strings"

	"baton/client/workspace"
	"baton/client/workspace/internal/crash/crashtest"
)

// This file makes all calls to package workspace, in the order that a link does.

// calls is what one call hands to the next.
type calls struct {
	plan workspace.Plan
	have workspace.Have
}

var crashAt = crashtest.At

func (w *world) host(m *machine) workspace.Host {
	return workspace.Host{
		Home: m.home, Workspaces: filepath.Join(m.home, "ws"), Roots: []string{m.home},
		Landed: func(move, _ string) (bool, error) { return w.decide(move) },
	}
}

func (w *world) departure(t *transfer) workspace.Departure {
	return workspace.Departure{
		Host: w.host(t.from.on), Chat: t.chat.name, Dir: t.from.dir,
		Scratch: w.scratch(t, "staging"), NoWorkspace: t.noWorkspace,
	}
}

func (w *world) arrival(t *transfer) workspace.Arrival {
	return workspace.Arrival{
		Host: w.host(t.to), Plan: t.plan, Staging: w.scratch(t, "staging"), State: w.scratch(t, "state"),
		InUse: func() ([]string, error) {
			_, inUse := w.othersOn(t.to, t.chat)
			return inUse, nil
		},
	}
}

func (w *world) check(t *transfer) error {
	d, err := w.departure(t).Describe(w.ctx)
	if err != nil {
		return err
	}
	req := workspace.Request{Chat: t.chat.name, Move: t.id, Description: d, Cwd: t.cwd}
	req.Known, _ = w.othersOn(t.to, t.chat)
	if f := t.chat.was[t.to]; f != nil {
		req.Previous = f.dir
	}
	t.plan, t.have, err = w.host(t.to).Check(w.ctx, req)
	return err
}

func (w *world) sendLive(t *transfer) error {
	if _, err := w.departure(t).CaptureLive(w.ctx, t.have); err != nil {
		return err
	}
	return w.arrival(t).Receive(w.ctx)
}

func (w *world) sendRest(t *transfer) (leftBehind []string, err error) {
	return w.departure(t).Capture(w.ctx, t.have)
}

func (w *world) restore(t *transfer, land func(dir string, notes []string) error) error {
	return w.arrival(t).Restore(w.ctx, func(r workspace.Result) error { return land(r.Dir, r.Notes) })
}

func (w *world) done(t *transfer) error {
	if err := w.arrival(t).Done(w.ctx); err != nil {
		return err
	}
	return w.departure(t).Done(w.ctx)
}

func (w *world) undo(t *transfer) error { return w.arrival(t).Undo(w.ctx) }

func (w *world) merge(f *folder) (into string, notes []string, err error) {
	merged, err := w.host(f.on).Merge(w.ctx, f.dir, w.foldersInUse(f.on, f))
	return merged.Checkout, merged.Notes, err
}

// isRefusal tells a merge that declines, and says why, from one that fails.
func isRefusal(err error) bool { return err != nil && strings.Contains(err.Error(), untouched) }

func (w *world) sweep(m *machine) (cleared []string, err error) {
	found, err := w.host(m).Sweep(w.ctx, w.foldersInUse(m, nil), false)
	for _, leftover := range found {
		if leftover.Kept == "" {
			cleared = append(cleared, leftover.Kind+" "+leftover.Name)
		}
	}
	return cleared, err
}

// untouched is what Baton says of a checkout that could not take a chat's work.
const untouched = "left as it is"

// omissions leaves out the note that explains a worktree: the path that it names does arrive.
func omissions(notes []string) []string {
	return slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return strings.Contains(note, untouched) })
}
