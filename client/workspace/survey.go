package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// An obstacle is the reason why a checkout cannot take the chat's work
// without a loss. It is worded for people.
type obstacle string

func (o obstacle) Error() string { return string(o) }

func obstaclef(format string, args ...any) error { return obstacle(fmt.Sprintf(format, args...)) }

func errTouched(p treePath) error { return obstaclef("%s changed during the move", display(string(p))) }

func errInTheWay(p treePath) error {
	return obstaclef("%s is there already and would be overwritten", display(string(p)))
}

// A survey works out, without changing anything, the swap that turns a
// checkout into the arriving state, or the obstacle to it.
type survey struct {
	*repo
	swap
	want      snapshot
	left      snapshot // what the chat left this checkout with, if HEAD is still there
	fresh     bool     // Baton made the checkout for this move
	shared    bool     // another chat works in it
	untrusted bool

	indexStamp     string
	replaced       []change // uncommitted work that the swap replaces
	rewritten      bool     // HEAD's commit is not in the arriving history
	branchObstacle string
	notes          []string
}

// A site is one path under survey.
type site struct {
	head  entry   // in the arriving commit
	want  *change // in the arriving snapshot
	left  *change
	edit  *edit // in the checkout's status
	index indexed
	disk  entry
}

func (s *survey) plan(ctx context.Context, remotes []Remote) error {
	if op := s.unfinished(); op != "" {
		return obstaclef("a git %s is in progress", op)
	}
	if s.bisecting() {
		return obstacle("a git bisect is in progress")
	}
	s.indexStamp = s.stampIndex()
	st, err := s.status(ctx, scanTracked)
	if err != nil {
		return err
	}
	interrupt()
	if len(st.conflicts) > 0 {
		return obstaclef("%s has an unresolved conflict", display(string(st.conflicts[0])))
	}
	if s.shared && (s.portableName(st.Branch) != s.want.Branch || st.Branch == "" && st.Head != s.want.Head) {
		return obstacle("another chat works in it, on a different branch")
	}
	s.From, s.To.Head = st.position, s.want.Head
	if s.left.position != (position{st.Head, s.portableName(st.Branch)}) {
		s.left = snapshot{}
	}
	if err := s.checkDetached(ctx); err != nil {
		return err
	}
	if err := s.chooseBranch(ctx); err != nil {
		return err
	}
	s.planSettings(remotes)

	sites, err := s.sites(ctx, st)
	if err != nil {
		return err
	}
	paths := slices.Sorted(maps.Keys(sites))
	index, err := s.indexEntries(ctx, paths)
	if err != nil {
		return err
	}
	ignored := pathSet(s.want.Ignored)
	leaving := s.leavingByFoldedName(sites, index)
	for _, p := range paths {
		at := sites[p]
		at.index = index[p]
		if at.index.Mode != "" || !leaving[strings.ToLower(string(p))] {
			if at.disk, err = s.tree().look(p); err != nil {
				return err
			}
		}
		if err := errors.Join(ctx.Err(), s.visit(p, at, under(p, ignored))); err != nil {
			return err
		}
	}
	if err := s.checkStillClean(ctx, sites); err != nil {
		return err
	}
	return s.checkRoom()
}

// checkStillClean asks git again about each file to be replaced that it called
// clean, but whose bytes are not the index's. Either git converts that file, or
// somebody saved it after the scan.
func (s *survey) checkStillClean(ctx context.Context, sites map[treePath]*site) error {
	var suspects []treePath
	for _, step := range slices.Concat(s.Files, s.Held) {
		if at := sites[step.Path]; at.edit == nil && at.index.isBlob() && at.disk != at.index.entry {
			suspects = append(suspects, step.Path)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	again, err := s.status(ctx, slices.Concat(scanTracked, narrow(suspects)))
	suspected := pathSet(suspects)
	for _, e := range again.edits {
		if suspected[e.path] {
			return errTouched(e.path)
		}
	}
	return err
}

// sites gathers every path at which the checkout and the arriving state may differ.
func (s *survey) sites(ctx context.Context, st status) (map[treePath]*site, error) {
	sites := map[treePath]*site{}
	at := func(p treePath) *site {
		if sites[p] == nil {
			sites[p] = &site{}
		}
		return sites[p]
	}
	for i, e := range st.edits {
		at(e.path).edit, at(e.path).head = &st.edits[i], e.head
	}
	for i, c := range s.left.Changes {
		at(c.Path).left = &s.left.Changes[i]
	}
	for i, c := range s.want.Changes {
		at(c.Path).want = &s.want.Changes[i]
	}
	diff, err := s.diff(ctx, st.Head, s.want.Head)
	for p, e := range diff {
		if !p.valid() {
			return nil, fmt.Errorf("the commit holds the path %q, which is not allowed", p)
		}
		at(p).head = e
	}
	for p, at := range sites {
		if _, differs := diff[p]; !differs && at.edit == nil && at.want == nil {
			at.head.Mode = modeAsIndexed
		}
	}
	return sites, err
}

// modeAsIndexed marks a site whose committed entry is the one in the index.
const modeAsIndexed = "indexed"

// leavingByFoldedName returns the tracked paths in lower case, if the file
// system ignores case. A rename from Makefile to makefile finds the old file
// under the new name there.
func (s *survey) leavingByFoldedName(sites map[treePath]*site, index map[treePath]indexed) map[string]bool {
	folded := map[string]bool{}
	if s.config["core.ignorecase"] == "true" {
		for p, at := range sites {
			if index[p].Mode != "" && (at.want == nil && at.head == entry{} || at.want != nil && at.want.Work == entry{}) {
				folded[strings.ToLower(string(p))] = true
			}
		}
	}
	return folded
}

// visit plans the steps for one path.
func (s *survey) visit(p treePath, at *site, ignoredOnSource bool) error {
	if at.head.Mode == modeAsIndexed {
		at.head = at.index.entry
	}
	have := change{Path: p, Index: staged{entry: at.index.entry}, Work: s.trustMode(at.disk, at.index.entry)}
	if at.edit != nil {
		have.Index = at.edit.index
	}
	tracked := have.Index != staged{}
	matches := func(c *change) bool { return c != nil && c.Index == have.Index && (!tracked || c.Work == have.Work) }
	switch {
	case at.index.hidden:
		return obstaclef("%s is marked assume-unchanged or skip-worktree", display(string(p)))
	case at.edit != nil && !matches(at.left) && !matches(at.want):
		return obstaclef("%s has uncommitted changes", display(string(p)))
	}

	want := change{Index: staged{entry: at.head}}
	if at.want != nil {
		want = *at.want
	} else if at.head.isBlob() {
		want.Work = at.head
	}
	// Any other file is the person's: git does not know it, and the chat did not leave it.
	replaceable := tracked || at.disk == entry{} || at.left != nil && at.left.Work == have.Work
	// A file that the source only ignores is absent from the snapshot, but not deleted.
	spared := want.Work == entry{} && (!replaceable || ignoredOnSource && want.Index == staged{})
	write, restage := have.Work != want.Work && !spared, have.Index != want.Index

	step := fileStep{Path: p, Old: at.disk, New: want.Work, Raw: at.want != nil, Private: want.Private}
	switch {
	case !write:
	case !replaceable:
		return errInTheWay(p)
	case s.untrusted && isAgentConfig(p):
		s.Held = append(s.Held, step)
	default:
		s.Files = append(s.Files, step)
	}
	// An entry is set again when its file is written, so that git forgets the old size.
	if restage || write && tracked {
		s.Index = append(s.Index, indexStep{p, have.Index, want.Index})
	}
	uncommitted := at.edit != nil || !tracked && at.disk != entry{} && replaceable
	if uncommitted && (write || restage) {
		if !replaceable {
			have.Work = entry{} // it stays, so only its entry needs saving
		}
		s.replaced = append(s.replaced, have)
	}
	return nil
}

// checkRoom makes sure that nothing but the swap's own old files stands where
// a new file or its folders must go.
func (s *survey) checkRoom() error {
	t := s.tree()
	leaving, arriving := map[treePath]bool{}, map[treePath]bool{}
	for _, step := range s.Files {
		leaving[step.Path], arriving[step.Path] = step.Old != entry{}, step.New != entry{}
	}
	checked := map[treePath]bool{".": true}
	for _, step := range s.Files {
		if !arriving[step.Path] {
			continue
		}
		for dir := step.Path.parent(); !checked[dir]; dir = dir.parent() {
			checked[dir] = true
			switch abs := t.abs(dir); {
			case arriving[dir]:
				return fmt.Errorf("the arriving workspace has %q as both a file and a folder", dir)
			case !t.isDir(dir.parent()) || leaving[dir] || !exists(abs):
			case !t.isDir(dir):
				return errInTheWay(dir)
			case exists(filepath.Join(abs, ".git")) || sameFile(abs, s.common):
				return obstaclef("%s is a git repository of its own", display(string(dir)))
			}
		}
		if !t.isDir(step.Path) {
			continue
		}
		err := filepath.WalkDir(t.abs(step.Path), func(path string, d fs.DirEntry, err error) error {
			if rel, _ := within(t.top, path); err == nil && !d.IsDir() && !leaving[treePath(rel)] {
				return errInTheWay(treePath(rel))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
