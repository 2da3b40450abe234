package proc

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func read(pid int, name string) []byte {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return data
}

// Of describes one process.
func Of(pid int) (p Info, ok bool) {
	stat := read(pid, "stat")
	// The fields that follow the program's name, which may hold anything.
	const state, parent, group, session, startTime = 0, 1, 2, 3, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return p, false
	}
	number := func(i int) int { n, _ := strconv.Atoi(fields[i]); return n }
	return Info{pid, number(parent), number(group), number(session), fields[state] == "Z", fields[state] == "T", fields[startTime]}, true
}

// WithDead returns every process.
func WithDead() (all []Info) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := Of(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

// Args returns the arguments of a process.
func Args(pid int) []string { return strings.FieldsFunc(string(read(pid, "cmdline")), isNUL) }

// Environ returns the environment of a process.
func Environ(pid int) []string { return strings.FieldsFunc(string(read(pid, "environ")), isNUL) }

// WhereAndSince returns a process's folder and when it started.
func WhereAndSince(pid int) (folder string, started time.Time) {
	var sinceBoot unix.Timespec
	p, _ := Of(pid)
	ticks, err := strconv.ParseInt(p.started, 10, 64) // hundredths of a second since the boot
	if err != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) != nil {
		return "", time.Time{}
	}
	folder, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	return folder, time.Now().Add(time.Duration(ticks)*10*time.Millisecond - time.Duration(sinceBoot.Nano()))
}

// Writer returns a process that has one of the files open for writing, or 0. Their paths have no symlinks.
func Writer(_ context.Context, files []string) (int, error) {
	links, err := filepath.Glob("/proc/[0-9]*/fd/*") // skips what other users run
	for _, link := range links {
		if target, _ := os.Readlink(link); !slices.Contains(files, target) {
			continue
		}
		// The link's own mode tells how the file was opened.
		const ownerWrites fs.FileMode = 0o200
		if info, err := os.Lstat(link); err == nil && info.Mode()&ownerWrites != 0 {
			return strconv.Atoi(strings.Split(link, "/")[2])
		}
	}
	return 0, err
}
