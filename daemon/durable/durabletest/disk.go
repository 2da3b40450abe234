// Package durabletest owns the simulated disk under package durable, and [Pin],
// which holds a stored format to its bytes.
//
// Files are real, so any code may read and write them. A [Disk] only remembers
// what has been flushed, and can put its folder back to what a crash would leave.
// It promises no more than POSIX does: flushing a file keeps its bytes and not
// its name, and flushing a folder keeps its names and not their bytes. A rename
// is kept whole or not at all. As on macOS, a flush reaches only the drive's cache
// until a full one follows, and the cache keeps no order but that of its barriers.
package durabletest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"baton/daemon/durable"
)

// A Step is one flush, or one rename, by package durable.
type Step struct {
	Rename bool
	Path   string        // what is flushed, or the new name
	Level  durable.Level // of a flush
}

// An Interceptor decides what becomes of a step. Calling do carries it out.
type Interceptor func(step Step, do func() error) error

// A Disk is one folder and all that is under it.
type Disk struct {
	root      string
	intercept Interceptor

	mu      sync.Mutex
	top     *node
	nodes   map[uint64]*node // by inode
	renames []*rename        // between folders, of which neither is flushed yet
	cache   []cached         // oldest first
}

// A cached is a flush that the drive has not carried out.
type cached struct {
	store   func()
	barrier bool // follows it
}

// A node is what has been flushed of a file or folder.
type node struct {
	pin     *os.File // keeps the inode from being used again
	inode   uint64
	folder  bool
	linked  bool // it has been seen with two names
	data    []byte
	entries map[string]*node
}

type rename struct {
	moved, from, to  *node
	oldName, newName string
}

// Mount simulates the folder root, whose present content counts as flushed.
func Mount(root string, intercept Interceptor) (d *Disk, err error) {
	d = &Disk{root: root, intercept: intercept, nodes: map[uint64]*node{}}
	if d.top, err = d.nodeAt(root); err == nil {
		err = d.walk(d.flush)
	}
	install()
	mounts.Store(d, nil)
	return d, err
}

// Unmount ends the simulation. The files stay.
func (d *Disk) Unmount() {
	mounts.Delete(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.nodes {
		n.pin.Close()
	}
}

func (d *Disk) sync(f *os.File, level durable.Level) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	store, n := func() {}, d.nodes[inode(info)]
	if n == nil {
		n, err = d.nodeAt(f.Name())
	}
	if err == nil {
		store, err = d.handOver(n, f.Name())
	}
	if err = ignoreMissing(err); err != nil { // of a file that has no name, nothing can be kept
		return err
	}
	if d.cache = append(d.cache, cached{store, level == durable.Ordered}); level == durable.Full {
		for _, c := range d.cache {
			c.store()
		}
		d.cache = nil
	}
	return nil
}

func (d *Disk) rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := os.Rename(from, to); err != nil || filepath.Dir(from) == filepath.Dir(to) {
		return err
	}
	r := &rename{oldName: filepath.Base(from), newName: filepath.Base(to)}
	var errs [3]error
	r.moved, errs[0] = d.nodeAt(to)
	r.from, errs[1] = d.nodeAt(filepath.Dir(from))
	r.to, errs[2] = d.nodeAt(filepath.Dir(to))
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	d.renames = append(d.renames, r)
	return nil
}

// flush puts a node on the disk as it is now.
func (d *Disk) flush(n *node, path string) error {
	store, err := d.handOver(n, path)
	store()
	return err
}

// handOver reads a node as it is now. Calling store puts that on the disk.
func (d *Disk) handOver(n *node, path string) (store func(), _ error) {
	if !n.folder {
		data, err := n.read()
		return func() { n.data = data }, err
	}
	renames := slices.Clone(d.renames)
	entries, err := d.list(path)
	return func() {
		d.renames = slices.DeleteFunc(d.renames, func(r *rename) bool {
			if r.from != n && r.to != n || !slices.Contains(renames, r) {
				return false
			}
			delete(r.from.entries, r.oldName)
			r.to.entries[r.newName] = r.moved
			return true
		})
		if err == nil {
			n.entries = entries
		}
	}, err
}

// list returns the files and folders that are in a folder now.
func (d *Disk) list(path string) (map[string]*node, error) {
	found, err := os.ReadDir(path)
	entries := make(map[string]*node, len(found))
	for _, e := range found {
		if !e.IsDir() && !e.Type().IsRegular() {
			continue
		}
		if n, err := d.nodeAt(filepath.Join(path, e.Name())); err == nil {
			entries[e.Name()] = n
		} else if ignoreMissing(err) != nil {
			return nil, err
		}
	}
	return entries, err
}

func (d *Disk) nodeAt(path string) (*node, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	linked := !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
	if n := d.nodes[inode(info)]; n != nil {
		n.linked = n.linked || linked
		return n, nil
	}
	n := &node{folder: info.IsDir(), linked: linked, entries: map[string]*node{}}
	return n, d.bind(n, path)
}

// bind makes n stand for what is at path.
func (d *Disk) bind(n *node, path string) error {
	pin, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // saves the runtime four calls
	if err != nil {
		return err
	}
	info, err := pin.Stat()
	if err != nil {
		return errors.Join(err, pin.Close())
	}
	if n.pin != nil {
		delete(d.nodes, n.inode)
		n.pin.Close()
	}
	n.pin, n.inode = pin, inode(info)
	d.nodes[n.inode] = n
	return nil
}

func (n *node) read() ([]byte, error) {
	info, err := n.pin.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	size, err := n.pin.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:size], err
}

// walk visits all that is on the disk now, in the order of names.
func (d *Disk) walk(visit func(n *node, path string) error) error {
	return filepath.WalkDir(d.root, func(path string, e fs.DirEntry, err error) error {
		if err == nil && (e.IsDir() || e.Type().IsRegular()) {
			var n *node
			if n, err = d.nodeAt(path); err == nil {
				err = visit(n, path)
			}
		}
		return ignoreMissing(err)
	})
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
