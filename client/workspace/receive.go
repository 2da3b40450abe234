package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// receive takes each part's objects into its store, and pins them against git gc.
func (r *restore) receive(ctx context.Context) error {
	for _, p := range r.shipment.last().parts() {
		store := r.store(p)
		_, packed := r.shipment.pack(len(r.shipment.layers)-1, p)
		if slices.Contains(r.journal.Pinned, store) && git.HasRepository(store) && !packed && len(p.LFS) == 0 {
			continue
		}
		if !slices.Contains(r.journal.Pinned, store) {
			r.journal.Pinned = append(r.journal.Pinned, store)
			if err := r.journal.save(); err != nil {
				return err
			}
		}
		c, err := r.openStore(ctx, p)
		if err != nil {
			return err
		}
		if p.Head != "" && !p.Linked {
			if err := c.repo.Do(ctx, "update-ref", r.journal.incomingRef(), p.Head+"^{commit}"); err != nil {
				return err
			}
		}
	}
	return nil
}

// store returns the checkout whose repository has a part's history: the one at
// the part's place in the planned checkout, or else one that the move builds.
func (r *restore) store(p part) string {
	planned := tree.Tree{Top: r.journal.Plan.Checkout}
	switch {
	case p.Path == "" && planned.Top != "":
		return planned.Top
	case p.Path == "":
		return r.journal.Plan.Fresh
	case planned.Top != "" && planned.IsDir(p.Path) && git.HasRepository(planned.Abs(p.Path)):
		return planned.Abs(p.Path)
	case p.Linked:
		return r.store(part{})
	}
	return r.spareDir(p)
}

// spareDir is where a nested repository is made, before its .git moves into place.
// Git names a worktree after its folder, so the name starts as the move's own does.
func (r *restore) spareDir(p part) string {
	return filepath.Join(r.journal.state, "repositories", filepath.Base(r.journal.Plan.Fresh)+"-"+key(p.Path))
}

// markFile is in each git folder that the move has made and completed, until the chat has landed.
func (j *journal) markFile(gitDir string) string {
	return filepath.Join(gitDir, "baton-"+j.Plan.Tag+".clone")
}

// openStore opens a part's store with the part's objects in it, and builds it if it is the move's to build.
func (r *restore) openStore(ctx context.Context, p part) (checkout, error) {
	store := r.store(p)
	ours := store == r.journal.Plan.Fresh || store == r.spareDir(p)
	if ours && !tree.Exists(r.journal.markFile(filepath.Join(store, ".git"))) && (!r.journal.Kept || !git.HasRepository(store)) {
		return r.build(ctx, p, store)
	}
	c, err := r.journal.host.openTop(ctx, store)
	if err != nil {
		return c, err
	}
	return c, r.takeObjects(ctx, c.repo, p)
}

// build makes a repository for a part. A new clone is checked out at once, unless
// its agent configuration must wait for consent.
func (r *restore) build(ctx context.Context, p part, dir string) (c checkout, err error) {
	from := p.Repository
	if p.Path == "" {
		if from, err = r.journal.Plan.Repository, r.journal.ownFresh(); err != nil {
			return c, err
		}
	}
	if err := git.Init(ctx, dir, from.Format, from.Remotes, from.Author); err != nil {
		return c, err
	}
	if c, err = r.journal.host.openTop(ctx, dir); err != nil {
		return c, err
	}
	if err := r.takeObjects(ctx, c.repo, p); err != nil {
		return c, err
	}
	if p.Path == "" && p.Head != "" && r.journal.Plan.Plain == "" && !r.journal.Plan.Untrusted {
		err = errors.Join(c.repo.MoveHead(ctx, git.Position{}, git.Position{Head: p.Head}), c.repo.CheckOutHead(ctx))
	} else {
		err = c.Sync()
	}
	if err != nil {
		return c, err
	}
	return c, durable.WriteFile(r.journal.markFile(c.repo.GitDir), nil)
}

// ownFresh journals that the plan's fresh folder is this move's to delete.
func (j *journal) ownFresh() error {
	if j.Fresh {
		return nil
	}
	if tree.Exists(j.Plan.Fresh) {
		return fmt.Errorf("%q exists already: move the chat again", j.Plan.Fresh)
	}
	j.Fresh = true
	return errors.Join(j.save(), durable.MkdirAll(j.Plan.Workspaces))
}

// takeObjects gives a repository what it lacks of a part. It goes by what is
// there, not by what was taken before, which git gc may have pruned since.
func (r *restore) takeObjects(ctx context.Context, repo *git.Repo, p part) error {
	for i, s := range r.shipment.layers {
		sent := s.at(p.Path)
		file, packed := r.shipment.pack(i, p)
		if !packed || repo.Complete(ctx, append(sent.tips(), r.blobsInGit(sent)...)) {
			continue
		}
		if err := takePack(ctx, repo, file, sent.Shallow); err != nil {
			return err
		}
	}
	store, content := git.LFSOf(repo), swap.Content{Blobs: &r.shipment.blobs}
	for _, oid := range p.LFS {
		if tree.Exists(store.File(oid)) {
			continue
		}
		object, err := content.Open(ctx, lfsBlob(oid))
		if err == nil {
			err = store.Put(oid, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takePack takes a pack whose history ends at cuts, and never makes a whole repository shallow.
func takePack(ctx context.Context, repo *git.Repo, file string, cuts []string) error {
	remedy := "try again"
	if len(cuts) > 0 {
		if whole, err := repo.Whole(ctx); err != nil {
			return err
		} else if whole {
			cuts, remedy = nil, "the source is a shallow clone, so run git fetch on the target and try again"
		}
	}
	if err := repo.TakePack(ctx, file, cuts); err != nil {
		return fmt.Errorf("the target rejected the repository's objects: %w: %s, or pass --no-workspace", err, remedy)
	}
	return nil
}

// blobsInGit returns the content that a part expects the repository to have.
func (r *restore) blobsInGit(p part) (ids []string) {
	for _, c := range p.Changes {
		ids = append(ids, c.Index.Blobs()...)
		if c.Work.Exists() && (c.Filter != "" || !r.shipment.blobs.Has(c.Work.ID)) {
			ids = append(ids, c.Work.ID)
		}
	}
	return ids
}

// checkObjects makes sure that neither a ref nor the index will name what is missing.
func (r *restore) checkObjects(ctx context.Context, repo *git.Repo, p part) error {
	for kind, ids := range map[string][]string{"commit": p.tips(), "blob": r.blobsInGit(p)} {
		if found, err := repo.Present(ctx, kind, ids); err != nil || len(found) < len(ids) {
			return cmp.Or(err, fmt.Errorf("a %s of the chat's work did not arrive: move the chat again", kind))
		}
	}
	return nil
}
