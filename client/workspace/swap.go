package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"baton/daemon/durable"
)

// A swap turns one state of a checkout into another. New files are made in a
// scratch folder, the swap is journalled, and then files only change places:
// the old ones wait in the scratch folder until the move has landed. So a swap
// that was cut anywhere can be reverted.
type swap struct {
	Top      string      `json:"top"`
	Tag      string      `json:"tag"`
	Scratch  string      `json:"scratch"`
	From     position    `json:"from"`
	To       position    `json:"to"`
	Tip      string      `json:"tip,omitempty"` // where To's branch pointed
	Files    []fileStep  `json:"files,omitempty"`
	Held     []fileStep  `json:"held,omitempty"` // made, but not put in place
	Index    []indexStep `json:"index,omitempty"`
	Settings []setting   `json:"settings,omitempty"`
}

// A fileStep creates, replaces or removes one file.
type fileStep struct {
	Path    treePath `json:"path"`
	Old     entry    `json:"old,omitzero"`
	New     entry    `json:"new,omitzero"`
	Raw     bool     `json:"raw,omitempty"` // the source's exact bytes; else git checks the file out
	Private bool     `json:"private,omitempty"`
}

// A setting is a line of git config that the checkout did not have.
type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// scratchDir is on the file system of the working tree, so that renames work.
func (r *repo) scratchDir(tag string) string {
	if sameDevice(r.top, r.gitDir) {
		return r.privateDir(tag)
	}
	return filepath.Join(r.top, ".baton-"+tag)
}

// tidy removes a move's lock and scratch files from the checkout.
func (r *repo) tidy(tag string) error {
	return errors.Join(r.unlockIndex(tag), os.RemoveAll(r.scratchDir(tag)), os.RemoveAll(r.privateDir(tag)))
}

func (s *swap) oldFile(i int) string { return filepath.Join(s.Scratch, "old-"+strconv.Itoa(i)) }

func (s *swap) newFile(step fileStep) string {
	if step.Raw {
		return filepath.Join(s.Scratch, "raw-"+key(string(step.Path))+key(step.New.ID))
	}
	return filepath.Join(s.Scratch, "new", string(step.Path))
}

// prepare makes the new index and the new files, where the person does not see them.
func (s *swap) prepare(ctx context.Context, r *repo) error {
	if err := errors.Join(r.tidy(s.Tag), os.MkdirAll(s.Scratch, durable.DirMode)); err != nil {
		return err
	}
	if err := r.buildIndex(ctx, s.Tag, s.Index); err != nil {
		return err
	}
	var raw []fileStep
	var committed []*fileStep
	var paths strings.Builder
	for _, steps := range [][]fileStep{s.Files, s.Held} {
		for i, step := range steps {
			if step.New != (entry{}) && step.Raw {
				raw = append(raw, step)
			} else if step.New != (entry{}) {
				committed = append(committed, &steps[i])
				paths.WriteString(string(step.Path) + "\x00")
			}
		}
	}
	if err := errors.Join(s.checkStagedBlobs(ctx, r, raw), s.writeRaw(ctx, r, raw)); err != nil {
		return err
	}
	if len(committed) > 0 {
		_, err := r.with("GIT_INDEX_FILE="+r.nextIndex(s.Tag)).feed(ctx, paths.String(),
			"checkout-index", "--prefix="+s.newFile(fileStep{})+"/", "-z", "--stdin")
		if err != nil {
			return err
		}
	}
	flush := []string{s.Scratch, filepath.Dir(s.Scratch)}
	for _, step := range raw {
		flush = append(flush, s.newFile(step))
	}
	for i, step := range committed {
		var err error // git may have converted the line endings
		if step.New, err = r.format.hashFile(s.newFile(*step), io.Discard); err != nil {
			return err
		}
		if i < maxCommittedSyncs {
			flush = append(flush, s.newFile(*step))
		}
	}
	return syncAll(flush)
}

// checkStagedBlobs makes sure that the index will name no missing blob. Those
// that are written as files show it themselves.
func (s *swap) checkStagedBlobs(ctx context.Context, r *repo, raw []fileStep) error {
	written := map[string]bool{}
	for _, step := range raw {
		written[step.New.ID] = true
	}
	var ids []string
	for _, step := range s.Index {
		if step.New.isBlob() && !step.New.Intent && step.New != step.Old && !written[step.New.ID] {
			ids = append(ids, step.New.ID)
		}
	}
	found, err := r.present(ctx, "blob", ids)
	if err == nil && len(found) < len(ids) {
		return errors.New("the content of a staged file did not arrive")
	}
	return err
}

// writeRaw copies blobs to the scratch folder byte for byte.
func (s *swap) writeRaw(ctx context.Context, r *repo, steps []fileStep) error {
	if len(steps) == 0 {
		return nil
	}
	var ids []string
	for _, step := range steps {
		ids = append(ids, step.New.ID)
	}
	return r.pipe(ctx, lines("", ids), func(out io.Reader) error {
		in := bufio.NewReaderSize(out, 64<<10)
		for _, step := range steps {
			header, err := in.ReadString('\n')
			if err != nil {
				return err
			}
			var size int64
			if _, err := fmt.Sscanf(header, step.New.ID+" blob %d\n", &size); err != nil {
				return fmt.Errorf("the content of %q did not arrive", step.Path)
			}
			if err := create(s.newFile(step), step.New.Mode, step.Private, io.LimitReader(in, size)); err != nil {
				return err
			}
			if _, err := in.Discard(1); err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
}

// apply carries out a prepared swap, and releases the index's lock, which the
// caller took. It returns an obstacle if the checkout changed after the survey.
func (s *swap) apply(ctx context.Context, r *repo, indexStamp string) error {
	if r.stampIndex() != indexStamp {
		return obstacle("another git process changed it during the move")
	}
	t := r.tree()
	for i, step := range s.Files {
		if step.Old == (entry{}) {
			continue
		}
		if now, err := t.look(step.Path); err != nil || now != step.Old {
			return errors.Join(errTouched(step.Path), err)
		}
		if err := os.Rename(t.abs(step.Path), s.oldFile(i)); err != nil {
			return err
		}
		interrupt()
	}
	for _, step := range s.Files {
		if step.New == (entry{}) {
			continue
		}
		if err := t.place(s.newFile(step), step.Path); errors.Is(err, fs.ErrExist) {
			return errInTheWay(step.Path)
		} else if err != nil {
			return err
		}
		interrupt()
	}
	if err := errors.Join(s.settleFolders(t, s.Index), r.installIndex(s.Tag, s.Index)); err != nil {
		return err
	}
	interrupt()
	if err := r.moveBranch(ctx, s.To.Branch, s.Tip, s.To.Head); err != nil {
		return err
	}
	interrupt()
	if err := r.moveHead(ctx, s.From, s.To); err != nil {
		return err
	}
	for _, set := range s.Settings {
		interrupt()
		if _, err := r.git(ctx, "config", "--local", set.Name, set.Value); err != nil {
			return err
		}
	}
	if err := s.flushRefs(r); err != nil {
		return err
	}
	return r.unlockIndex(s.Tag)
}

// flushRefs flushes the refs that the swap wrote. Git flushes no folder, and
// before version 2.36 no ref either.
func (s *swap) flushRefs(r *repo) error {
	paths := []string{filepath.Join(r.gitDir, "HEAD")}
	for _, ref := range []string{heads + s.To.Branch, savedRef(s.Tag)} {
		for ; ref != "." && exists(filepath.Join(r.common, ref)); ref = filepath.Dir(ref) {
			paths = append(paths, filepath.Join(r.common, ref))
		}
	}
	return syncAll(paths)
}

// settleFolders removes the folders that the swap emptied, gives submodules
// theirs, and flushes the lot.
func (s *swap) settleFolders(t tree, index []indexStep) error {
	var paths []treePath
	for _, step := range s.Files {
		paths = append(paths, step.Path)
		if !exists(t.abs(step.Path)) {
			t.prune(step.Path.parent())
		}
	}
	for _, step := range index {
		if step.New.Mode == modeGitlink {
			_ = t.mkdirs(step.Path) // a file may stand there, as on the source
		} else if step.Old.Mode == modeGitlink {
			t.prune(step.Path)
		}
	}
	return t.syncParents(paths)
}

// interrupt marks the points between the steps of a restore. Tests crash there.
var interrupt = func() {}
