package swap

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// A Source says how a new file comes by its bytes. By default they are those
// that its entry names.
type Source struct {
	Convert bool // git checks the entry out, with its line endings and filter
	// Raw names the bytes that the sender's Filter made of the entry. They are
	// used if the same filter would turn them back here, and never otherwise.
	Raw, Filter string
	Literal     []byte
}

// Content is where new files come from.
type Content struct {
	Blobs *blobs.Reader
	Repo  *git.Repo // nil for a folder that is in no repository
	// Modes are the permissions that files and folders had on the source, if not the usual ones.
	Modes map[tree.Path]fs.FileMode
	// Catalog learns the large files that are made, so that an edit to one can go back by itself.
	Catalog blobs.Catalog
}

// Prepare makes the new index and the new files, [durable.Cached]. It makes the files
// of held too, and returns where they are, but they are no part of the swap.
func (s *Swap) Prepare(ctx context.Context, c Content, held []File) (heldAt []string, err error) {
	r := c.Repo
	if err := errors.Join(s.Tidy(r), os.MkdirAll(s.Scratch, durable.DirMode)); err != nil {
		return nil, err
	}
	aside := s.work()
	aside.slots, aside.files = filepath.Join(s.Scratch, "held-"), held
	sets, flush := []fileSet{s.work(), aside}, []string{s.Scratch, filepath.Dir(s.Scratch)}
	if r != nil {
		if err := os.MkdirAll(s.privateDir(r), durable.DirMode); err != nil {
			return nil, err
		}
		sets = append(sets, s.operation(r))
	}
	if len(s.Index) > 0 {
		if err := r.BuildIndex(ctx, s.nextIndex(r), s.Index); err != nil {
			return nil, err
		}
		flush = append(flush, s.nextIndex(r))
	}
	converted := 0
	for _, set := range sets {
		if err := s.fill(ctx, c, set); err != nil {
			return nil, err
		}
		for i, f := range set.files {
			if f.Source.Convert {
				converted++
			}
			if f.New.Exists() && (!f.Source.Convert || f.Source.Filter != "" || converted <= tree.MaxCommittedSyncs) {
				flush = append(flush, set.slot(i))
			}
		}
	}
	for i := range held {
		heldAt = append(heldAt, aside.slot(i))
	}
	s.Folders = s.planFolders(c.Modes)
	return heldAt, tree.SyncAll(durable.Cached, flush)
}

// fill puts each new file in its slot, and notes what it has become.
func (s *Swap) fill(ctx context.Context, c Content, set fileSet) error {
	if slices.ContainsFunc(set.files, func(f File) bool { return f.Source.Convert }) {
		if err := s.convert(ctx, c, set); err != nil {
			return err
		}
	}
	if err := c.write(ctx, set.files, set.slotFolder(), set.slotName); err != nil {
		return err
	}
	return wait.Each(len(set.files), func(i int) error {
		f := &set.files[i]
		if !f.New.Exists() {
			return nil
		}
		var made tree.Entry
		var err error
		if c.Blobs != nil && c.Blobs.Size(f.New.ID) > blobs.Large {
			made, err = c.Catalog.LookAt(set.slotFolder(), set.slotName(i), f.Path)
		} else {
			made, err = set.slotFolder().Look(set.slotName(i))
		}
		if err != nil {
			return err
		} else if !f.Source.Convert && made.ID != f.New.ID {
			return fmt.Errorf("the content of %q is damaged", f.Path)
		}
		f.New, f.Inode = made, tree.Inode(set.slot(i))
		return setAccess(set.slot(i), *f, set.tree.Abs(f.Path), c.Modes[f.Path])
	})
}

// Open returns the bytes that an id names.
func (c Content) Open(ctx context.Context, id string) (io.Reader, error) {
	fromGit := func(id string) ([]byte, error) {
		if c.Repo == nil || !c.Repo.Format.ValidIDs(id) {
			return nil, git.ErrNoBlob
		}
		return c.Repo.ReadBlob(ctx, id, blobs.MaxDelta)
	}
	return c.Blobs.Open(id, fromGit)
}

// Read returns the first limit bytes that an id names, among the blobs or in git.
func (c Content) Read(ctx context.Context, id string, limit int64) ([]byte, error) {
	if !c.Blobs.Has(id) {
		return c.Repo.ReadBlob(ctx, id, limit)
	}
	content, err := c.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(content, limit))
}

// write makes those of files that git need not convert, each under the name that at gives.
func (c Content) write(ctx context.Context, files []File, to tree.Tree, at func(i int) tree.Path) error {
	to, done := to.Batch()
	defer done()
	var inGit []int
	var ids []string
	for i, f := range files {
		var content io.Reader
		var err error
		switch {
		case !f.New.Exists() || f.Source.Convert:
			continue
		case f.Source.Literal != nil:
			content = bytes.NewReader(f.Source.Literal)
		case c.Repo != nil && !c.Blobs.Has(f.New.ID):
			inGit, ids = append(inGit, i), append(ids, f.New.ID)
			continue
		default:
			content, err = c.Open(ctx, f.New.ID)
		}
		if err == nil {
			err = to.Create(at(i), f.New.Mode, content)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", f.Path, err)
		}
	}
	return c.Repo.ReadBlobs(ctx, ids, func(n int, content io.Reader) error {
		return to.Create(at(inGit[n]), files[inGit[n]].New.Mode, content)
	})
}

// convert has git check out the files that need it, under the attributes that
// the checkout will have after the swap.
func (s *Swap) convert(ctx context.Context, c Content, set fileSet) error {
	index, out := filepath.Join(s.privateDir(c.Repo), "convert"), filepath.Join(s.Scratch, "converted")
	steps := slices.DeleteFunc(slices.Clone(s.Index), func(step git.IndexStep) bool { return step.New.Intent })
	var withRaw []tree.Path
	for _, f := range set.files {
		if f.Source.Convert {
			steps = append(steps, git.IndexStep{Path: f.Path, New: git.Staged{Entry: f.New}})
		}
		if f.Source.Raw != "" && slices.Contains(c.Repo.Config.Filters(), f.Source.Filter) {
			withRaw = append(withRaw, f.Path)
		}
	}
	if err := errors.Join(c.Repo.BuildIndex(ctx, index, steps), os.RemoveAll(out)); err != nil {
		return err
	}
	r, err := s.withNewAttributes(ctx, c)
	if err != nil {
		return err
	}
	r = r.WithIndex(index)
	filters, err := r.FilterOf(ctx, withRaw)
	if err != nil {
		return err
	}
	var paths []tree.Path
	for i, f := range set.files {
		if f.Source.Raw != "" && filters[f.Path] == f.Source.Filter {
			set.files[i].New.ID, set.files[i].Source = f.Source.Raw, Source{}
		} else if f.Source.Convert {
			paths = append(paths, f.Path)
		}
	}
	if err := r.CheckOutTo(ctx, out, paths); err != nil {
		return err
	}
	for i, f := range set.files {
		if f.Source.Convert {
			if err := (tree.Tree{Top: out}).Take(f.Path, set.slot(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// withNewAttributes hides the checkout's .gitattributes files from git if the swap
// changes any. Git then reads the uncommitted ones that arrive, or else the index's.
func (s *Swap) withNewAttributes(ctx context.Context, c Content) (*git.Repo, error) {
	changed := slices.DeleteFunc(slices.Clone(s.Files), func(f File) bool { return !git.IsAttributes(f.Path) })
	if len(changed) == 0 {
		return c.Repo, nil
	}
	r := c.Repo.WithWorkTree(filepath.Join(s.Scratch, "attributes"))
	if err := errors.Join(os.RemoveAll(r.Top), os.Mkdir(r.Top, durable.DirMode)); err != nil {
		return nil, err
	}
	return r, c.write(ctx, changed, r.Tree, func(i int) tree.Path { return changed[i].Path })
}

// setAccess gives a new file the owner and the permissions of the one that it
// replaces, or else those that it had on the source. Nobody may read it who
// could not read both.
func setAccess(file string, f File, replaces string, onSource fs.FileMode) error {
	if !f.New.IsRegular() || onSource == 0 && !f.Old.IsRegular() {
		return nil
	}
	perm := onSource&0o775 | 0o400
	if old, err := os.Lstat(replaces); err == nil && f.Old.IsRegular() {
		perm = narrow(old.Mode().Perm(), onSource)
		if owner, ok := old.Sys().(*syscall.Stat_t); ok && os.Lchown(file, int(owner.Uid), int(owner.Gid)) != nil {
			perm &^= 0o070 &^ (perm & 0o007 << 3) // it is another group now
		}
	}
	if isExec := perm&0o100 != 0; !isExec && f.New.Mode == tree.ModeExec {
		perm |= perm & 0o444 >> 2
	} else if isExec && f.New.Mode == tree.ModeFile {
		perm &^= 0o111
	}
	return os.Chmod(file, perm)
}

// narrow takes all rights from the group and from others, if they may not read under limit.
func narrow(perm, limit fs.FileMode) fs.FileMode {
	for _, class := range []fs.FileMode{0o070, 0o007} {
		if limit != 0 && limit&class&0o444 == 0 {
			perm &^= class
		}
	}
	return perm
}

// planFolders lists the folders above the swap's files that exist, or have unusual permissions on the source.
func (s *Swap) planFolders(onSource map[tree.Path]fs.FileMode) (folders []Folder) {
	t, receives := s.work().tree, map[tree.Path]bool{}
	for _, f := range s.Files {
		for dir := f.Path.Parent(); dir != "."; dir = dir.Parent() {
			receives[dir] = receives[dir] || f.New.Exists()
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(receives)) {
		step := Folder{Path: dir}
		if info, err := os.Lstat(t.Abs(dir)); err == nil && t.IsDir(dir) {
			step.Old = info.Mode().Perm()
		}
		if step.New = step.Old; receives[dir] && onSource[dir] != 0 {
			step.New = narrow(cmp.Or(step.Old, onSource[dir]&0o775|0o700), onSource[dir])
		}
		if step.Old != 0 || step.New != 0 {
			folders = append(folders, step)
		}
	}
	return folders
}
