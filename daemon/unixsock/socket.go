// Package unixsock owns the private socket and the lock file of a daemon, a link or a relay.
package unixsock

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// maxSocketPath leaves a margin under the 104 bytes that macOS allows.
const maxSocketPath = 95

// Path returns the place of the socket called name in home. If that is
// too long for a socket, it is in a private folder under /tmp.
func Path(home, name string) (string, error) {
	path := filepath.Join(home, name)
	if len(path) <= maxSocketPath {
		return path, nil
	}
	dir := fmt.Sprintf("/tmp/baton-%d", os.Getuid())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() || info.Mode().Perm()&0o077 != 0 || !OwnedByUser(info) {
		return "", fmt.Errorf("%s is too long for a socket, and %s is not a private folder of yours: remove it, or use a shorter BATON_HOME",
			path, dir)
	}
	hash := fnv.New64a()
	hash.Write([]byte(path))
	return filepath.Join(dir, fmt.Sprintf("%016x.sock", hash.Sum64())), nil
}

// OwnedByUser reports whether the file belongs to the user of this process.
func OwnedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid()
}

// ErrRunning means that another process holds the lock or serves the socket.
var ErrRunning = errors.New("already running")

// Lock takes the lock file at path until it is closed or the process ends.
func Lock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return f, nil
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%w in %s", ErrRunning, filepath.Dir(path))
	}
	return nil, errors.Join(err, f.Close())
}

// Listen binds a socket that only this user can open. It replaces a dead
// socket, and leaves a live one or any other file alone.
func Listen(path string) (*net.UnixListener, error) {
	if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(fmt.Errorf("%w on %s", ErrRunning, path), conn.Close())
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// PeerPID returns the process that opened the other end of conn.
func PeerPID(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) { pid, err = peerPID(int(fd)) })
	return pid, errors.Join(controlErr, err)
}
