package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
)

// A survey works out, without changing anything, the swap that brings an arriving
// part into a checkout, or the obstacle to it. This file has the rule for paths,
// and place.go that for HEAD, the branch and the operation in progress.
type survey struct {
	at      checkout
	ledger  *state.Ledger
	want    part
	base    *state.Named // nil if the two share no state
	content swap.Content
	remotes []git.Remote // the source's
	nested  tree.Set     // the repositories that arrive inside this one

	tag, private string
	leaving      string // a worktree that is about to give up its branch
	fresh        bool   // Baton made the checkout for this move
	shared       bool   // another chat works in it
	untrusted    bool
	lent         bool // see [state.Ledger.Lent]

	// The rest is what a plan finds.
	here       state.State // without changes, and under the branch's portable name
	rows       []*row
	wiped      []tree.Path
	indexStamp string

	swap   *swap.Swap
	held   []heldFile
	staged []swap.File // replaced content that only the index has
	apart  map[tree.Path]state.Apart
	kept   []tree.Path // where this checkout's version stays in place of the chat's
	notes  []string
}

// A row is one path at which the checkout and the arriving part may differ.
type row struct {
	here           *site
	base, arriving state.Change
	inBase         bool       // the base has it uncommitted
	arrives        bool       // so has the arriving part
	baseHead       tree.Entry // what the commits have
	arrivingHead   tree.Entry

	unknownInBase, unknownOnSource bool // see [state.State.Unknown]
	ignoredOnSource                bool
}

func (s *survey) plan(ctx context.Context) (err error) {
	s.swap, s.apart = swap.New(s.at.Tree, s.at.repo, s.tag, s.private), map[tree.Path]state.Apart{}
	s.rows, s.wiped, s.held, s.staged, s.kept, s.notes = nil, nil, nil, nil, nil, nil // a merge plans twice
	var status git.Status
	if r := s.at.repo; r != nil {
		s.indexStamp, _ = tree.Stamp(r.IndexFile())
		if status, err = r.TrackedStatus(ctx); err != nil {
			return err
		}
		crash.Point()
		if s.here.Operation, s.swap.From, err = r.Operation(ctx, status.Position); err != nil {
			return err
		}
		s.here.Position = s.at.portable(s.swap.From)
	}
	if err := s.readRows(ctx, status); err != nil {
		return err
	}
	wiped := s.dropWiped()
	place, err := s.planPlace(ctx, len(status.Edits) == 0, wiped)
	if err != nil {
		return err
	}
	for _, r := range s.rows {
		if err := s.visit(r, place); err != nil {
			return err
		}
	}
	s.noteKept(s.kept)
	s.noteDroppedRepositories()
	if s.untrusted {
		if err := s.holdBack(ctx); err != nil {
			return err
		}
	}
	return errors.Join(s.checkUntouched(ctx), s.checkRoom())
}

// noteDroppedRepositories names the nested repositories that the chat has moved or removed.
// They stay, as after git pull, since a repository holds more than what travels.
func (s *survey) noteDroppedRepositories() {
	dropped := tree.SetOf(s.ledger.Nested)
	for _, step := range s.swap.Index {
		if step.Old.Mode == tree.ModeGitlink && !step.New.Tracked() {
			dropped[step.Path] = true
		}
	}
	maps.DeleteFunc(dropped, func(p tree.Path, _ bool) bool { return s.nested[p] || !git.HasRepository(s.at.Abs(p)) })
	if len(dropped) > 0 {
		s.notes = append(s.notes, "The chat no longer has these repositories, which stay here and travel on until you delete them: "+
			s.list(slices.Sorted(maps.Keys(dropped)))+".")
	}
}

func (s *survey) noteKept(paths []tree.Path) {
	if len(paths) > 0 {
		s.notes = append(s.notes, "These stay as they are here, and not as the chat had them: "+s.list(paths)+".")
	}
}

func (s *survey) rowAt(p tree.Path) (int, bool) {
	return slices.BinarySearchFunc(s.rows, p, func(r *row, p tree.Path) int { return cmp.Compare(r.here.Path, p) })
}

func (s *survey) list(paths []tree.Path) string { return strings.Join(shown(s.want.Path, paths), ", ") }

// readRows gathers every path at which the checkout and the arriving part may differ.
func (s *survey) readRows(ctx context.Context, status git.Status) (err error) {
	var toArriving, toBase map[tree.Path]tree.Entry
	if r := s.at.repo; r != nil {
		if toArriving, err = r.Diff(ctx, s.here.Head, s.want.Head); err != nil {
			return err
		}
		if s.base != nil && s.base.Head == s.want.Head {
			toBase = toArriving
		} else if s.base != nil {
			if toBase, err = r.Diff(ctx, s.here.Head, s.base.Head); err != nil {
				s.base = nil // git gc has pruned its commit
			}
		}
	}
	var base map[tree.Path]state.Change
	var unknownInBase tree.Set
	if s.base != nil {
		base, unknownInBase = s.base.ByPath(), tree.SetOf(s.base.Unknown)
	}
	arriving, unknown, ignored := s.want.ByPath(), tree.SetOf(s.want.Unknown), tree.SetOf(s.want.Ignored)
	paths := tree.SetOf(slices.Concat(status.Edited(), s.want.Unknown, keysOf(toArriving), keysOf(base), keysOf(arriving)))
	for _, a := range s.ledger.Apart {
		paths[a.Path], s.apart[a.Path] = true, a
	}
	for p := range toArriving {
		if !p.Valid() {
			return fmt.Errorf("the commit holds the path %q, which is not allowed", p)
		}
	}
	sites, err := s.at.read(ctx, status, slices.Sorted(maps.Keys(paths)), func(at *site) (tree.Entry, error) {
		if s.content.Blobs.Size(onDisk(arriving[at.Path])) > blobs.Large {
			return s.content.Catalog.Look(s.at.Tree, at.Path)
		}
		return s.at.Look(at.Path)
	})
	side := func(at *site, diff map[tree.Path]tree.Entry, changes map[tree.Path]state.Change) (c state.Change, head tree.Entry, changed bool) {
		head, differs := diff[at.Path]
		if !differs {
			head = at.head
		}
		if c, changed = changes[at.Path]; !changed {
			c = state.Committed(at.Path, head)
		}
		return c, head, changed
	}
	for _, at := range sites {
		r := &row{here: at, unknownInBase: unknownInBase[at.Path], unknownOnSource: unknown[at.Path], ignoredOnSource: ignored.Covers(at.Path)}
		r.base, r.baseHead, r.inBase = side(at, toBase, base)
		r.arriving, r.arrivingHead, r.arrives = side(at, toArriving, arriving)
		s.rows = append(s.rows, r)
	}
	s.dropAliases()
	return err
}

// dropAliases is for a file system that ignores case or Unicode form. After a
// rename from Makefile to makefile, it shows the old file under the new name too.
func (s *survey) dropAliases() {
	leaving := map[string]tree.Path{}
	for _, r := range s.rows {
		if r.here.disk.Exists() && r.base.Work.Exists() && !r.arriving.Work.Exists() {
			leaving[r.here.Path.Fold()] = r.here.Path
		}
	}
	for _, r := range s.rows {
		if at := r.here; len(leaving) > 0 && r.arriving.Work.Exists() && !at.Index.Tracked() {
			if old := leaving[at.Path.Fold()]; old != "" && tree.SameFile(s.at.Abs(old), s.at.Abs(at.Path)) {
				*at = site{Change: state.Change{Path: at.Path}}
			}
		}
	}
}

// dropWiped takes out of the base what one side has thrown away wholesale, as git
// stash, git reset --hard and git clean do. People do that to a stale copy, and
// it must not destroy the other. The arriving side may, if the work was lent to it.
// It reports whether this checkout's edits to tracked files were wiped.
func (s *survey) dropWiped() (editsWipedHere bool) {
	for _, tracked := range []bool{false, true} {
		rows := slices.DeleteFunc(slices.Clone(s.rows), func(r *row) bool {
			edited := !state.SameWork(r.base, state.Committed(r.base.Path, r.baseHead))
			return !r.inBase || !edited || r.base.Ignored || (r.base.Index.Tracked() || r.baseHead.Exists()) != tracked
		})
		wipedBy := func(side func(*row) state.Change) bool {
			survives := func(r *row) bool { return state.SameWork(side(r), r.base) }
			discarded := func(r *row) bool { return state.SameWork(side(r), state.Committed(r.base.Path, r.baseHead)) }
			return !slices.ContainsFunc(rows, survives) && slices.ContainsFunc(rows, discarded)
		}
		here := wipedBy(func(r *row) state.Change { return r.here.Change })
		there := !s.lent && wipedBy(func(r *row) state.Change { return r.arriving })
		if here || there {
			for _, r := range rows {
				r.base, r.inBase = state.Committed(r.base.Path, r.baseHead), false
				s.wiped = append(s.wiped, r.base.Path)
			}
		}
		editsWipedHere = here
	}
	return editsWipedHere
}

// visit applies the three-way rule to one path, and plans its steps.
func (s *survey) visit(r *row, place placing) error {
	at, p := r.here, r.here.Path
	place.rebase(r)
	if at.denied != nil {
		if state.SameWork(r.base, r.arriving) && state.SameIndex(r.base, r.arriving) {
			return nil
		}
		return swap.Obstaclef("%s cannot be read", tree.Show(p))
	}
	work, index := s.protect(r, place.decide(r, state.DecideWork)), place.decide(r, state.DecideIndex)

	own := !r.inBase && !at.Index.Tracked() && !at.head.Exists() // the other side has never seen a file here
	stays := work == state.Keep || index == state.Keep
	switch {
	case index == state.Take && at.hidden && !at.disk.Exists() && !r.arrives && s.at.repo.Sparse():
		s.swap.Index = append(s.swap.Index, git.IndexStep{Path: p, Old: at.Index, New: r.arriving.Index, Sparse: true})
		return nil
	case at.hidden && (work == state.Take || work == state.Clash || index == state.Take):
		return swap.Obstaclef("%s is marked assume-unchanged or skip-worktree", tree.Show(p))
	case work == state.Clash && own:
		return swap.InTheWay(p)
	case s.untrusted && work == state.Keep && own && at.Work.Exists() && index == state.Take: // tracked, it would travel
		return swap.InTheWay(p)
	case (work == state.Clash || index == state.Clash) && s.base != nil:
		return swap.Obstaclef("%s was changed both here and by the chat", tree.Show(p))
	case work == state.Clash || index == state.Clash, stays && place.needsClean && !at.clean && (at.Index.Tracked() || at.head.Exists()):
		return swap.Obstaclef("%s has uncommitted changes", tree.Show(p))
	}
	if work == state.Keep && (r.arrives || r.unknownOnSource && r.arriving.Work.Exists() || r.inBase && !r.unknownOnSource) {
		s.kept = append(s.kept, p)
	}
	if work == state.Take {
		s.takeFile(r)
	}
	// An entry is set again when its file is written, so that git forgets the old size.
	if index == state.Take {
		s.swap.Index = append(s.swap.Index, git.IndexStep{Path: p, Old: at.Index, New: r.arriving.Index})
		if id := at.Index.ID; at.Index.IsBlob() && !at.Index.Intent && !slices.Contains([]string{at.head.ID, at.Work.ID, r.arrivingHead.ID}, id) {
			s.staged = append(s.staged, swap.File{Path: p, Old: at.Index.Entry})
		}
	} else if work == state.Take && at.Index.Tracked() {
		s.swap.Index = append(s.swap.Index, git.IndexStep{Path: p, Old: at.Index, New: at.Index})
	}
	return nil
}

func (s *survey) takeFile(r *row) {
	at, arriving := r.here, r.arriving
	f := swap.File{
		Path: at.Path, Old: at.disk, New: arriving.Work, Uncommitted: !at.clean && at.disk.IsBlob(),
		Source: swap.Source{Convert: arriving.Work.Exists() && (!r.arrives || arriving.Filter != ""), Filter: arriving.Filter},
	}
	if s.content.Blobs.Has(arriving.Raw) {
		f.Source.Raw = arriving.Raw
	}
	s.swap.Files = append(s.swap.Files, f)
}
