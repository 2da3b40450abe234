package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
		pinned := slices.Contains(r.Pinned, store) && git.HasRepository(store)
		if pinned && p.Pack == "" && len(p.LFS) == 0 {
			continue
		}
		if !slices.Contains(r.Pinned, store) {
			r.Pinned = append(r.Pinned, store)
			if err := r.save(); err != nil {
				return err
			}
		}
		c, err := r.openStore(ctx, p)
		if err != nil {
			return err
		}
		if err := r.takeObjects(ctx, c.repo, p); err != nil {
			return err
		}
		if p.Head != "" && !p.Linked {
			if _, err := c.repo.Git(ctx, "update-ref", r.incomingRef(), p.Head+"^{commit}"); err != nil {
				return err
			}
		}
	}
	return nil
}

// store returns the checkout whose repository has a part's history: the one at
// the part's place in the planned checkout, or else one that the move builds.
func (r *restore) store(p part) string {
	planned := tree.Tree{Top: r.Plan.Checkout}
	switch {
	case p.Path == "" && planned.Top != "":
		return planned.Top
	case p.Path == "":
		return r.Plan.Fresh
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
	return filepath.Join(r.state, "repositories", filepath.Base(r.Plan.Fresh)+"-"+key(p.Path))
}

// markFile is in each git folder that the move has made and completed, until the chat has landed.
func (j *journal) markFile(gitDir string) string {
	return filepath.Join(gitDir, "baton-"+j.Plan.Tag+".clone")
}

// openStore opens a part's store, and builds it if it is the move's to build.
func (r *restore) openStore(ctx context.Context, p part) (checkout, error) {
	store := r.store(p)
	if p.Linked && store == r.store(part{}) {
		p = r.shipment.last().part
	}
	ours := store == r.Plan.Fresh || store == r.spareDir(p)
	if ours && !tree.Exists(r.markFile(filepath.Join(store, ".git"))) && (!r.Kept || !git.HasRepository(store)) {
		return r.build(ctx, p, store)
	}
	return r.host.openTop(ctx, store)
}

// build makes a repository for a part. A new clone is checked out at once, unless
// its agent configuration must wait for consent.
func (r *restore) build(ctx context.Context, p part, dir string) (c checkout, err error) {
	from := p.Repository
	if p.Path == "" {
		if from, err = r.Plan.Repository, r.claimFresh(); err != nil {
			return c, err
		}
	}
	if err := git.Init(ctx, dir, from.Format, from.Remotes, from.Author); err != nil {
		return c, err
	}
	if c, err = r.host.openTop(ctx, dir); err != nil {
		return c, err
	}
	if err := r.takeObjects(ctx, c.repo, p); err != nil {
		return c, err
	}
	if p.Path == "" && p.Head != "" && r.Plan.Plain == "" && !r.Plan.Untrusted {
		err = errors.Join(c.repo.MoveHead(ctx, git.Position{}, git.Position{Head: p.Head}), c.repo.CheckOutHead(ctx))
	} else {
		err = c.Sync()
	}
	if err != nil {
		return c, err
	}
	return c, durable.WriteFile(r.markFile(c.repo.GitDir), nil)
}

// claimFresh journals that the plan's fresh folder is this move's to delete.
func (j *journal) claimFresh() error {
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
		if sent.Pack == "" || repo.Complete(ctx, append(sent.tips(), r.blobsInGit(sent)...)) {
			continue
		}
		file := layerOrder[i].pack(r.shipment.dir, p.Path)
		err := sent.checkPack(file, repo.Format)
		if err == nil {
			err = errors.Join(durable.MkdirAll(r.state), repo.TakePack(ctx, file, sent.Shallow, filepath.Join(r.state, "shallow")))
		}
		if err != nil {
			return fmt.Errorf("the target rejected the repository's objects: %w: try again, or pass --no-workspace", err)
		}
	}
	store, content := git.LFSOf(repo), swap.Content{Blobs: &r.shipment.blobs}
	for _, oid := range p.LFS {
		if _, err := os.Stat(store.File(oid)); !errors.Is(err, fs.ErrNotExist) {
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
	check := func(kind string, ids []string) func() error {
		return func() error {
			found, err := repo.Present(ctx, kind, ids)
			if err == nil && len(found) < len(ids) {
				return fmt.Errorf("a %s of the chat's work did not arrive: move the chat again", kind)
			}
			return err
		}
	}
	return inParallel(check("commit", p.tips()), check("blob", r.blobsInGit(p)))
}
