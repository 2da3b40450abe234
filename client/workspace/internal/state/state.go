// Package state says what a checkout holds at one moment, which earlier moments
// that descends from, and whose version wins where two checkouts differ.
//
// Each capture gives a checkout a [State] with an [ID]. A checkout descends from
// its own earlier states and from all that has arrived in it, which a [Descent]
// sums up. Its [Ledger] keeps the states that a later arrival may share with it.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

// MaxChanges bounds the changed and untracked files of one move.
const MaxChanges = 200_000

// A State is all the work in a checkout, as its difference from HEAD, so that
// its size does not depend on the repository's.
//
// A state accounts for each uncommitted path of the states that it descends from:
// the path is among its changes, or is unknown, or was seen to be as HEAD has it.
// Only the last is a deletion.
type State struct {
	git.Position
	// Line is passed on for as long as the work stays on one branch. It tells
	// that branch from another checkout's own of the same name.
	Line      string        `json:"line,omitempty"`
	Operation git.Operation `json:"operation,omitzero"`
	Changes   []Change      `json:"changes,omitempty"` // in order
	// Unknown are the paths at which this checkout could not be read, sent nothing,
	// or never took what arrived. What it has there replaces nothing.
	Unknown []tree.Path `json:"unknown,omitempty"`
}

// A Change is what the index and the disk hold at a path.
type Change struct {
	Path  tree.Path  `json:"path"`
	Index git.Staged `json:"index,omitzero"`
	// Work is the bytes on disk. Under a filter, it is those that git would store.
	Work    tree.Entry `json:"work,omitzero"`
	Filter  string     `json:"filter,omitempty"`
	Raw     string     `json:"raw,omitempty"`     // the id of the bytes on disk, where Work is what git stores
	Ignored bool       `json:"ignored,omitempty"` // by git, or because there is no repository
}

// Committed is the change that stands for a path which is as a commit has it.
func Committed(p tree.Path, e tree.Entry) Change {
	c := Change{Path: p, Index: git.Staged{Entry: e}}
	if e.IsBlob() {
		c.Work = e
	}
	return c
}

// ByPath indexes the changes.
func (s State) ByPath() map[tree.Path]Change {
	changes := make(map[tree.Path]Change, len(s.Changes))
	for _, c := range s.Changes {
		changes[c.Path] = c
	}
	return changes
}

// Validate checks a state from another machine. One of a plain folder has no position.
func (s State) Validate(f tree.Format) error {
	optional := func(id string) bool { return id == "" || f.ValidIDs(id) }
	inIndex := func(e tree.Entry) bool {
		return !e.Exists() || (e.IsBlob() || e.Mode == tree.ModeGitlink) && f.ValidIDs(e.ID)
	}
	switch {
	case !optional(s.Head) || !optional(s.Rebasing) || s.Rebasing != "" && (s.Head == "" || s.Branch == ""):
		return errors.New("bad commit id")
	case s.Branch != "" && !git.ValidRefName(s.Branch) || len(s.Line) > 64:
		return fmt.Errorf("bad branch name %q", s.Branch)
	case !s.Operation.Valid(f):
		return errors.New("bad merge or rebase")
	case len(s.Changes)+len(s.Unknown) > 2*MaxChanges:
		return errors.New("too many changed files")
	case slices.ContainsFunc(s.Unknown, func(p tree.Path) bool { return !p.Valid() }):
		return errors.New("bad path")
	}
	for i, c := range s.Changes {
		indexOK := !slices.ContainsFunc(append(c.Index.Stages[:], c.Index.Entry), func(e tree.Entry) bool { return !inIndex(e) })
		workOK := !c.Work.Exists() || c.Work.IsBlob() && f.ValidIDs(c.Work.ID)
		if !c.Path.Valid() || !indexOK || !workOK || !optional(c.Raw) || i > 0 && s.Changes[i-1].Path >= c.Path {
			return fmt.Errorf("bad entry for %q", c.Path)
		}
	}
	return nil
}

// An ID names a state. The zero ID names none.
type ID struct {
	Checkout string `json:"checkout"`
	// Time is in microseconds, and later than that of any state that this one descends from.
	Time int64 `json:"time"`
}

// A Descent names the states that something descends from. Since the states of
// one checkout form a line, it holds the time of the newest for each checkout.
type Descent map[string]int64

// maxCheckouts bounds a descent. Forgetting a checkout can only cost a worktree.
const maxCheckouts = 64

// Covers reports whether d descends from a state, or is it.
func (d Descent) Covers(id ID) bool { return id.Time > 0 && d[id.Checkout] >= id.Time }

// Shares returns the time of the newest state that both descend from, or 0.
func (d Descent) Shares(other Descent) (newest int64) {
	for checkout, time := range d {
		newest = max(newest, min(time, other[checkout]))
	}
	return newest
}

// Valid checks a descent from another machine.
func (d Descent) Valid() bool {
	for checkout, time := range d {
		if len(checkout) > 64 || time <= 0 || time > 1<<62 {
			return false
		}
	}
	return len(d) <= maxCheckouts
}

// join returns what descends from both.
func (d Descent) join(other Descent) Descent {
	both := Descent{}
	maps.Copy(both, d)
	for checkout, time := range other {
		both[checkout] = max(both[checkout], time)
	}
	newestFirst := slices.SortedFunc(maps.Keys(both), func(a, b string) int { return cmp.Compare(both[b], both[a]) })
	for _, checkout := range newestFirst[min(len(both), maxCheckouts):] {
		delete(both, checkout)
	}
	return both
}

// A Named is a state with its id.
type Named struct {
	State
	ID ID `json:"id,omitzero"`
}
