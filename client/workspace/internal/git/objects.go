package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	pr, pw := io.Pipe()
	var running sync.WaitGroup
	defer running.Wait()
	defer pr.Close()
	running.Go(func() {
		pw.CloseWithError(r.run(ctx, strings.NewReader(Lines("", ids)), pw, "cat-file", "--batch", "--buffer"))
	})
	in := bufio.NewReaderSize(pr, 64<<10)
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

// A PackOrder says what goes into a pack.
type PackOrder struct {
	Tips    []string             // commits, with their history
	Blobs   map[string]tree.Path // a path leads git to an older version, against which it sends a delta
	Known   []string             // commits that the receiver has, with their history
	Shallow []string             // where that history ends
	Solid   bool                 // the pack may be left for a compressor that sees all its files at once
}

// WritePack writes a thin pack to file, [durable.Cached], unless nothing needs packing.
// It returns the paths of the history's new objects.
func (r *Repo) WritePack(ctx context.Context, file string, order PackOrder) (paths tree.Set, err error) {
	var objects, unknown strings.Builder
	for _, tip := range order.Tips {
		if slices.Contains(order.Known, tip) {
			fmt.Fprintln(&objects, "-"+tip)
		} else {
			fmt.Fprintln(&unknown, tip)
		}
	}
	if unknown.Len() > 0 {
		wanted := strings.NewReader(unknown.String() + Lines("^", order.Known))
		if err := r.runCut(ctx, order.Shallow, wanted, &objects, "rev-list", "--objects-edge", "--ignore-missing", "--stdin"); err != nil {
			return nil, err
		}
	} else if len(order.Blobs) == 0 {
		return nil, nil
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
	args := []string{"pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--compression=1"}
	if order.Solid && r.suitsSolid(ctx, objects.String()) {
		args = append(args, "--compression=0", "--no-reuse-object", "--window=0")
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, durable.FileMode)
	if err != nil {
		return nil, err
	}
	err = r.runCut(ctx, order.Shallow, strings.NewReader(objects.String()), f, args...)
	return paths, errors.Join(err, durable.Cached.Sync(f), f.Close())
}

// suitsSolid reports whether listed objects are small enough to store uncompressed, and need no deltas.
func (r *Repo) suitsSolid(ctx context.Context, objects string) bool {
	const most = 128 << 20
	out, err := r.Feed(ctx, objects, "cat-file", "--buffer", "--batch-check=%(objectsize) %(rest)")
	var total, older int64
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		field, path, _ := strings.Cut(line, " ")
		size, _ := strconv.ParseInt(field, 10, 64) // an edge has none
		if total += size; seen[path] {
			older += size
		}
		seen[path] = true
	}
	return err == nil && total <= most && older <= total/8
}

// strict turns on git's checks of objects and their links, except for flaws of
// form that do no harm and that old, well-known histories have.
const strict = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore,badTimezone=ignore,badDate=ignore,zeroPaddedDate=ignore," +
	"badEmail=ignore,missingEmail=ignore,badName=ignore,missingNameBeforeEmail=ignore,missingSpaceBeforeEmail=ignore,missingSpaceBeforeDate=ignore"

// TakePack checks a pack and adds it to the repository. The sender's history ends
// at the commits in shallow.
func (r *Repo) TakePack(ctx context.Context, file string, shallow []string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := r.runCut(ctx, shallow, f, nil, "index-pack", "--stdin", "--fix-thin", strict); err != nil {
		return err
	}
	return errors.Join(r.recordCuts(ctx, shallow), durable.Ordered.SyncPath(filepath.Join(r.Common, "objects", "pack")))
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
