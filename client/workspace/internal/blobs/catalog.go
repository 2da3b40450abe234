package blobs

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

const (
	// Large is the size above which a file that git has no older version of is in the catalog.
	Large = 1 << 20
	// Settled is how long after a write the next is sure to change a file's stamp.
	Settled = 2 * time.Second

	maxVersions = 8 // for each path
)

// A Catalog remembers the chunks of the large files that have left or reached this
// machine, by their paths in a checkout. It is a cache, so it is never flushed, and its faults are ignored.
type Catalog struct{ Dir string }

// A Version is one content that a path has had.
type Version struct {
	ID     string `json:"id"`
	Stamp  string `json:"stamp,omitempty"` // of a file that had it
	Chunks Chunks `json:"chunks"`
}

// VersionsFormat stores a path's versions, the most useful first.
var VersionsFormat = durable.Format[[]Version]{Name: "baton.workspace.versions", Version: 1}

func (c Catalog) file(p tree.Path) string {
	sum := sha256.Sum256([]byte(p))
	return filepath.Join(c.Dir, hex.EncodeToString(sum[:8]))
}

// Has reports whether a large file has been seen at a path.
func (c Catalog) Has(p tree.Path) bool { return tree.Exists(c.file(p)) }

func (c Catalog) versions(p tree.Path) []Version {
	versions, _ := VersionsFormat.Load(c.file(p))
	return versions
}

// note stores a path's versions. Of those with one id, the first counts.
func (c Catalog) note(p tree.Path, versions ...Version) {
	seen := map[string]bool{}
	versions = slices.DeleteFunc(versions, func(v Version) (again bool) {
		again, seen[v.ID] = seen[v.ID], true
		return again
	})
	data, err := VersionsFormat.Marshal(versions[:min(len(versions), maxVersions)])
	next := c.file(p) + "." + rand.Text()
	if errors.Join(err, os.MkdirAll(c.Dir, durable.DirMode), os.WriteFile(next, data, durable.FileMode)) != nil || os.Rename(next, c.file(p)) != nil {
		os.Remove(next)
	}
}

// Expire forgets the paths that no move has met for that long.
func (c Catalog) Expire(age time.Duration) {
	files, _ := os.ReadDir(c.Dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > age {
			os.Remove(filepath.Join(c.Dir, file.Name()))
		}
	}
}

// A File is an open file, with what the catalog knows of its path.
type File struct {
	tree.Blob
	catalog  Catalog
	path     tree.Path
	format   tree.Format
	stamp    string // "" for a file that may yet change under it
	versions []Version
}

// File takes over b, which was opened at p in t.
func (c Catalog) File(t tree.Tree, p tree.Path, b tree.Blob) File { return c.open(t, p, p, b) }

func (c Catalog) open(t tree.Tree, at, p tree.Path, b tree.Blob) File {
	f := File{Blob: b, catalog: c, path: p, format: t.Format, versions: c.versions(p)}
	if stamp, changed := tree.Stamp(t.Abs(at)); time.Since(changed) > Settled {
		f.stamp = string(t.Format) + " " + stamp
	}
	_ = os.Chtimes(c.file(p), time.Time{}, time.Now())
	return f
}

// known returns the file's entry if it need not be read for that.
func (f File) known() (tree.Entry, bool) {
	i := slices.IndexFunc(f.versions, func(v Version) bool { return v.Stamp == f.stamp })
	if i < 0 || f.stamp == "" {
		return tree.Entry{}, false
	}
	return tree.Entry{Mode: f.Mode, ID: f.versions[i].ID}, true
}

// read reads and closes the file, and notes its version.
func (f File) read(found func(chunk, []byte) error) (tree.Entry, error) {
	cutter := chunker{found: found}
	e, err := f.format.Hash(f.Blob, &cutter)
	if err = cmp.Or(err, cutter.cut(0)); err == nil && e.IsRegular() {
		f.catalog.note(f.path, append([]Version{{e.ID, f.stamp, cutter.chunks}}, f.versions...)...)
	}
	return e, err
}

// Look is [tree.Tree.Look] for a file that may be large, which it reads only if it has changed.
func (c Catalog) Look(t tree.Tree, p tree.Path) (tree.Entry, error) { return c.LookAt(t, p, p) }

// LookAt is [Catalog.Look] for a file that is on its way to p.
func (c Catalog) LookAt(t tree.Tree, at, p tree.Path) (tree.Entry, error) {
	b, err := t.Open(at)
	if err != nil {
		return tree.Entry{}, err
	} else if b.Size <= Large {
		return t.Format.Hash(b, io.Discard)
	}
	f := c.open(t, at, p, b)
	if e, ok := f.known(); ok {
		return e, f.Close()
	}
	return f.read(nil)
}
