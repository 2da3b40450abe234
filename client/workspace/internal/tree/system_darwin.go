package tree

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func exchange(from string, dir int, name string) error {
	return unix.RenameatxNp(unix.AT_FDCWD, from, dir, name, unix.RENAME_SWAP)
}

func renameNew(from string, dir int, name string) error {
	return unix.RenameatxNp(unix.AT_FDCWD, from, dir, name, unix.RENAME_EXCL)
}

// spell asks the kernel for a path, since the file system ignores case and Unicode form.
func spell(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return path
	}
	defer f.Close()
	var name [unix.PathMax]byte
	if _, _, errno := syscall.Syscall(syscall.SYS_FCNTL, f.Fd(), unix.F_GETPATH, uintptr(unsafe.Pointer(&name))); errno != 0 {
		return path
	}
	return unix.ByteSliceToString(name[:])
}

func birthTime(path string) int64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Btim.Nano()
}

// written asks lsof for the access mode and the inode of each descriptor on the files.
func written(paths []string) []string {
	inodes := map[uint64]bool{}
	for some := range slices.Chunk(paths, 500) {
		// It also fails if a file is not open.
		out, _ := exec.Command("/usr/sbin/lsof", append([]string{"-w", "-F", "ai", "--"}, some...)...).Output()
		writes := false
		for field := range strings.FieldsSeq(string(out)) {
			if field[0] == 'a' {
				writes = field == "aw" || field == "au"
			} else if inode, err := strconv.ParseUint(field[1:], 10, 64); err == nil && field[0] == 'i' && writes {
				inodes[inode] = true
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !inodes[Inode(path)] })
}
