package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Shallow returns the commits at which a shallow clone's history is cut.
func (r *Repo) Shallow() ([]string, error) {
	data, err := os.ReadFile(r.shallowFile())
	return strings.Fields(string(data)), tree.IgnoreMissing(err)
}

func (r *Repo) shallowFile() string { return filepath.Join(r.Common, "shallow") }

// shallowMu keeps a move from writing back a cut that has just been mended.
var shallowMu sync.Mutex

// changeCuts rewrites the list of cuts.
func (r *Repo) changeCuts(add, remove []string) error {
	shallowMu.Lock()
	defer shallowMu.Unlock()
	own, err := r.Shallow()
	if err != nil {
		return err
	}
	if all := slices.Concat(Without(own, remove), Without(add, own)); len(all) > 0 {
		return durable.WriteFile(r.shallowFile(), []byte(Lines("", all)))
	}
	return durable.RemoveAll(r.shallowFile())
}

// Without returns those of ids that are not among others.
func Without(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// runCut runs git as if the repository's history were cut at the given commits too.
func (r *Repo) runCut(ctx context.Context, cuts []string, stdin io.Reader, stdout io.Writer, args ...string) error {
	if len(cuts) == 0 {
		return r.run(ctx, stdin, stdout, args...)
	}
	f, err := os.CreateTemp("", "baton-shallow")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	own, readErr := r.Shallow()
	_, err = f.WriteString(Lines("", append(own, cuts...)))
	if err := errors.Join(readErr, err, f.Close()); err != nil {
		return err
	}
	return r.With("GIT_SHALLOW_FILE="+f.Name()).run(ctx, stdin, stdout, args...)
}

// recordCuts marks those of a shallow sender's oldest commits whose parents
// are missing here too. History that this repository has is never cut.
func (r *Repo) recordCuts(ctx context.Context, commits []string) error {
	commits, err := r.Present(ctx, "commit", commits)
	commits = slices.DeleteFunc(commits, func(id string) bool { return r.Do(ctx, "rev-list", "--no-walk", id+"^@", "--") == nil })
	if err := cmp.Or(err, ctx.Err()); err != nil || len(commits) == 0 {
		return err
	}
	return r.changeCuts(commits, nil)
}

// Whole reports whether the repository has a history, and all of it.
func (r *Repo) Whole(ctx context.Context) (bool, error) {
	if cuts, err := r.Shallow(); err != nil || len(cuts) > 0 {
		return false, err
	}
	ref, err := r.Git(ctx, "for-each-ref", "--count=1", "refs/heads", "refs/remotes", "refs/tags")
	return ref != "", err
}

// Lacking returns the parents of the commits at which the history of HEAD is cut.
func (r *Repo) Lacking(ctx context.Context) (parents []string, err error) {
	if cuts, err := r.Shallow(); err != nil || len(cuts) == 0 {
		return nil, err
	}
	out, err := r.Git(ctx, "rev-list", "--ignore-missing", "--max-parents=0", "--format=raw", "HEAD", "--")
	for line := range strings.SplitSeq(out, "\n") {
		if id, ok := strings.CutPrefix(line, "parent "); ok && r.Format.ValidIDs(id) {
			parents = append(parents, id)
		}
	}
	return parents, err
}

// parents maps each commit that rev-list finds from revisions to its parents.
func (r *Repo) parents(ctx context.Context, revisions []string, options ...string) (map[string][]string, error) {
	out, err := r.Feed(ctx, Lines("", revisions), slices.Concat([]string{"rev-list", "--parents", "--stdin"}, options)...)
	parents := map[string][]string{}
	for line := range strings.Lines(out) {
		ids := strings.Fields(line)
		parents[ids[0]] = ids[1:]
	}
	return parents, err
}

// ChooseCuts says where a first copy of the history of tips may end, or nothing if
// all of it is small. The copy has the tips, the newest commits that are unpushed or
// that head lacks, and the parents of all those: amending a cut commit would make it a root.
func (r *Repo) ChooseCuts(ctx context.Context, head string, tips []string) (cuts []string, err error) {
	const smallKiB, newest = 1 << 10, "--max-count=50"
	counts, err := Store(r.Common).Git(ctx, "count-objects", "-v")
	var loose, packed, other int
	_, _ = fmt.Sscanf(counts, "count: %d\nsize: %d\nin-pack: %d\npacks: %d\nsize-pack: %d", &other, &loose, &other, &other, &packed)
	if err != nil || loose+packed < smallKiB {
		return nil, err
	}
	kept := map[string]bool{}
	keep := func(revisions []string, options ...string) error {
		found, err := r.parents(ctx, revisions, options...)
		for id, parents := range found {
			for _, id := range append(parents, id) {
				kept[id] = true
			}
		}
		return err
	}
	err = errors.Join(keep(tips, "--no-walk"), keep(tips, newest, "--not", "--remotes"))
	if others := Without(tips, []string{head}); err == nil && len(others) > 0 {
		err = keep(others, newest, "^"+head)
	}
	if err != nil {
		return nil, err
	}
	all, err := r.parents(ctx, slices.Collect(maps.Keys(kept)), "--no-walk")
	for id, parents := range all {
		if slices.ContainsFunc(parents, func(parent string) bool { return !kept[parent] }) {
			cuts = append(cuts, id)
		}
	}
	slices.Sort(cuts)
	return cuts, err
}

// Store returns a way to work on the objects in a git folder, in the background:
// with one core, and little memory however large the packs are.
func Store(common string) *Repo {
	env := Env("pack.threads", "1", "pack.windowMemory", "16m", "pack.deltaCacheSize", "16m", "core.deltaBaseCacheLimit", "32m",
		"core.packedGitWindowSize", "4m", "core.packedGitLimit", "32m", "core.bigFileThreshold", "16m")
	return &Repo{Tree: tree.Tree{Top: common}, GitDir: common, Common: common, env: append(env, "GIT_DIR="+common)}
}

// PackBelow writes a thin pack of the history below cuts, for a repository that has those.
func (r *Repo) PackBelow(ctx context.Context, cuts []string, to io.Writer) error {
	parents, err := r.parents(ctx, cuts, "--no-walk")
	if err != nil {
		return err
	}
	revisions := Lines("", slices.Concat(slices.Collect(maps.Values(parents))...)) + Lines("^", cuts)
	return r.runCut(ctx, cuts, strings.NewReader(revisions), to,
		"pack-objects", "--revs", "--thin", "--shallow", "--stdout", "--quiet", "--delta-base-offset")
}

// TakeBelow takes what [Repo.PackBelow] wrote for cuts, and mends those. The sender's history ends at shallow.
func (r *Repo) TakeBelow(ctx context.Context, file string, cuts, shallow []string) error {
	if err := r.TakePack(ctx, file, shallow); err != nil {
		return err
	}
	cuts = Without(cuts, shallow)
	for _, id := range cuts { // git has checked all links of the pack's objects, but not these
		if err := r.With("GIT_SHALLOW_FILE="+os.DevNull).Do(ctx, "rev-list", "--no-walk", id+"^@", "--"); err != nil {
			return err
		}
	}
	return r.changeCuts(nil, cuts)
}
