package agentstore

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"baton/daemon/durable"
)

// create makes a private file that must be new, and removes it on failure.
func create(path string, fill func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, durable.FileMode)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// syncTree flushes a file or folder with all that is in it, and its name, as [durable.Ordered].
func syncTree(top string) error {
	paths := []string{filepath.Dir(top)}
	err := filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type() != fs.ModeSymlink {
			paths = append(paths, path)
		}
		return err
	})
	return errors.Join(err, durable.Ordered.SyncAll(paths))
}

// tempBeside returns an unused name that no agent reads, in the folder of path.
// It removes what an interrupted earlier attempt for this chat left there.
func tempBeside(path, id string) (string, error) {
	dir, prefix := filepath.Dir(path), ".baton."+id+"."
	if err := durable.Cached.MkdirAll(dir); err != nil {
		return "", err
	}
	stale, err := matchNames(dir, prefix+"*")
	for _, name := range stale {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return filepath.Join(dir, prefix+rand.Text()[:10]), err
}

// move moves a file or folder, also across file systems. Whatever crashes, one
// of the two names holds all of it, and neither holds a part.
func move(from, to, id string) error {
	if err := vacate(to); err != nil {
		return err
	}
	if err := durable.Ordered.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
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
		return durable.Ordered.MkdirAll(filepath.Dir(path))
	}
	for n := 1; ; n++ {
		older := fmt.Sprintf("%s.%d", path, n)
		if _, err := os.Lstat(older); absent(err) {
			return durable.Ordered.Rename(path, older)
		} else if err != nil {
			return err
		}
	}
}

// copyTree makes a flushed copy of a file or folder.
func copyTree(from, to string) error {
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
			return copyFile(src, dst)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return syncTree(to)
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	return create(to, func(out *os.File) error {
		_, err := io.Copy(out, in)
		return err
	})
}

// mayContain reports false only for a file that is absent or lacks text.
func mayContain(file, text string) bool {
	f, err := os.Open(file)
	if err != nil {
		return !absent(err)
	}
	defer f.Close()
	for r := bufio.NewReaderSize(f, windowSize); ; _, _ = r.Discard(windowSize - len(text)) {
		window, err := r.Peek(windowSize)
		if found := bytes.Contains(window, []byte(text)); found || err != nil {
			return found || err != io.EOF
		}
	}
}
