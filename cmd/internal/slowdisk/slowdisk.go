// Package slowdisk stands in for a Mac's drive in benchmarks. It charges each flush
// the time of its level, notes the slow ones in the user's home, and makes nothing durable.
package slowdisk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"baton/daemon/durable"
)

var costs = [...]time.Duration{durable.Cached: 50 * time.Microsecond, durable.Ordered: 4 * time.Millisecond, durable.Full: 15 * time.Millisecond}

const logName = "flushes.log"

type disk struct {
	durable.Disk
	busy sync.Mutex // a drive empties its cache for one caller at a time
}

// Install puts the slow disk in the place of the real one, for the whole process.
func Install() {
	d := new(disk)
	d.Disk = durable.Simulate(d)
}

func (d *disk) Sync(f *os.File, level durable.Level) error {
	if level == durable.Cached {
		time.Sleep(costs[level])
		return nil
	}
	d.busy.Lock()
	defer d.busy.Unlock()
	time.Sleep(costs[level])
	log, err := os.OpenFile(filepath.Join(os.Getenv("HOME"), logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, durable.FileMode)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%d %d %q\n", time.Now().UnixMilli(), level, f.Name())
	return errors.Join(err, log.Close())
}

// A Flush is one barrier or full flush.
type Flush struct {
	Level durable.Level
	Path  string
}

// Flushes returns those that a user's processes made between two Unix times in milliseconds.
func Flushes(userHome string, from, to int64) (flushes []Flush, _ error) {
	log, err := os.ReadFile(filepath.Join(userHome, logName))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // they ran on the real disk
	}
	for line := range strings.Lines(string(log)) {
		var f Flush
		var ended int64
		if _, err := fmt.Sscanf(line, "%d %d %q", &ended, &f.Level, &f.Path); err == nil && ended > from && ended <= to {
			flushes = append(flushes, f)
		}
	}
	return flushes, err
}
