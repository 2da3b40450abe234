package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync is fsync, F_BARRIERFSYNC or, in [os.File.Sync], F_FULLFSYNC. See fcntl(2).
func (realDisk) Sync(f *os.File, l Level) (err error) {
	switch l {
	case Cached:
		err = unix.Fsync(int(f.Fd()))
	case Ordered:
		_, err = unix.FcntlInt(f.Fd(), unix.F_BARRIERFSYNC, 0)
	case Full:
		return f.Sync()
	}
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINTR) { // SMB has no barriers
		return f.Sync()
	}
	return os.NewSyscallError("flush "+f.Name(), err)
}

func (l Level) syncAll(paths []string) error { return l.cacheAll(paths) }
