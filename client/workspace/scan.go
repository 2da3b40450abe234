package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
	"baton/daemon/protocol"
)

// A scan finds the state of one checkout for a capture, and hands it the content.
type scan struct {
	capture *capture
	at      checkout
	part    *part
	ledger  *state.Ledger
	have    Have

	status   git.Status
	ignored  tree.Set
	included tree.Set // asked for
	carried  tree.Set // part of the work since an earlier move
	found    findings
	forGit   map[string]tree.Path // blobs that the target's repository needs
}

func (s *scan) run(ctx context.Context) (err error) {
	if s.carried, err = s.ledger.Carried(); err != nil {
		return err
	}
	if err := s.look(ctx); err != nil {
		return err
	}
	if err := s.readFiles(ctx); err != nil {
		return err
	}
	if s.at.repo != nil {
		if err := errors.Join(s.readRepository(ctx), s.addLFS(ctx)); err != nil {
			return err
		}
	}
	s.capture.leftBehind = append(s.capture.leftBehind, s.unsent()...)
	return nil
}

// look asks git and the disk which paths there are.
func (s *scan) look(ctx context.Context) error {
	include := func() (err error) {
		s.included, err = s.matching(ctx)
		s.capture.included += len(s.included)
		return err
	}
	r := s.at.repo
	if r == nil {
		children, err := os.ReadDir(s.at.Top)
		for _, child := range children {
			s.status.Ignored = append(s.status.Ignored, tree.Path(child.Name()))
		}
		s.ignored = tree.SetOf(s.status.Ignored)
		return errors.Join(err, include())
	}
	if !r.Format.ValidIDs(s.have.Commits...) || !r.Format.ValidIDs(s.have.Shallow...) {
		s.have.History = History{} // the target has another kind of repository there
	}
	scan := func() (err error) {
		if s.status, err = r.Status(ctx); err == nil {
			s.ignored = tree.SetOf(s.status.Ignored)
			s.found.explore(s.at.Tree, ".", s.ignored)
		}
		return err
	}
	return inParallel(include, scan,
		func() (err error) { s.found.index, err = r.Unusual(ctx); return err },
		func() (err error) { s.found.branches, err = unsentBranches(ctx, r, s.have.Commits); return err },
		func() (err error) { s.found.stashes, err = r.Stashes(ctx); return err },
	)
}

// withheld reports whether the file at p must not travel.
func (s *scan) withheld(at *site) bool {
	private := at.hidden || !at.Index.Tracked() && s.ignored.Covers(at.Path)
	return private && !s.included[at.Path] && (!s.carried[at.Path] || s.capture.from.ToCloud)
}

// readFiles fills in the changes and the unknown paths.
func (s *scan) readFiles(ctx context.Context) (err error) {
	paths := tree.SetOf(s.status.Edited())
	maps.Copy(paths, s.included)
	for _, p := range s.status.Untracked {
		paths[p] = !strings.HasSuffix(string(p), "/")
	}
	maps.DeleteFunc(paths, func(p tree.Path, isFile bool) bool { return !isFile || !p.Valid() })
	if err := s.capture.count(s.at, slices.Collect(maps.Keys(paths))); err != nil {
		return err
	}
	s.addCarried(paths)
	if s.at.repo != nil { // the stored form of filtered files must not grow the person's repository
		if s.at.repo, err = s.at.repo.WithObjects(s.capture.tmp("objects-" + key(s.part.Path))); err != nil {
			return err
		}
	}
	sites, err := s.at.read(ctx, s.status, slices.Sorted(maps.Keys(paths)), func(at *site) (tree.Entry, error) {
		return s.send(ctx, at)
	}, "-w")
	if err != nil {
		return fmt.Errorf("cannot carry a file: %w: fix that, have git ignore the file, or pass --no-workspace", err)
	}
	apart := map[tree.Path]state.Apart{}
	for _, a := range s.ledger.Apart {
		apart[a.Path] = a
	}
	s.forGit = map[string]tree.Path{}
	for _, at := range sites {
		a, isApart := apart[at.Path]
		unseen := at.denied != nil || s.carried[at.Path] && (s.withheld(at) || at.hidden && !at.disk.Exists())
		mayExist := at.hidden || at.denied != nil || unseen && tree.Exists(s.at.Abs(at.Path))
		if unseen && mayExist || isApart && (!a.Held || a.Disk == at.disk) {
			s.part.Unknown = append(s.part.Unknown, at.Path)
		}
		s.addChange(at)
	}
	return nil
}

// addCarried adds the paths of earlier states. A file system that ignores case or
// Unicode form has git report one under another spelling, which is then left at that.
func (s *scan) addCarried(paths tree.Set) {
	spelled := map[string]tree.Path{}
	for p := range paths {
		spelled[p.Fold()] = p
	}
	for p := range s.carried {
		if other := spelled[p.Fold()]; other == "" || !tree.SameFile(s.at.Abs(p), s.at.Abs(other)) {
			paths[p] = true
		}
	}
	for _, a := range s.ledger.Apart {
		paths[a.Path] = true
	}
}

func (s *scan) addChange(at *site) {
	if at.denied != nil {
		s.found.unreadable = append(s.found.unreadable, at.Path)
		at.Work, at.Filter = state.Committed(at.Path, at.Index.Entry).Work, ""
		at.clean = at.Index == git.Staged{Entry: at.head}
		if at.Index.Intent {
			at.Work = tree.Entry{}
		}
	}
	if !at.Work.IsBlob() {
		at.Work = tree.Entry{}
	}
	if at.clean || !at.Work.Exists() && !at.Index.Tracked() && !at.head.Exists() {
		return
	}
	at.Ignored = at.Work.Exists() && !at.Index.Tracked() && s.ignored.Covers(at.Path)
	s.part.Changes = append(s.part.Changes, at.Change)
	needed := at.Index.Blobs()
	if at.Filter != "" {
		needed = append(needed, at.Work.ID)
	}
	for _, id := range needed {
		if id != at.head.ID {
			s.forGit[id] = at.Path
		}
	}
}

// sendsRaw reports whether the bytes on disk travel for a file under a filter, or under none.
// Git LFS gives back exactly what it was given, so its stored form is enough.
func (s *scan) sendsRaw(filter string) bool {
	return filter == "" || filter != git.LFSFilter && slices.Contains(s.have.Filters, filter)
}

// send reads a file, and adds its bytes to the blobs if the target may have them and has not.
func (s *scan) send(ctx context.Context, at *site) (e tree.Entry, err error) {
	const cheap = 256 << 10 // to read again
	if s.withheld(at) {
		return tree.Entry{}, nil
	} else if !s.sendsRaw(at.Filter) || at.clean && !at.hidden {
		return s.at.Look(at.Path)
	}
	stamp, changed := tree.Stamp(s.at.Abs(at.Path))
	if e, ok := s.capture.base.Stamps[stamp]; ok && s.capture.blobs.Has(e.ID) && s.at.IsDir(at.Path.Parent()) {
		return e, nil
	}
	var older string
	if at.Index.IsRegular() && !at.Index.Intent {
		older = at.Index.ID
	}
	readOlder := func(id string) ([]byte, error) { return s.at.repo.ReadBlob(ctx, id, blobs.MaxDelta) }
	for range 10 { // a live agent may be writing the file
		var b tree.Blob
		if b, err = s.at.Open(at.Path); err != nil {
			return e, err
		}
		if blobs.Streams(b.Size, older) {
			e, err = s.capture.large.AddLarge(s.capture.from.Host.catalog().File(s.at.Tree, at.Path, b), older, s.capture.have.inStock)
		} else if e, err = s.capture.blobs.Add(b, s.at.Format, older, readOlder); err == nil && b.Size >= cheap && time.Since(changed) > blobs.Settled {
			s.capture.stamps[stamp] = e
		}
		if !errors.Is(err, tree.ErrShrank) {
			break
		}
	}
	return e, err
}

// readRepository fills in all of the part but its files.
func (s *scan) readRepository(ctx context.Context) (err error) {
	r, p := s.at.repo, s.part
	var position git.Position
	if p.Operation, position, err = r.Operation(ctx, s.status.Position); err != nil {
		return err
	}
	for i, f := range p.Operation.Files {
		b, err := r.GitTree().Open(f.Path)
		if err != nil {
			return err
		}
		e, err := s.capture.blobs.Add(b, r.Format, "", nil)
		if p.Operation.Files[i].ID = e.ID; err != nil {
			return err
		}
	}
	p.Operation.Files = slices.DeleteFunc(p.Operation.Files, func(f git.OperationFile) bool { return f.ID == "" })
	p.Position, p.Upstream = s.at.portable(position), r.Upstream(position.Branch)
	if !s.capture.live {
		p.Line = s.ledger.LineOf(position.Branch)
	}
	p.Ignored = s.status.Ignored[:min(len(s.status.Ignored), maxIgnored)]
	if p.Upstream.Remote != "" && len(s.have.Commits) == 0 {
		// Without this commit, a new clone could not tell what is unpushed.
		p.Upstream.Commit, _ = r.Commit(ctx, position.Branch+"@{upstream}") // an upstream that is gone is no fault
	}
	if len(s.found.repositories) > 0 {
		p.Submodules = r.Config.Submodules()
		worktrees, _ := r.Worktrees(ctx) // at worst, a branch that travels is named as left behind
		s.found.branches = slices.DeleteFunc(s.found.branches, func(branch string) bool {
			return slices.ContainsFunc(worktrees, func(w git.Worktree) bool {
				nested, _ := tree.Within(r.Top, w.Top)
				return w.Branch == branch && slices.Contains(s.found.repositories, nested)
			})
		})
	}
	if p.Commits, err = r.Commits(ctx, p.Operation); err != nil {
		return err
	}
	p.Shallow, err = r.Shallow()
	return err
}

// addLFS adds the Git LFS objects of the checked-out tree that the target lacks, as far as they fit.
func (s *scan) addLFS(ctx context.Context) error {
	store := git.LFSOf(s.at.repo)
	lacking := slices.DeleteFunc(store.List(), s.have.hasLFS)
	if len(lacking) == 0 {
		return nil
	}
	var more []string
	for _, c := range s.part.Changes {
		more = append(more, s.status.Edits[c.Path].Head.ID, c.Work.ID)
	}
	wanted, err := store.Used(ctx, slices.DeleteFunc(more, func(id string) bool { return id == "" }))
	if err != nil {
		return err
	}
	for _, oid := range lacking {
		info, err := os.Stat(store.File(oid))
		if _, isWanted := slices.BinarySearch(wanted, oid); !isWanted || err != nil {
			s.found.olderLFS++
			continue
		} else if s.capture.size+info.Size() > protocol.MaxBundleBytes*3/4 {
			s.found.largeLFS++
			continue
		}
		s.capture.size, s.part.LFS = s.capture.size+info.Size(), append(s.part.LFS, oid)
		if !s.capture.blobs.Has(lfsBlob(oid)) {
			if err := s.capture.blobs.AddFile(lfsBlob(oid), store.File(oid)); err != nil {
				return err
			}
		}
	}
	return nil
}
