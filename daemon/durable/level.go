package durable

import (
	"os"
	"sync/atomic"
	"syscall"
)

// A Level is how far a flush takes a change. On macOS they differ a hundredfold in cost.
//
// The lower two are for a step that a [Full] flush in Baton's home will follow before
// anything is acknowledged. That covers only its own drive, so on any other they are Full.
type Level int

const (
	// Cached hands a change to the drive. The next flush of a higher level takes it
	// along, and every WriteFile makes one before its file appears.
	Cached Level = iota
	// Ordered has a change, and all cached ones, reach the disk before any later one in Baton's home.
	Ordered
	// Full returns once a change, and all cached ones, are on disk.
	Full
)

func (l Level) String() string { return [...]string{"cached", "ordered", "full"}[l] }

var homeDevice atomic.Pointer[uint64]

// SetHome creates Baton's home and tells the process where it is. Until then every level is [Full].
func SetHome(dir string) error {
	if err := MkdirAll(dir); err != nil {
		return err
	}
	return withFile(dir, func(f *os.File) error {
		device, err := deviceOf(f)
		if err == nil {
			homeDevice.Store(&device)
		}
		return err
	})
}

func deviceOf(f *os.File) (uint64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev), nil //nolint:unconvert // it is an int32 on macOS
}

// Sync flushes an open file or folder.
func (l Level) Sync(f *os.File) error {
	if l != Full {
		device, err := deviceOf(f)
		if home := homeDevice.Load(); err != nil || home == nil || *home != device {
			l = Full
		}
	}
	return disk().Sync(f, l)
}
