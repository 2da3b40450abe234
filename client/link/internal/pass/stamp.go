package pass

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A stamp tells whether a file may have changed since it was hashed.
type stamp unix.Stat_t

func stampOf(path string) (s stamp, _ error) {
	if err := unix.Stat(path, (*unix.Stat_t)(&s)); err != nil {
		return s, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return s, nil
}

func stampOfOpen(f *os.File) (s stamp, err error) {
	err = unix.Fstat(int(f.Fd()), (*unix.Stat_t)(&s))
	return s, err
}

// same ignores the ctime that a new hard link sets: the daemon links staged files.
func (s stamp) same(t stamp) bool {
	return s.Ino == t.Ino && s.Size == t.Size && s.Mtim == t.Mtim && (s.Ctim == t.Ctim || s.Nlink != t.Nlink)
}

// age is the time since the file last changed.
func (s stamp) age() time.Duration { return time.Since(time.Unix(s.Ctim.Unix())) }
