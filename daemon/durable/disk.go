package durable

import (
	"os"
	"sync/atomic"
)

// A Disk carries out the two steps that decide what a power cut leaves.
type Disk interface {
	Sync(*os.File, Level) error
	Rename(from, to string) error
}

type realDisk struct{}

func (realDisk) Rename(from, to string) error { return os.Rename(from, to) }

var simulated atomic.Pointer[Disk]

// Simulate puts d in the place of the real disk, for the whole process, and
// returns the real one. Package durabletest is built on it.
func Simulate(d Disk) (actual Disk) {
	simulated.Store(&d)
	return realDisk{}
}

func disk() Disk {
	if d := simulated.Load(); d != nil {
		return *d
	}
	return realDisk{}
}
