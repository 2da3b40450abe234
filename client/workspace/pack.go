package workspace

import (
	"bufio"
	"compress/zlib"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/daemon/durable"
)

// A packer makes a git pack. Edited files become objects in a folder of its
// own, so the person's repository does not grow.
type packer struct {
	*repo
	dir   string
	sent  map[string]bool // blobs in this pack or its base
	blobs strings.Builder // lines for git pack-objects
	zlib  *zlib.Writer
}

func newPacker(r *repo, dir string) (*packer, error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, "info"), durable.DirMode)); err != nil {
		return nil, err
	}
	alternates := []byte(filepath.Join(r.common, "objects") + "\n")
	p := &packer{repo: r, dir: dir, sent: map[string]bool{}}
	return p, os.WriteFile(filepath.Join(dir, "info", "alternates"), alternates, durable.FileMode)
}

// queue puts a blob in the pack. Its path leads git to the older version
// against which it can be sent as a delta.
func (p *packer) queue(id string, path treePath) {
	if !p.sent[id] {
		p.sent[id] = true
		hint, _, _ := strings.Cut(string(path), "\n")
		fmt.Fprintf(&p.blobs, "%s %.2000s\n", id, hint)
	}
}

// add stores a file of the checkout as a loose object, and queues it.
func (p *packer) add(path treePath) (entry, error) {
	f, err := os.Create(filepath.Join(p.dir, "object"))
	if err != nil {
		return entry{}, err
	}
	w := bufio.NewWriter(f)
	if p.zlib == nil {
		p.zlib, _ = zlib.NewWriterLevel(w, zlib.NoCompression) // a valid level; the pack is compressed
	}
	p.zlib.Reset(w)
	e, err := p.format.hashFile(p.tree().abs(path), p.zlib)
	if err = errors.Join(err, p.zlib.Close(), w.Flush(), f.Close()); err != nil || !e.isBlob() {
		return e, err
	}
	folder := filepath.Join(p.dir, e.ID[:2])
	if err := os.MkdirAll(folder, durable.DirMode); err != nil {
		return e, err
	}
	p.queue(e.ID, path)
	return e, os.Rename(f.Name(), filepath.Join(folder, e.ID[2:]))
}

// write packs the queued blobs and the history of tips that the target lacks.
// It returns the pack's checksum, or "" if there was nothing to pack.
func (p *packer) write(ctx context.Context, file string, tips []string, have Have) (string, error) {
	var bases, missing []string
	for _, tip := range tips {
		if slices.Contains(have.Commits, tip) {
			bases = append(bases, tip)
		} else {
			missing = append(missing, tip)
		}
	}
	if len(missing) == 0 && p.blobs.Len() == 0 {
		return "", ignoreMissing(os.Remove(file))
	}
	r, err := p.with("GIT_OBJECT_DIRECTORY="+p.dir).cutAt(have.Shallow, filepath.Join(p.dir, "shallow"))
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(filepath.Join(p.dir, "out"), os.O_WRONLY|os.O_CREATE, durable.FileMode)
	if err != nil {
		return "", err
	}
	pack := func(history io.Reader) error {
		objects := io.MultiReader(strings.NewReader(lines("-", bases)), history, strings.NewReader(p.blobs.String()))
		return r.run(ctx, objects, f, "pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--compression=1")
	}
	if len(missing) == 0 {
		err = pack(strings.NewReader(""))
	} else {
		err = r.pipe(ctx, lines("", missing)+lines("^", have.Commits),
			pack, "rev-list", "--objects-edge", "--ignore-missing", "--stdin")
	}
	if err = errors.Join(err, durable.Sync(f), f.Close()); err != nil {
		return "", fmt.Errorf("cannot pack the repository: %w: fix that, or pass --no-workspace", err)
	}
	if err := os.Rename(f.Name(), file); err != nil { // saving the snapshot flushes the folder
		return "", err
	}
	return packChecksum(file, p.format)
}

func packChecksum(file string, format objectFormat) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := make([]byte, format.hash().Size())
	if _, err := f.Seek(-int64(len(sum)), io.SeekEnd); err != nil {
		return "", err
	}
	_, err = io.ReadFull(f, sum)
	return hex.EncodeToString(sum), err
}

// checkPack makes sure that file is the pack which s was written with.
func (s snapshot) checkPack(file string, format objectFormat) error {
	if s.Pack == "" {
		return nil
	}
	if sum, err := packChecksum(file, format); err != nil || sum != s.Pack {
		return errors.Join(fmt.Errorf("%s is incomplete", filepath.Base(file)), err)
	}
	return nil
}
