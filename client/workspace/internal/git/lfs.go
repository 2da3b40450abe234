package git

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// LFSFilter is the name of Git LFS among the filters.
const LFSFilter = "lfs"

// An LFS is the folder in which Git LFS keeps the content that pointers name.
// Reading and filling it needs no git-lfs.
type LFS struct {
	tree.Tree
	repo *Repo
}

// LFSOf returns a repository's store, which may not exist.
func LFSOf(r *Repo) LFS {
	dir := cmp.Or(r.Config["lfs.storage"], "lfs")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(r.Common, dir)
	}
	return LFS{tree.Tree{Top: filepath.Join(dir, "objects")}, r}
}

func lfsPath(oid string) tree.Path { return tree.Path(oid[:2] + "/" + oid[2:4] + "/" + oid) }

// File returns where an object is kept.
func (l LFS) File(oid string) string { return l.Abs(lfsPath(oid)) }

// List returns the objects in the store, in order.
func (l LFS) List() []string {
	oids, _ := fs.Glob(os.DirFS(l.Top), "*/*/*") // what cannot be listed is sent again
	for i, file := range oids {
		oids[i] = filepath.Base(file)
	}
	return slices.DeleteFunc(oids, func(oid string) bool { return !tree.SHA256.ValidIDs(oid) })
}

// Put adds an object, if content is what oid says.
func (l LFS) Put(oid string, content io.Reader) error {
	if err := os.MkdirAll(l.Top, os.ModePerm); err != nil {
		return err
	}
	sum, tmp := sha256.New(), tree.Path("baton-"+rand.Text())
	defer os.Remove(l.Abs(tmp))
	if err := l.Create(tmp, tree.ModeFile, io.TeeReader(content, sum)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != oid {
		return fmt.Errorf("the Git LFS object %s is damaged", oid)
	}
	if err := durable.SyncPath(l.Abs(tmp)); err != nil {
		return err
	}
	if err := l.Tree.Put(l.Abs(tmp), lfsPath(oid)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return l.SyncParents([]tree.Path{lfsPath(oid)})
}

const maxPointerSize = 1024

var pointer = regexp.MustCompile(`\Aversion https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n`)

// Used returns the objects that the index's files under Git LFS point to,
// and those that the blobs in more do.
func (l LFS) Used(ctx context.Context, more []string) (oids []string, err error) {
	r := l.repo
	index, err := r.With("GIT_LITERAL_PATHSPECS=0").ListIndex(ctx, "--", ":(attr:filter="+LFSFilter+")")
	if err != nil {
		return nil, err
	}
	for _, in := range index {
		more = append(more, in.Blobs()...)
	}
	if more, err = r.Present(ctx, "blob", more); err != nil {
		return nil, err
	}
	err = r.ReadBlobs(ctx, more, func(_ int, content io.Reader) error {
		start, err := io.ReadAll(io.LimitReader(content, maxPointerSize))
		if m := pointer.FindSubmatch(start); m != nil {
			oids = append(oids, string(m[1]))
		}
		return err
	})
	slices.Sort(oids)
	return slices.Compact(oids), err
}
