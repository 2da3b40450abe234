package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/history"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A capture writes one layer.
type capture struct {
	from  Departure
	have  Have
	live  bool
	top   checkout
	locks *locks

	layer layer
	base  snapshot // blank while the base is written
	blobs *blobs.Writer
	large *blobs.Writer

	stamps     map[string]tree.Entry
	topTips    []string
	cut        history.Cut
	size       int64 // of the changed and untracked files so far
	changes    int
	included   int
	leftBehind []string
}

// tmp holds the files that a capture needs only while it runs.
func (c *capture) tmp(name string) string { return filepath.Join(c.from.Scratch, "tmp", name) }

func (c *capture) write(ctx context.Context) (leftBehind []string, err error) {
	s := snapshot{Series: rand.Text(), Partial: c.live}
	c.layer, c.stamps = baseLayer, map[string]tree.Entry{}
	if earlier, err := openShipment(c.from.Scratch); err == nil {
		if earlier.close(); c.canBuildOn(earlier) {
			c.layer, c.base, s.Series, s.Large = tailLayer, earlier.layers[0], earlier.last().Series, earlier.last().Large
		}
		if c.have.New { // its clone may have been made with that cut
			c.cut = earlier.last().Cut
		}
	}
	if err := c.clear(); err != nil {
		return nil, err
	}
	defer os.RemoveAll(c.tmp(""))
	if c.blobs, err = blobs.Create(c.layer.blobs(c.from.Scratch), c.base.Blobs); err != nil {
		return nil, err
	}
	defer c.blobs.Close()
	if c.large, err = blobs.Extend(filepath.Join(c.from.Scratch, largeFile), s.Large); err != nil {
		return nil, err
	}
	defer c.large.Close()
	parts, err := c.add(ctx, c.top, "")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.Path, b.Path) })
	s.part, s.Nested, s.Stamps, s.Size, s.Cut = parts[0], parts[1:], c.stamps, c.size, c.cut
	if s.Blobs, err = c.blobs.Finish(); err != nil {
		return nil, err
	}
	if s.Large, err = c.large.Finish(); err != nil {
		return nil, err
	}
	if len(c.from.Include) > 0 && c.included == 0 {
		c.leftBehind = append(c.leftBehind, "whatever --include "+tree.Show(strings.Join(c.from.Include, " "))+" was meant for (no untracked file matches)")
	}
	return c.leftBehind, snapshotFormat.Save(c.layer.snapshot(c.from.Scratch), s)
}

// canBuildOn reports whether an earlier capture is enough for the target as it is
// now, and is not mostly large files that have been replaced since.
func (c *capture) canBuildOn(earlier *shipment) bool {
	const littleWaste = 64 << 20
	last := earlier.last()
	return blobs.Stored(last.Large) <= 2*last.Size+littleWaste && (last.Cut.ID == "" || c.have.New) &&
		!slices.ContainsFunc(blobs.Stocked(last.Large), func(id string) bool { return !c.have.inStock(id) }) &&
		!slices.ContainsFunc(earlier.layers[0].parts(), func(p part) bool { return !c.have.of(p.Path, p.Linked).covers(p.Have) })
}

// clear removes the layers that this one outdates, snapshots first.
func (c *capture) clear() error {
	if err := durable.MkdirAll(c.from.Scratch); err != nil {
		return err
	}
	err := errors.Join(os.RemoveAll(c.layer.snapshot(c.from.Scratch)), os.RemoveAll(c.tmp("")))
	files, _ := os.ReadDir(c.from.Scratch) // the writes that follow report what is wrong
	for _, file := range files {
		if name := file.Name(); IsFile(name) && (c.layer == baseLayer || strings.HasPrefix(name, string(tailLayer))) {
			err = errors.Join(err, os.Remove(filepath.Join(c.from.Scratch, name)))
		}
	}
	return errors.Join(err, os.Mkdir(c.tmp(""), durable.DirMode))
}

// add captures a checkout and then the repositories inside it.
func (c *capture) add(ctx context.Context, at checkout, path tree.Path) (_ []part, err error) {
	var ledger *state.Ledger
	if c.live {
		ledger, err = c.from.Host.ledger(at)
	} else {
		ledger, err = c.locks.take(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	p := part{Path: path}
	if path != "" {
		p.Repository, p.Linked = describeRepository(at.repo), tree.SameFile(at.repo.Common, c.top.repo.Common)
	}
	s := scan{capture: c, at: at, part: &p, ledger: ledger, have: c.have.of(path, p.Linked)}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	if err := s.pack(ctx); err != nil {
		return nil, err
	}
	var nested []part
	for _, inner := range s.found.repositories {
		in, err := c.from.Host.openTop(ctx, at.Abs(inner))
		if err == nil && len(nested) == maxNested {
			err = fmt.Errorf("a move carries at most %d nested repositories", maxNested)
		}
		if err != nil {
			c.leftBehind = append(c.leftBehind, fmt.Sprintf("%s (a nested repository: %s)", tree.Show(path.Join(inner)), tree.Show(err.Error())))
			continue
		}
		more, err := c.add(ctx, in, path.Join(inner))
		if err != nil {
			return nil, err
		}
		nested = append(nested, more...)
	}
	ledger.Nested = snapshot{Nested: nested}.inside(path)
	if err := errors.Join(ctx.Err(), s.record()); err != nil {
		return nil, err
	}
	return append([]part{p}, nested...), nil
}

// record gives the scanned state its id, and then drops what the target may not see.
func (s *scan) record() (err error) {
	if !s.capture.live {
		if shared := s.ledger.Shared(s.have.Descent); shared.Time > 0 && !slices.Contains(s.have.Kept, shared) {
			if s.part.Base, err = s.ledger.Load(shared); err != nil {
				return err
			}
		}
		if s.part.ID, err = s.ledger.Captured(s.capture.from.Chat, s.part.State); err != nil {
			return err
		}
		s.part.Descent = s.ledger.Descent
	}
	for i, c := range s.part.Changes {
		if !s.sendsRaw(c.Filter) {
			s.part.Changes[i].Raw = ""
		}
	}
	if base := s.part.Base; base != nil {
		base.Changes = slices.DeleteFunc(base.Changes, func(c state.Change) bool { return c.Ignored && s.capture.from.ToCloud })
		for i := range base.Changes {
			base.Changes[i].Raw = ""
		}
	}
	return nil
}

// pack writes the commits and the blobs that belong in the target's repository,
// and notes the permissions of all that may become a new file there.
func (s *scan) pack(ctx context.Context) (err error) {
	p, before := s.part, s.capture.base.at(s.part.Path)
	paths := tree.Set{}
	if s.at.repo != nil {
		p.Have = s.have.History
		if err := s.cutHistory(ctx); err != nil {
			return err
		}
		order := git.PackOrder{Tips: p.tips(), Blobs: s.forGit, Known: s.have.Commits, Shallow: s.have.Shallow}
		order.Known, order.Solid = slices.Concat(order.Known, before.tips()), s.capture.layer == baseLayer && s.capture.cut.ID != ""
		for _, c := range before.Changes {
			for _, id := range c.Index.Blobs() {
				delete(order.Blobs, id)
			}
		}
		if p.Linked { // its objects go where the outermost repository's have gone
			order.Known = append(order.Known, s.capture.topTips...)
		} else if p.Path == "" {
			s.capture.topTips = p.tips()
		}
		if paths, err = s.at.repo.WritePack(ctx, s.capture.layer.pack(s.capture.from.Scratch, p.Path), order); err != nil {
			return fmt.Errorf("cannot pack the repository: %w: fix that, or pass --no-workspace", err)
		}
	}
	p.Modes = s.modes(slices.Concat(keysOf(paths), keysOf(before.modes())))
	return nil
}

// modes lists the unusual permissions among paths, the changes and their folders.
func (s *scan) modes(paths []tree.Path) (modes []mode) {
	usual := func(perm fs.FileMode) bool { return perm&^0o020 == 0o644 || perm&^0o020 == 0o755 }
	all := tree.SetOf(append(paths, "."))
	for _, c := range s.part.Changes {
		for p := c.Path; !all[p] || p == c.Path; p = p.Parent() {
			all[p] = true
		}
	}
	paths = slices.Sorted(maps.Keys(all))
	for i, info := range s.at.Lstats(paths) {
		if info.Exists && info.Mode&fs.ModeSymlink == 0 && !usual(info.Mode.Perm()) {
			modes = append(modes, mode{paths[i], info.Mode.Perm()})
		}
	}
	return modes
}

// count refuses files that no move could carry, before any of them is read.
func (c *capture) count(at checkout, paths []tree.Path) error {
	if c.changes += len(paths); c.changes > state.MaxChanges {
		return fmt.Errorf("%d files are changed or untracked, and the limit is %d: commit or ignore some, or pass --no-workspace",
			c.changes, state.MaxChanges)
	}
	var most int64
	var largest tree.Path
	for i, info := range at.Lstats(paths) {
		if !info.Mode.IsDir() {
			if c.size += info.Size; info.Size > most {
				largest, most = paths[i], info.Size
			}
		}
	}
	if c.size <= protocol.MaxBundleBytes {
		return nil
	}
	const gib = 1 << 30
	return fmt.Errorf("changed and untracked files hold %.1f GiB, and a move carries at most %d GiB; the largest is %q, with %.1f GiB: have git ignore it, or pass --no-workspace",
		float64(c.size)/gib, protocol.MaxBundleBytes/gib, largest, float64(most)/gib)
}
