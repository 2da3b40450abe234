package git

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Lookup maps each of names that stands for an object of a kind to its id.
func (r *Repo) Lookup(ctx context.Context, kind string, names []string) (map[string]string, error) {
	ids := map[string]string{}
	if len(names) == 0 {
		return ids, nil
	}
	out, err := r.Feed(ctx, Lines("", names), "cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)")
	for i, line := range strings.Split(out, "\n") {
		if id, ok := strings.CutSuffix(line, " "+kind); ok && i < len(names) {
			ids[names[i]] = id
		}
	}
	return ids, err
}

// Present returns those of ids that the repository has as objects of a kind.
func (r *Repo) Present(ctx context.Context, kind string, ids []string) ([]string, error) {
	found, err := r.Lookup(ctx, kind, ids)
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return found[id] == "" }), err
}

// Complete reports whether the repository has the objects and all that they lead to.
func (r *Repo) Complete(ctx context.Context, ids []string) bool {
	_, err := r.Feed(ctx, Lines("", ids), "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
	return err == nil
}

// ErrNoBlob means that the repository lacks a blob.
var ErrNoBlob = errors.New("git does not have its content")

// ReadBlobs calls read with the content of each of ids, in order.
func (r *Repo) ReadBlobs(ctx context.Context, ids []string, read func(i int, content io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	return r.Pipe(ctx, Lines("", ids), func(out io.Reader) error {
		in := bufio.NewReaderSize(out, 64<<10)
		for i, id := range ids {
			header, err := in.ReadString('\n')
			if err != nil {
				return err
			}
			content := io.LimitedReader{R: in}
			if _, err := fmt.Sscanf(header, id+" blob %d\n", &content.N); err != nil {
				return fmt.Errorf("%s: %w", id, ErrNoBlob)
			}
			if err := read(i, &content); err != nil {
				return err
			}
			if _, err := io.CopyN(io.Discard, in, content.N+1); err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
}

// ReadBlob returns the first limit bytes of a blob.
func (r *Repo) ReadBlob(ctx context.Context, id string, limit int64) (data []byte, err error) {
	err = r.ReadBlobs(ctx, []string{id}, func(_ int, content io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(content, limit))
		return err
	})
	return data, err
}

// WithObjects returns r as it would be if it wrote its new objects to dir.
func (r *Repo) WithObjects(dir string) (*Repo, error) {
	if err := os.MkdirAll(filepath.Join(dir, "info"), durable.DirMode); err != nil {
		return nil, err
	}
	alternates := []byte(filepath.Join(r.Common, "objects") + "\n")
	return r.With("GIT_OBJECT_DIRECTORY=" + dir), os.WriteFile(filepath.Join(dir, "info", "alternates"), alternates, durable.FileMode)
}

// Shallow returns the commits at which a shallow clone's history is cut.
func (r *Repo) Shallow() ([]string, error) {
	data, err := os.ReadFile(filepath.Join(r.Common, "shallow"))
	return strings.Fields(string(data)), tree.IgnoreMissing(err)
}

// cutAt returns r as if its history were cut at the given commits too. It
// writes the list to file.
func (r *Repo) cutAt(commits []string, file string) (*Repo, error) {
	if len(commits) == 0 {
		return r, nil
	}
	own, err := r.Shallow()
	if err != nil {
		return nil, err
	}
	return r.With("GIT_SHALLOW_FILE=" + file), os.WriteFile(file, []byte(Lines("", append(own, commits...))), durable.FileMode)
}

// A PackOrder says what goes into a pack.
type PackOrder struct {
	Tips    []string             // commits, with their history
	Blobs   map[string]tree.Path // a path leads git to an older version, against which it sends a delta
	Known   []string             // commits that the receiver has, with their history
	Shallow []string             // where that history ends
}

// WritePack writes a flushed, thin pack to file. It returns the pack's checksum,
// or "" if nothing needed packing, and the paths of the history's new objects.
func (r *Repo) WritePack(ctx context.Context, file string, order PackOrder) (sum string, paths tree.Set, err error) {
	var known, unknown []string
	for _, tip := range order.Tips {
		if slices.Contains(order.Known, tip) {
			known = append(known, tip)
		} else {
			unknown = append(unknown, tip)
		}
	}
	if len(unknown)+len(order.Blobs) == 0 {
		return "", nil, nil
	}
	defer os.Remove(file + ".shallow")
	if r, err = r.cutAt(order.Shallow, file+".shallow"); err != nil {
		return "", nil, err
	}
	var objects strings.Builder
	objects.WriteString(Lines("-", known))
	if len(unknown) > 0 {
		wanted := strings.NewReader(Lines("", unknown) + Lines("^", order.Known))
		if err := r.Run(ctx, wanted, &objects, "rev-list", "--objects-edge", "--ignore-missing", "--stdin"); err != nil {
			return "", nil, err
		}
	}
	paths = tree.Set{}
	for line := range strings.SplitSeq(objects.String(), "\n") {
		if _, p, _ := strings.Cut(line, " "); p != "" {
			paths[tree.Path(p)] = true
		}
	}
	for id, p := range order.Blobs {
		hint, _, _ := strings.Cut(string(p), "\n")
		fmt.Fprintf(&objects, "%s %.2000s\n", id, hint)
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, durable.FileMode)
	if err != nil {
		return "", nil, err
	}
	err = r.Run(ctx, strings.NewReader(objects.String()), f, "pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--compression=1")
	if err = errors.Join(err, durable.Sync(f), f.Close()); err != nil {
		return "", nil, err
	}
	sum, err = PackSum(file, r.Format)
	return sum, paths, err
}

// PackSum returns the checksum with which a pack ends.
func PackSum(file string, format tree.Format) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := make([]byte, format.Size())
	if _, err := f.Seek(-int64(len(sum)), io.SeekEnd); err != nil {
		return "", err
	}
	_, err = io.ReadFull(f, sum)
	return hex.EncodeToString(sum), err
}

// strict turns on git's checks of objects and their links, except for flaws of
// form that do no harm and that old, well-known histories have.
const strict = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore,badTimezone=ignore,badDate=ignore,zeroPaddedDate=ignore," +
	"badEmail=ignore,missingEmail=ignore,badName=ignore,missingNameBeforeEmail=ignore,missingSpaceBeforeEmail=ignore,missingSpaceBeforeDate=ignore"

// TakePack checks a pack and adds it to the repository. The sender's history ends
// at the commits in shallow. It may write a file at the path tmp.
func (r *Repo) TakePack(ctx context.Context, file string, shallow []string, tmp string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	defer os.Remove(tmp)
	cut, err := r.cutAt(shallow, tmp)
	if err != nil {
		return err
	}
	if err := cut.Run(ctx, f, nil, "index-pack", "--stdin", "--fix-thin", strict); err != nil {
		return err
	}
	return errors.Join(r.recordCuts(ctx, shallow), durable.SyncPath(filepath.Join(r.Common, "objects", "pack")))
}

// recordCuts marks those of a shallow sender's oldest commits whose parents
// are missing here too. History that this repository has is never cut.
func (r *Repo) recordCuts(ctx context.Context, commits []string) error {
	commits, err := r.Present(ctx, "commit", commits)
	if err != nil || len(commits) == 0 {
		return err
	}
	own, err := r.Shallow()
	all := own
	for _, id := range commits {
		if _, err := r.Git(ctx, "rev-list", "--no-walk", id+"^@", "--"); err != nil && !slices.Contains(all, id) {
			all = append(all, id)
		}
	}
	if err := cmp.Or(err, ctx.Err()); err != nil || len(all) == len(own) {
		return err
	}
	return durable.WriteFile(filepath.Join(r.Common, "shallow"), []byte(Lines("", all)))
}

// AsBaton returns r with Baton as the author, for commits that no branch will have.
func (r *Repo) AsBaton() *Repo {
	return r.With("GIT_AUTHOR_NAME=Baton", "GIT_AUTHOR_EMAIL=baton@localhost")
}

// CommitIndex makes a commit of the index, and moves no ref. Its committer is its author.
func (r *Repo) CommitIndex(ctx context.Context, message string, parents ...string) (string, error) {
	id, err := r.Git(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", message, id}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	if author := r.Config.Author(); author.Name != "" && author.Email != "" {
		r = r.With("GIT_COMMITTER_NAME="+author.Name, "GIT_COMMITTER_EMAIL="+author.Email)
	}
	return r.Git(ctx, args...)
}
