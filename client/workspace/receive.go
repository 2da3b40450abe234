package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/daemon/durable"
)

// strict turns on git's checks of objects and their links, except for flaws of
// form that do no harm and that old, well-known histories have.
const strict = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore,badTimezone=ignore,badDate=ignore,zeroPaddedDate=ignore," +
	"badEmail=ignore,missingEmail=ignore,badName=ignore,missingNameBeforeEmail=ignore,missingSpaceBeforeEmail=ignore,missingSpaceBeforeDate=ignore"

// receive takes in the packs that are new. A new clone is checked out at once,
// so that little is left to do while the chat is frozen.
func (j *journal) receive(ctx context.Context, staging string, layers []snapshot) error {
	cloning := j.Plan.Checkout == "" && !j.Ready
	if cloning {
		if err := j.initClone(ctx); err != nil {
			return err
		}
	}
	isNew := func(s snapshot) bool { return s.Pack != "" && !slices.Contains(j.Packs, s.Pack) }
	if !cloning && !slices.ContainsFunc(layers, isNew) {
		return nil
	}
	r, err := openTop(ctx, j.Plan.store())
	if err != nil {
		return err
	}
	for i, s := range layers {
		if isNew(s) {
			if err := r.takePack(ctx, []layer{base, tail}[i].pack(staging), s, j.path+".shallow"); err != nil {
				return fmt.Errorf("the target rejected the repository's objects: %w: try again, or pass --no-workspace", err)
			}
			j.Packs = append(j.Packs, s.Pack)
		}
	}
	head := layers[len(layers)-1].Head
	if cloning && head != "" && j.Plan.Plain == "" && !j.Plan.Untrusted {
		if err := errors.Join(r.moveHead(ctx, position{}, position{Head: head}), r.checkOut(ctx)); err != nil {
			return err
		}
	} else if cloning {
		if err := syncTree(r.top); err != nil {
			return err
		}
	}
	j.Ready = j.Plan.Checkout == ""
	if err := j.save(); err != nil || head == "" {
		return err
	}
	_, err = r.git(ctx, "update-ref", j.incomingRef(), head+"^{commit}") // keeps git gc away
	return err
}

// takePack checks the pack of s and adds it to the repository.
func (r *repo) takePack(ctx context.Context, file string, s snapshot, tmp string) error {
	if err := s.checkPack(file, r.format); err != nil {
		return err
	}
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	cut, err := r.cutAt(s.Shallow, tmp)
	defer os.Remove(tmp)
	if err != nil {
		return err
	}
	if err := cut.run(ctx, f, nil, "index-pack", "--stdin", "--fix-thin", strict); err != nil {
		return err
	}
	return errors.Join(r.recordCuts(ctx, s.Shallow), durable.SyncPath(filepath.Join(r.common, "objects", "pack")))
}

// recordCuts marks those of a shallow source's oldest commits whose parents
// are missing here too. History that this repository has is never cut.
func (r *repo) recordCuts(ctx context.Context, commits []string) error {
	commits, err := r.present(ctx, "commit", commits)
	if err != nil || len(commits) == 0 {
		return err
	}
	own, err := r.shallow()
	if err != nil {
		return err
	}
	all := own
	for _, id := range commits {
		if _, err := r.git(ctx, "rev-list", "--no-walk", id+"^@", "--"); err != nil && !slices.Contains(all, id) {
			all = append(all, id)
		}
	}
	if ctx.Err() != nil || len(all) == len(own) {
		return ctx.Err()
	}
	return durable.WriteFile(filepath.Join(r.common, "shallow"), []byte(lines("", all)))
}

// claimFresh journals that the plan's fresh folder is this move's to delete.
func (j *journal) claimFresh() error {
	if j.Fresh {
		return nil
	}
	if exists(j.Plan.Fresh) {
		return fmt.Errorf("%q exists already: move the chat again", j.Plan.Fresh)
	}
	j.Fresh = true
	return errors.Join(j.save(), durable.MkdirAll(j.Plan.Workspaces))
}

// initClone makes an empty repository with the source's remotes.
func (j *journal) initClone(ctx context.Context) error {
	if err := j.claimFresh(); err != nil {
		return err
	}
	j.Packs = nil
	if err := errors.Join(os.RemoveAll(j.Plan.Fresh), durable.MkdirAll(j.Plan.Fresh)); err != nil {
		return err
	}
	r := &repo{top: j.Plan.Fresh, env: gitEnv()}
	if _, err := r.git(ctx, "init", "--quiet", "--template=", "--object-format="+j.Plan.Repository.Format); err != nil {
		return err
	}
	for _, remote := range cleanRemotes(j.Plan.Repository.Remotes) {
		if _, err := r.git(ctx, "remote", "add", "--", remote.Name, remote.URL); err != nil {
			return err
		}
	}
	return nil
}

// checkOut fills a checkout that Baton has just made with the files of HEAD.
func (r *repo) checkOut(ctx context.Context) error {
	if _, err := r.git(ctx, "read-tree", "--reset", "-u", "--no-sparse-checkout", "HEAD"); err != nil {
		return err
	}
	return errors.Join(syncTree(r.top), durable.SyncPath(r.indexFile()))
}

// trackUpstream gives a new clone the source's idea of where the upstream is.
func (r *repo) trackUpstream(ctx context.Context, up upstream) error {
	branch, ok := strings.CutPrefix(up.Merge, heads)
	if !ok || up.Commit == "" || r.config["remote."+up.Remote+".url"] == "" {
		return nil
	}
	_, err := r.git(ctx, "update-ref", "refs/remotes/"+up.Remote+"/"+branch, up.Commit+"^{commit}")
	return err
}
