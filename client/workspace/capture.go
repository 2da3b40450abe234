package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// Capture writes the state of the checkout that holds dir into the folder
// scratch, leaving out what the target has, and returns what stays behind. It
// writes nothing to the repository. For a plain folder it writes no file.
//
// The first call writes the bulk. Later calls leave those files alone and add
// what has changed since, unless the target no longer has what they build on.
// Only files for which [IsFile] holds are to be carried.
func (h Host) Capture(ctx context.Context, dir, scratch string, have Have) (leftBehind []string, err error) {
	return h.capture(ctx, dir, scratch, have, false)
}

// CaptureLive is [Host.Capture] for a pass that another will follow, and must:
// what it writes may not be enough to restore from. In a large repository it
// takes only commits and untracked files, which are the bulk, and spares the
// look at every tracked file that the last capture has to take anyway.
func (h Host) CaptureLive(ctx context.Context, dir, scratch string, have Have) error {
	_, err := h.capture(ctx, dir, scratch, have, true)
	return err
}

// largeIndex is the size of the index of about 10,000 files.
const largeIndex = 1 << 20

func (h Host) capture(ctx context.Context, dir, scratch string, have Have, live bool) (leftBehind []string, err error) {
	r, why, err := h.openSource(ctx, dir)
	if err != nil {
		return nil, err
	}
	if r == nil {
		return []string{fmt.Sprintf("all files in %s (%s)", display(dir), why)}, nil
	}
	if err := r.refuseUnfinished(); err != nil {
		return nil, err
	}
	if !r.format.validIDs(have.Commits...) || !r.format.validIDs(have.Shallow...) {
		return nil, errors.New("the target's list of commits is damaged")
	}
	if scratch, err = filepath.Abs(scratch); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(scratch); err != nil {
		return nil, err
	}
	p, err := newPacker(r, filepath.Join(scratch, "tmp"))
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(p.dir)

	l, first := base, snapshot{}
	s := snapshot{Series: rand.Text(), Have: have}
	if old, err := base.load(scratch); err == nil && have.covers(old.Have) && old.checkPack(base.pack(scratch), r.format) == nil {
		l, first, s = tail, old, snapshot{Series: old.Series}
	}
	if index, err := os.Stat(r.indexFile()); err == nil {
		s.Partial = live && l == base && index.Size() > largeIndex
	}
	var g errgroup.Group
	var branches []string
	if !live {
		g.Go(func() (err error) {
			branches, err = r.unsentBranches(ctx, have)
			return err
		})
	}
	leftBehind, err = p.scan(ctx, &s, first)
	if err = cmp.Or(err, g.Wait()); err != nil {
		return nil, err
	}
	if l == base {
		for _, stale := range []string{base.snapshot(scratch), tail.snapshot(scratch), tail.pack(scratch)} {
			if err := ignoreMissing(os.Remove(stale)); err != nil {
				return nil, err
			}
		}
	} else {
		have = Have{slices.Concat(first.Have.Commits, first.tips()), first.Have.Shallow}
	}
	if s.Pack, err = p.write(ctx, l.pack(scratch), s.tips(), have); err != nil {
		return nil, err
	}
	return append(branches, leftBehind...), snapshotFormat.Save(l.snapshot(scratch), s)
}

// covers reports whether a pack that was made for old is complete for h too.
func (h Have) covers(old Have) bool {
	lacks := func(id string) bool { return !slices.Contains(h.Commits, id) }
	return len(old.Commits) == 0 || !slices.ContainsFunc(old.Commits, lacks) && slices.Equal(h.Shallow, old.Shallow)
}

// tips returns the commits whose history a snapshot needs.
func (s snapshot) tips() []string {
	return slices.DeleteFunc([]string{s.Head, s.Upstream.Commit}, func(id string) bool { return id == "" })
}

// scan fills s with the checkout's state, and queues the blobs that the
// snapshot first, which may be empty, has not sent.
func (p *packer) scan(ctx context.Context, s *snapshot, first snapshot) (leftBehind []string, err error) {
	st, err := p.look(ctx, s, first.Series == "")
	if err != nil {
		return nil, err
	}
	if len(st.conflicts) > 0 {
		return nil, fmt.Errorf("%q has an unresolved conflict: resolve it and git add it, or pass --no-workspace", st.conflicts[0])
	}
	if n := len(st.edits) + len(st.untracked); n > maxChanges {
		return nil, fmt.Errorf("%d files are changed or untracked, and the limit is %d: commit or ignore some, or pass --no-workspace",
			n, maxChanges)
	}
	s.position = position{st.Head, p.portableName(st.Branch)}
	s.Ignored = st.ignored[:min(len(st.ignored), maxIgnored)]
	if s.Shallow, err = p.shallow(); err != nil {
		return nil, err
	}
	s.Upstream = p.upstream(st.Branch)
	if s.Upstream.Remote != "" && len(s.Have.Commits)+len(first.Have.Commits) == 0 {
		// Without this commit, a new clone could not tell what is unpushed.
		s.Upstream.Commit, _ = p.commit(ctx, "@{upstream}") // an upstream that is gone is no fault
	}
	if s.Changes, err = p.changes(ctx, st, first); err != nil {
		return nil, err
	}
	return slices.Concat(st.unsent(), p.unsentInGitDir(), first.Unsent, s.Unsent), nil
}

// look scans the checkout. For a base it also searches the whole index, once,
// for what cannot be carried.
func (p *packer) look(ctx context.Context, s *snapshot, isBase bool) (st status, err error) {
	var g errgroup.Group
	var list listing
	if isBase {
		g.Go(func() (err error) {
			list, err = p.list(ctx)
			s.Unsent = p.unsentInIndex(list)
			return err
		})
	}
	if !s.Partial {
		st, err = p.status(ctx, scanAll)
		return st, errors.Join(err, g.Wait())
	}
	g.Go(func() (err error) {
		st.position, err = p.position(ctx)
		return err
	})
	untracked, err := p.untracked(ctx)
	err = errors.Join(err, g.Wait())
	st.untracked, st.conflicts = untracked, list.conflicts
	return st, err
}

// changes lists each path that differs from HEAD, in order.
func (p *packer) changes(ctx context.Context, st status, first snapshot) ([]change, error) {
	for _, c := range first.Changes {
		p.sent[c.Index.ID], p.sent[c.Work.ID] = true, true
	}
	edits := map[treePath]edit{}
	for _, e := range st.edits {
		edits[e.path] = e
	}
	var loops []treePath
	for _, path := range st.untracked {
		if e := edits[path]; path.valid() {
			e.onDisk = true
			edits[path] = e
		}
	}
	for path, e := range edits {
		if _, err := os.Stat(p.tree().abs(path)); e.onDisk && errors.Is(err, unix.ELOOP) {
			loops = append(loops, path)
		}
	}
	// Git status overlooks the files of a folder that a looping symlink replaced.
	overlooked, err := p.indexEntries(ctx, loops)
	if err != nil {
		return nil, err
	}
	for path, in := range overlooked {
		if _, known := edits[path]; !known && !in.hidden && !p.tree().isDir(path.parent()) {
			edits[path] = edit{head: in.entry, index: staged{entry: in.entry}}
		}
	}
	if err := p.checkSize(edits); err != nil {
		return nil, err
	}
	earlier := first.byPath()
	changes := make([]change, 0, len(edits))
	for _, path := range slices.Sorted(maps.Keys(edits)) {
		e := edits[path]
		c := change{Path: path, Index: e.index}
		if e.index.isBlob() && !e.index.Intent && e.index.ID != e.head.ID {
			p.queue(e.index.ID, path)
		}
		if e.onDisk && p.tree().isDir(path.parent()) {
			if err := errors.Join(ctx.Err(), p.readWork(&c, e.head, earlier[path])); err != nil {
				return nil, fmt.Errorf("cannot carry a file: %w: fix that, have git ignore the file, or pass --no-workspace", err)
			}
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// checkSize refuses files that no move could carry, before any of them is read.
func (p *packer) checkSize(edits map[treePath]edit) error {
	var total, most int64
	var largest treePath
	for path, e := range edits {
		if info, err := os.Lstat(p.tree().abs(path)); err == nil && e.onDisk {
			total += info.Size()
			if info.Size() > most {
				largest, most = path, info.Size()
			}
		}
	}
	if total <= protocol.MaxBundleBytes {
		return nil
	}
	const gib = 1 << 30
	return fmt.Errorf("changed and untracked files hold %.1f GiB, and a move carries at most %d GiB; the largest is %q, with %.1f GiB: have git ignore it, or pass --no-workspace",
		float64(total)/gib, protocol.MaxBundleBytes/gib, largest, float64(most)/gib)
}

// readWork records the file on disk in c, and queues its bytes if they are new.
func (p *packer) readWork(c *change, head entry, earlier change) (err error) {
	// A small file is cheap to read again. A recent one could change again
	// within the same tick of the file system's clock.
	const large, settled = 256 << 10, 2 * time.Second
	path := p.tree().abs(c.Path)
	var st unix.Stat_t
	if unix.Lstat(path, &st) == nil {
		c.Private = st.Mode&0o077 == 0
		if st.Size >= large && time.Since(time.Unix(st.Ctim.Unix())) > settled {
			c.Stamp = stamp(&st)
		}
	}
	if c.Stamp != "" && c.Stamp == earlier.Stamp {
		c.Work = earlier.Work
		return nil
	}
	for range 10 { // a live agent may be writing the file
		c.Work, err = p.format.hashFile(path, io.Discard)
		if err == nil && c.Work.isBlob() && c.Work.ID != head.ID && !p.sent[c.Work.ID] {
			c.Work, err = p.add(c.Path)
		}
		if !errors.Is(err, errShrank) {
			break
		}
	}
	c.Work = p.trustMode(c.Work, c.Index.entry)
	if !c.Work.isBlob() {
		c.Work = entry{}
	}
	return err
}

// trustMode takes a file's mode from the index where the disk's means nothing.
func (r *repo) trustMode(disk, index entry) entry {
	if disk.isRegular() && strings.EqualFold(r.config["core.filemode"], "false") {
		disk.Mode = modeFile
		if index.isRegular() {
			disk.Mode = index.Mode
		}
	}
	return disk
}
