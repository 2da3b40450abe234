package durabletest

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
)

// An Image is a folder as a crash leaves it. It is taken at the moment of the
// crash, and restored once the code that crashed has stopped running.
type Image struct {
	disk  *Disk
	path  string
	top   *picture
	spare func(path string) bool
}

type picture struct {
	of      *node
	data    []byte
	entries map[string]*picture
}

// AfterKill returns the folder at path as it is now, flushed or not. The image
// leaves alone whatever spare names, which another process may be writing.
func (d *Disk) AfterKill(path string, spare func(path string) bool) (Image, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := Image{disk: d, path: path, spare: spare}
	n, err := d.nodeAt(path)
	if err == nil {
		image.top, err = image.present(n, path)
	}
	return image, err
}

func (im Image) present(n *node, path string) (p *picture, err error) {
	p = &picture{of: n, entries: map[string]*picture{}}
	if !n.folder {
		p.data, err = n.read()
		return p, err
	}
	entries, err := im.disk.list(path)
	for name, child := range entries {
		if path := filepath.Join(path, name); err == nil && !im.spare(path) {
			p.entries[name], err = im.present(child, path)
		}
	}
	return p, ignoreMissing(err)
}

// AfterPowerCut returns the disk with only what was flushed. With luck, the
// system had also written some of the rest: of the drive's cache, whole folders,
// and the start of files.
func (d *Disk) AfterPowerCut(luck *rand.Rand) (Image, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	if luck != nil && d.drain(luck) {
		err = d.walk(func(n *node, path string) error { return d.writeBack(n, path, luck) })
	}
	d.renames, d.cache = nil, nil
	spareNothing := func(string) bool { return false }
	return Image{disk: d, path: d.root, top: flushed(d.top, map[*node]bool{}), spare: spareNothing}, err
}

// drain stores the cache as far as one of its barriers, and any part of what comes
// before the next. It reports whether it got past them all, as later writes must.
func (d *Disk) drain(luck *rand.Rand) bool {
	barriers := 0
	for _, c := range d.cache {
		if c.barrier {
			barriers++
		}
	}
	passed := min(luck.IntN(2*barriers+1), barriers)
	ahead := passed
	for _, c := range d.cache {
		if ahead > 0 || ahead == 0 && luck.IntN(2) == 0 {
			c.store()
		}
		if c.barrier {
			ahead--
		}
	}
	return passed == barriers
}

func (d *Disk) writeBack(n *node, path string, luck *rand.Rand) error {
	written := luck.IntN(2) == 0
	share := min(2*luck.Float64(), 1) // of what a file has grown by
	if !written {
		return nil
	}
	before := n.data
	err := d.flush(n, path)
	if !n.folder && bytes.HasPrefix(n.data, before) {
		n.data = n.data[:len(before)+int(share*float64(len(n.data)-len(before)))]
	}
	return err
}

func flushed(n *node, seen map[*node]bool) *picture {
	p := &picture{of: n, data: n.data, entries: map[string]*picture{}}
	seen[n] = true
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		if child := n.entries[name]; seen[child] && !child.linked {
			delete(n.entries, name) // half of a rename that went round package durable
		} else {
			p.entries[name] = flushed(child, seen)
		}
	}
	return p
}

// Restore makes the folder match the image. What is in its place keeps its inode.
func (im Image) Restore() error {
	im.disk.mu.Lock()
	defer im.disk.mu.Unlock()
	return im.restore(im.top, im.path)
}

func (im Image) restore(p *picture, path string) error {
	if p.of.linked && im.path != im.disk.root { // its other name may be a living process's
		return nil
	} else if !p.of.folder {
		if now, err := p.of.read(); err != nil || bytes.Equal(now, p.data) {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY, 0) // not truncated first, since it may have a reader
		if err != nil {
			return err
		}
		_, err = f.Write(p.data)
		return errors.Join(err, f.Truncate(int64(len(p.data))), f.Close())
	}
	now, err := im.disk.list(path)
	for name, n := range now {
		want, path := p.entries[name], filepath.Join(path, name)
		if (want == nil || want.of != n) && !im.spare(path) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	for name, want := range p.entries {
		path := filepath.Join(path, name)
		if err == nil && now[name] != want.of {
			err = im.create(want.of, path)
		}
		if err == nil {
			err = im.restore(want, path)
		}
	}
	return err
}

func (im Image) create(n *node, path string) (err error) {
	var twin string
	if n.linked {
		_ = im.disk.walk(func(other *node, path string) error { // any name that it finds will do
			if other == n {
				twin = path
			}
			return nil
		})
	}
	if twin != "" {
		return os.Link(twin, path)
	}
	if n.folder {
		err = os.Mkdir(path, durable.DirMode)
	} else {
		err = os.WriteFile(path, nil, durable.FileMode)
	}
	if err != nil {
		return err
	}
	return im.disk.bind(n, path)
}
