package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Staged is what the index holds at a path.
type Staged struct {
	tree.Entry
	Intent bool          `json:"intent,omitempty"` // added with git add -N
	Stages [3]tree.Entry `json:"stages,omitzero"`  // of a conflict: the base, ours and theirs
}

// Unmerged reports whether the path has a conflict.
func (s Staged) Unmerged() bool { return s.Stages != [3]tree.Entry{} }

// Tracked reports whether the index has the path at all.
func (s Staged) Tracked() bool { return s != Staged{} }

// Blobs returns the ids of the content that s names.
func (s Staged) Blobs() (ids []string) {
	for _, e := range append(s.Stages[:], s.Entry) {
		if e.IsBlob() && !s.Intent {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// Indexed is a path as git ls-files shows it, which is without Intent.
type Indexed struct {
	Staged
	Hidden bool // assume-unchanged or skip-worktree: git status does not look at the file
}

// Sparse reports whether the checkout leaves some tracked files off the disk.
func (r *Repo) Sparse() bool { return strings.EqualFold(r.Config["core.sparsecheckout"], "true") }

// NotSparse returns r as if it left no file out.
func (r *Repo) NotSparse() *Repo { return r.With("GIT_CONFIG_PARAMETERS='core.sparseCheckout=false'") }

// IndexFile returns the path of the checkout's index.
func (r *Repo) IndexFile() string { return filepath.Join(r.GitDir, "index") }

// Index returns what the index holds at paths.
func (r *Repo) Index(ctx context.Context, paths []tree.Path) (map[tree.Path]Indexed, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	wanted := tree.SetOf(paths)
	return r.listIndex(ctx, func(p tree.Path, _ string) bool { return wanted[p] }, narrow(paths)...)
}

// ListIndex returns the entries of the index that the arguments of git ls-files select.
func (r *Repo) ListIndex(ctx context.Context, args ...string) (map[tree.Path]Indexed, error) {
	return r.listIndex(ctx, func(tree.Path, string) bool { return true }, args...)
}

// Unusual returns the index's hidden entries, submodules and .gitattributes files.
func (r *Repo) Unusual(ctx context.Context) (map[tree.Path]Indexed, error) {
	return r.listIndex(ctx, func(p tree.Path, info string) bool {
		return isHidden(info[:1]) || strings.HasPrefix(info[2:], tree.ModeGitlink) || IsAttributes(p)
	})
}

// IsAttributes reports whether git reads attributes from the file at p.
func IsAttributes(p tree.Path) bool { return path.Base(string(p)) == ".gitattributes" }

func isHidden(tag string) bool { return tag != "H" && tag != "M" }

func (r *Repo) listIndex(ctx context.Context, keep func(p tree.Path, info string) bool, args ...string) (map[tree.Path]Indexed, error) {
	out, err := r.Git(ctx, append([]string{"ls-files", "-z", "-v", "--stage"}, args...)...)
	if err != nil {
		return nil, err
	}
	entries := map[tree.Path]Indexed{}
	for _, record := range records(out) {
		info, name, _ := strings.Cut(record, "\t")
		p := tree.Path(name)
		if !keep(p, info) {
			continue
		}
		f, in := strings.Fields(info), entries[p] // the tag, the mode, the id and the stage
		if e, stage := (tree.Entry{Mode: f[1], ID: f[2]}), f[3][0]-'0'; stage == 0 {
			in.Entry = e
		} else {
			in.Stages[stage-1] = e
		}
		in.Hidden = isHidden(f[0])
		entries[p] = in
	}
	return entries, nil
}

// An IndexStep replaces what the index holds at one path.
type IndexStep struct {
	Path tree.Path `json:"path"`
	Old  Staged    `json:"old,omitzero"`
	New  Staged    `json:"new,omitzero"`
	// Sparse means that a sparse checkout leaves the file out, before and after.
	Sparse bool `json:"sparse,omitempty"`
}

// BuildIndex writes a copy of the index with the steps applied to file, and does not flush it.
func (r *Repo) BuildIndex(ctx context.Context, file string, steps []IndexStep) error {
	dir := tree.Tree{Top: filepath.Dir(file)}
	if err := errors.Join(os.RemoveAll(file), os.RemoveAll(file+".lock"), os.MkdirAll(dir.Top, durable.DirMode)); err != nil {
		return err
	}
	if info, err := os.Stat(r.IndexFile()); err == nil {
		if err := dir.Copy(r.IndexFile(), tree.Path(filepath.Base(file))); err != nil {
			return err
		}
		// By the index's own time, git knows which entries are too recent to trust.
		if err := os.Chtimes(file, info.ModTime(), info.ModTime()); err != nil {
			return err
		}
	}
	return r.WithIndex(file).UpdateIndex(ctx, steps)
}

// UpdateIndex applies steps to the index in place.
func (r *Repo) UpdateIndex(ctx context.Context, steps []IndexStep) error {
	var removals, additions strings.Builder
	var intents []IndexStep
	var sparse []tree.Path
	for _, step := range steps {
		fmt.Fprintf(&removals, "0 %s\t%s\x00", r.Format.Zero(), step.Path)
		if step.Sparse && step.New.Tracked() {
			sparse = append(sparse, step.Path)
		}
		if step.New.Intent {
			intents = append(intents, step)
			continue
		}
		for stage, e := range append([]tree.Entry{step.New.Entry}, step.New.Stages[:]...) {
			if e.Exists() {
				fmt.Fprintf(&additions, "%s %s %d\t%s\x00", e.Mode, e.ID, stage, step.Path)
			}
		}
	}
	if _, err := r.Feed(ctx, removals.String()+additions.String(), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if len(sparse) > 0 {
		if _, err := r.Feed(ctx, pathList(sparse), "update-index", "--skip-worktree", "-z", "--stdin"); err != nil {
			return err
		}
	}
	return r.addIntents(ctx, intents)
}

// addIntents makes placeholders, since only git add can set that flag, and it wants to see files.
func (r *Repo) addIntents(ctx context.Context, steps []IndexStep) error {
	if len(steps) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp("", "baton-intents")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r = r.WithWorkTree(dir)
	var paths []tree.Path
	for _, step := range steps {
		paths = append(paths, step.Path)
		if err := r.Create(step.Path, step.New.Mode, strings.NewReader("-")); err != nil {
			return err
		}
	}
	_, err = r.Feed(ctx, pathList(paths), "add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
	return err
}

// Add brings the index up to date with the disk at paths, whether or not git ignores them.
func (r *Repo) Add(ctx context.Context, paths []tree.Path) error {
	_, err := r.Feed(ctx, pathList(paths), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	return err
}

// CheckOutTo writes the files that the index has at paths under dir, converted as for git checkout.
func (r *Repo) CheckOutTo(ctx context.Context, dir string, paths []tree.Path) error {
	_, err := r.Feed(ctx, pathList(paths), "checkout-index", "--prefix="+dir+"/", "-z", "--stdin")
	return err
}

// CheckOutHead fills a checkout that has just been made with the files of HEAD.
func (r *Repo) CheckOutHead(ctx context.Context) error {
	if err := r.Do(ctx, "read-tree", "--reset", "-u", "--no-sparse-checkout", "HEAD"); err != nil {
		return err
	}
	return errors.Join(durable.Cached.SyncPath(r.IndexFile()), r.SyncAt(durable.Ordered))
}
