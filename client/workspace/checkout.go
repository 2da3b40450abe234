package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

// A checkout is a git working tree, or a plain folder whose files travel.
type checkout struct {
	tree.Tree
	repo *git.Repo // nil for a plain folder
}

func plainFolder(dir string) checkout {
	return checkout{Tree: tree.Tree{Top: tree.Resolve(dir), Format: tree.SHA256}}
}

func (h Host) openTop(ctx context.Context, top string) (checkout, error) {
	r, err := git.OpenTop(ctx, top, h.Env)
	if err != nil {
		return checkout{}, err
	}
	return checkout{r.Tree, r}, nil
}

// reopen returns the checkout or the plain folder that a record names.
func (h Host) reopen(ctx context.Context, top string, plain bool) (checkout, error) {
	if !plain {
		return h.openTop(ctx, top)
	} else if !tree.IsDir(top) {
		return checkout{}, git.ErrNoRepository
	}
	return plainFolder(top), nil
}

// ledgerDir is named after the git folder itself, so that a new clone at the same path starts afresh.
func (h Host) ledgerDir(c checkout) string {
	if c.repo == nil {
		return h.records("ledgers", key("plain "+tree.Identity(c.Top)))
	}
	return h.records("ledgers", key(tree.Identity(c.repo.GitDir)))
}

func (h Host) ledger(c checkout) (*state.Ledger, error) { return state.Open(h.ledgerDir(c), c.Top) }

// standInSetting, in a branch's config, names the branch that a chat was on
// when it had to take this one. The chat leaves under that name again.
const standInSetting = "batonstandsinfor"

func (c checkout) portable(at git.Position) git.Position {
	if original := c.repo.Config["branch."+at.Branch+"."+standInSetting]; original != "" {
		at.Branch = original
	}
	return at
}

// A site is what a checkout holds at one path.
type site struct {
	state.Change
	head   tree.Entry
	disk   tree.Entry // the bytes as they are
	clean  bool       // as HEAD has it
	hidden bool       // git does not look at the file
	denied error      // the file cannot be read
}

// uncommitted reports whether the site differs from HEAD.
func (s *site) uncommitted() bool {
	return !s.clean && (s.Work.Exists() || s.Index.Tracked() || s.head.Exists())
}

// read returns a site for each of paths. Look reads a site's file, and may count
// on its index, head and filter. The options are for git hash-object, which
// names the stored form of the files under a filter.
func (c checkout) read(
	ctx context.Context, status git.Status, paths []tree.Path, look func(*site) (tree.Entry, error), options ...string,
) ([]*site, error) {
	sites, err := c.sites(ctx, status, paths)
	if err != nil {
		return nil, err
	}
	var filtered []*site
	for _, s := range sites {
		if s.disk, err = look(s); errors.Is(err, fs.ErrPermission) {
			s.denied = err
			continue
		} else if err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		c.setWork(s)
		if s.Filter != "" {
			filtered = append(filtered, s)
		}
	}
	return sites, c.setStored(ctx, filtered, options)
}

// sites returns what git knows of paths.
func (c checkout) sites(ctx context.Context, status git.Status, paths []tree.Path) (sites []*site, err error) {
	var index map[tree.Path]git.Indexed
	var filters map[tree.Path]string
	if c.repo != nil {
		untracked := tree.SetOf(status.Untracked)
		unreported := slices.DeleteFunc(slices.Clone(paths), func(p tree.Path) bool {
			_, edited := status.Edits[p]
			return edited || untracked[p]
		})
		err = inParallel(
			func() (err error) { index, err = c.repo.Index(ctx, unreported); return err },
			func() (err error) { filters, err = c.repo.FilterOf(ctx, paths); return err },
		)
	}
	for _, p := range paths {
		s := &site{Change: state.Change{Path: p, Filter: filters[p]}}
		if edit, edited := status.Edits[p]; edited {
			s.head, s.Index = edit.Head, edit.Index
		} else if in, tracked := index[p]; tracked {
			s.head, s.Index, s.hidden, s.clean = in.Entry, in.Staged, in.Hidden, true
		}
		sites = append(sites, s)
	}
	return sites, cmp.Or(err, c.findHiddenIntents(ctx, status.Head, sites))
}

// findHiddenIntents corrects the sites that were added with git add -N and then
// hidden. Git status leaves those out, and the index lists them as empty files.
func (c checkout) findHiddenIntents(ctx context.Context, head string, sites []*site) error {
	empty := c.Format.Sum("blob", nil)
	suspects := slices.DeleteFunc(slices.Clone(sites), func(s *site) bool { return !s.hidden || s.Index.ID != empty })
	if len(suspects) == 0 {
		return nil
	}
	committed, err := c.repo.Diff(ctx, "", head, pathsOf(suspects)...)
	for _, s := range suspects {
		s.head = committed[s.Path]
		s.Index.Intent = !s.head.Exists()
	}
	return err
}

func pathsOf(sites []*site) (paths []tree.Path) {
	for _, s := range sites {
		paths = append(paths, s.Path)
	}
	return paths
}

// setWork derives a site's work from what is on disk.
func (c checkout) setWork(s *site) {
	s.Work = s.disk
	if c.repo != nil && s.disk.IsRegular() && strings.EqualFold(c.repo.Config["core.filemode"], "false") {
		s.Work.Mode = tree.ModeFile // the disk's means nothing
		if s.Index.IsRegular() {
			s.Work.Mode = s.Index.Mode
		}
	}
	if s.hidden {
		s.clean = !s.disk.Exists() || s.disk.ID == s.head.ID
	} else if s.head.IsBlob() && !s.disk.IsBlob() {
		s.clean = false
	}
	if s.clean {
		s.Change = state.Committed(s.Path, s.head)
		if s.disk.ID != s.Work.ID {
			s.Raw = s.disk.ID
		}
	} else if !s.disk.IsRegular() {
		s.Filter = ""
	}
}

// setStored replaces the work of sites under a filter by what git would store.
func (c checkout) setStored(ctx context.Context, sites []*site, options []string) error {
	if len(sites) == 0 {
		return nil
	}
	ids, err := c.repo.HashFiles(ctx, pathsOf(sites), options...)
	if err != nil {
		return err
	}
	configured := c.repo.Config.Filters()
	for i, s := range sites {
		if s.Work.ID = ids[i]; slices.Contains(configured, s.Filter) {
			s.Raw = s.disk.ID
		}
	}
	return nil
}

// inParallel runs steps that mostly wait for git.
func inParallel(steps ...func() error) error {
	var g errgroup.Group
	for _, step := range steps {
		g.Go(step)
	}
	return g.Wait()
}
