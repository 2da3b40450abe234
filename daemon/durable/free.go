package durable

import "syscall"

// FreeSpace returns how many bytes this user can still write to the disk that holds dir.
func FreeSpace(dir string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
