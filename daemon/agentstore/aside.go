package agentstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"baton/daemon/durable"
)

// A set-aside folder mirrors the store's root, and records in originFile where
// the chat was when it left.
const originFile = "origin.json"

var originFormat = durable.Format[Origin]{Name: "baton.agent-origin", Version: 1}

func (s *fileStore) SetAside(_ context.Context, chat Chat, aside string) error {
	if s.checkID(chat.ID) != nil {
		return nil // the agent has no such chat
	}
	transcript, err := s.pickTranscript(s.root, chat.ID, s.likelyProject(chat.Cwd))
	if err != nil {
		return err
	}
	if transcript != "" {
		if err := durable.MkdirAll(aside); err != nil {
			return err
		}
		origin := Origin{s.projectDir(s.root, transcript), resolved(chat.Cwd)}
		if err := originFormat.Save(filepath.Join(aside, originFile), origin); err != nil {
			return err
		}
	}
	return s.retire(chat.ID, aside, nil)
}

// retire moves every file and folder of the chat into aside, except those in keep.
func (s *fileStore) retire(id, aside string, keep []fs.FileInfo) error {
	for _, p := range slices.Concat(s.parts, s.strays) {
		copies, err := s.copies(s.root, id, p)
		if err != nil {
			return err
		}
		for _, rel := range copies {
			from := filepath.Join(s.root, rel)
			info, err := os.Lstat(from)
			// Through a symlinked project, one copy has two names.
			if absent(err) || err == nil && slices.ContainsFunc(keep, func(k fs.FileInfo) bool { return os.SameFile(k, info) }) {
				continue
			}
			if err := move(from, filepath.Join(aside, rel), id); err != nil {
				return fmt.Errorf("setting aside %s's copy of the chat: %w", s.name, err)
			}
		}
	}
	return nil
}

// move moves a file or folder, also across file systems. Whatever crashes, one
// of the two names holds all of it, and neither holds a part.
func move(from, to, id string) error {
	if err := vacate(to); err != nil {
		return err
	}
	if err := durable.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	copied, err := tempBeside(to, id)
	if err != nil {
		return err
	}
	if err := copyTree(from, copied); err != nil {
		return errors.Join(err, os.RemoveAll(copied))
	}
	if err := durable.Rename(copied, to); err != nil {
		return err
	}
	hidden, err := tempBeside(from, id)
	if err != nil {
		return err
	}
	if err := durable.Rename(from, hidden); err != nil {
		return err
	}
	return os.RemoveAll(hidden)
}

// vacate makes path free to use, by numbering what is there.
func vacate(path string) error {
	if _, err := os.Lstat(path); absent(err) {
		return durable.MkdirAll(filepath.Dir(path))
	}
	for n := 1; ; n++ {
		older := fmt.Sprintf("%s.%d", path, n)
		if _, err := os.Lstat(older); absent(err) {
			return durable.Rename(path, older)
		} else if err != nil {
			return err
		}
	}
}

// copyTree makes a flushed copy of a file or folder.
func copyTree(from, to string) error {
	var g errgroup.Group
	g.SetLimit(parallelSyncs)
	err := filepath.WalkDir(from, func(src string, d fs.DirEntry, err error) error {
		dst := to + strings.TrimPrefix(src, from)
		switch {
		case err != nil:
			return err
		case d.IsDir():
			return os.Mkdir(dst, durable.DirMode)
		case d.Type() == fs.ModeSymlink:
			target, err := os.Readlink(src)
			if err != nil {
				return err
			}
			return os.Symlink(target, dst)
		case d.Type().IsRegular():
			g.Go(func() error { return copyFile(src, dst) })
		}
		return nil
	})
	if err := errors.Join(err, g.Wait()); err != nil {
		return err
	}
	return syncFolders(to)
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	return writeNew(to, func(out *os.File) error {
		_, err := io.Copy(out, in)
		return err
	})
}

func (s *fileStore) Seed(ctx context.Context, id, aside string, from Origin, bundle string) ([]File, error) {
	if err := s.checkID(id); err != nil {
		return nil, err
	}
	ours, err := originFormat.Load(filepath.Join(aside, originFile))
	if from = s.checked(from); absent(err) || s.project != nil && from.Dir == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	items, _, err := s.list(treeAt(aside), id, ours.project())
	if err != nil {
		return nil, err
	}
	e := s.edit(id, ours, from) // what that machine did when the chat arrived
	var files []File
	for _, it := range items {
		if err := ctx.Err(); err != nil {
			return files, err
		}
		name := path.Join(s.bundleDir(it.part), it.part.under(from.project(), it.rel))
		f, _, err := writeItem(filepath.Join(bundle, name), it, e.of(it))
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return files, err
		}
		size, err := f.Seek(0, io.SeekCurrent)
		files = append(files, File{name, f.Name(), size})
		if err := errors.Join(err, f.Close()); err != nil {
			return files, err
		}
	}
	return files, nil
}
