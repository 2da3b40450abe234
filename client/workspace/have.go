package workspace

import (
	"context"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

const (
	maxCommits = 128 // in the lists that the machines compare
	maxLFS     = 20_000
	lfsPrefix  = 16 // characters of an object's id
)

// Have tells the source what it need not send. The zero value asks for everything.
type Have struct {
	History
	New     bool          `json:"new,omitempty"`     // the target will make a repository
	Filters []string      `json:"filters,omitempty"` // that the target's git runs
	LFS     []string      `json:"lfs,omitempty"`     // the beginnings of its objects' ids, in order
	Descent state.Descent `json:"descent,omitempty"`
	Kept    []state.ID    `json:"kept,omitempty"`
	Stock   []string      `json:"stock,omitempty"` // see [stockKeys]; the outermost repository's has all

	NewFilters []string  `json:"newFilters,omitempty"` // that it would run in a new repository
	Nested     []Have    `json:"nested,omitempty"`
	Path       tree.Path `json:"path,omitempty"` // of a nested repository
}

// A History is the commits that a repository has.
type History struct {
	Commits []string `json:"commits,omitempty"`
	Shallow []string `json:"shallow,omitempty"` // where it ends
}

// covers reports whether a pack that was made for old is complete for h too.
func (h History) covers(old History) bool {
	lacks := func(id string) bool { return !slices.Contains(h.Commits, id) }
	return len(old.Commits) == 0 || !slices.ContainsFunc(old.Commits, lacks) && slices.Equal(h.Shallow, old.Shallow)
}

// of returns what the target has of the part at a path. Linked is as in a part.
func (h Have) of(path tree.Path, linked bool) Have {
	switch i := slices.IndexFunc(h.Nested, func(nested Have) bool { return nested.Path == path }); {
	case path == "":
		return h
	case i >= 0:
		return h.Nested[i]
	case linked:
		return Have{History: h.History, Filters: h.Filters, LFS: h.LFS}
	}
	return Have{Filters: h.NewFilters}
}

func (h Have) hasLFS(oid string) bool {
	_, found := slices.BinarySearch(h.LFS, oid[:lfsPrefix])
	return found
}

// haveNothing is what a new repository has: the filters of this user's own configuration.
func haveNothing(ctx context.Context) (Have, error) {
	config, err := git.At("/").ReadConfig(ctx)
	return Have{New: true, Filters: config.Filters(), NewFilters: config.Filters()}, err
}

// have describes a checkout that has the given commits of the source's.
func (h Host) have(ctx context.Context, c checkout, shared []string) (have Have, err error) {
	var blank Have
	var nested []tree.Path
	err = inParallel(
		func() (err error) { blank, err = haveNothing(ctx); return err },
		func() (err error) { have, nested, err = h.haveOne(ctx, c, shared); return err },
	)
	have.NewFilters = blank.Filters
	for i := 0; i < min(len(nested), maxNested) && err == nil; i++ {
		path := nested[i]
		if slices.Index(nested, path) < i || !path.Valid() || !c.IsDir(path) {
			continue
		}
		in, unreadable := h.openTop(ctx, c.Abs(path))
		if unreadable != nil {
			continue // a submodule that is not in use
		}
		own, _ := in.repo.History(ctx) // a submodule's HEAD is on no branch
		inner, deeper, failed := h.haveOne(ctx, in, own)
		inner.Path, err = path, failed
		have.Nested = append(have.Nested, inner)
		for _, p := range deeper {
			nested = append(nested, path.Join(p))
		}
	}
	return have, err
}

// haveOne also returns where repositories may be nested. To the shared commits it
// adds the checkout's newest tips, since a source that is far ahead may know them.
func (h Host) haveOne(ctx context.Context, c checkout, shared []string) (have Have, nested []tree.Path, err error) {
	ledger, err := h.ledger(c)
	if err != nil {
		return have, nil, err
	}
	have.Descent, nested = ledger.Descent, ledger.Nested
	for _, kept := range ledger.Kept {
		have.Kept = append(have.Kept, kept.ID)
	}
	if c.repo == nil {
		return have, nil, nil
	}
	tips, err := c.repo.Git(ctx,
		"for-each-ref", "--sort=-committerdate", "--count=32", "--format=%(objectname)", "refs/heads", "refs/remotes")
	if err != nil {
		return have, nil, err
	}
	have.Commits = slices.Compact(slices.Sorted(slices.Values(append(strings.Fields(tips), shared...))))
	have.Filters = c.repo.Config.Filters()
	stored := git.LFSOf(c.repo).List()
	for _, oid := range stored[:min(len(stored), maxLFS)] {
		have.LFS = append(have.LFS, oid[:lfsPrefix])
	}
	if tree.Exists(c.Abs(".gitmodules")) {
		modules, _ := c.repo.ReadConfig(ctx, "--file", ".gitmodules") // a damaged one costs only bytes
		for _, name := range modules.Sections("submodule", "path") {
			nested = append(nested, tree.Path(modules["submodule."+name+".path"]))
		}
	}
	have.Shallow, err = c.repo.Shallow()
	return have, nested, err
}
