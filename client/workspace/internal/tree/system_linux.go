package tree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

func exchange(from string, dir int, name string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, dir, name, unix.RENAME_EXCHANGE)
}

func renameNew(from string, dir int, name string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, dir, name, unix.RENAME_NOREPLACE)
}

func spell(path string) string { return path }

// birthTime returns 0 if the file system does not keep it.
func birthTime(path string) int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}

// written asks for a read lease, which the kernel denies while any process, in
// any container, can write. Where there are no leases it searches /proc.
func written(paths []string) []string {
	inProc := sync.OnceValue(writtenInProc)
	return slices.DeleteFunc(paths, func(path string) bool {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return true
		}
		defer unix.Close(fd)
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
		if err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // a forked child would keep it past the close
			return true
		}
		return (!errors.Is(err, unix.EAGAIN) || isRemote(fd)) && !inProc()[path]
	})
}

// isRemote reports whether a file is on a file system that denies leases for reasons of its own.
func isRemote(fd int) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(fd, &stat) == nil &&
		slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(stat.Type))
}

func writtenInProc() map[string]bool {
	files := map[string]bool{}
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		if _, err := strconv.Atoi(process.Name()); err != nil {
			continue
		}
		dir := filepath.Join("/proc", process.Name(), "fd")
		open, _ := os.ReadDir(dir) // another user's, or gone
		for _, fd := range open {
			if info, err := fd.Info(); err == nil && info.Mode()&0o200 != 0 { // the link has the descriptor's mode
				target, _ := os.Readlink(filepath.Join(dir, fd.Name()))
				files[target] = true
			}
		}
	}
	return files
}
