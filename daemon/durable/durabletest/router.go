package durabletest

import (
	"os"
	"strings"
	"sync"

	"baton/daemon/durable"
)

var (
	mounts  sync.Map // of *Disk
	actual  durable.Disk
	install = sync.OnceFunc(func() { actual = durable.Simulate(router{}) })
)

// router sends each step to the disk that its path is on.
type router struct{}

func diskOf(path string) (found *Disk) {
	for key := range mounts.Range {
		if d := key.(*Disk); strings.HasPrefix(path+"/", d.root+"/") {
			found = d
		}
	}
	return found
}

func (router) Sync(f *os.File, level durable.Level) error {
	d := diskOf(f.Name())
	if d == nil {
		return actual.Sync(f, level)
	}
	return d.intercept(Step{Path: f.Name(), Level: level}, func() error { return d.sync(f, level) })
}

func (router) Rename(from, to string) error {
	d := diskOf(to)
	if d == nil {
		return actual.Rename(from, to)
	}
	return d.intercept(Step{Rename: true, Path: to}, func() error { return d.rename(from, to) })
}
