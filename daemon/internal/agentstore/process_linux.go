package agentstore

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// running reports whether a process lives. Its start time, if known, tells it
// from a later one with the same pid.
func running(pid int, started string) bool {
	ticks := startTicks(pid)
	return ticks != "" && (started == "" || ticks == started)
}

// startTicks returns when a process started, in hundredths of a second since the boot. It is empty for one that has ended.
func startTicks(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields that follow the program's name, which may hold anything.
	const state, startTime = 0, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fields[startTime]
}

// whereAndSince returns a process's folder and when it started, or zero values if it has ended.
func whereAndSince(pid int) (folder string, started time.Time) {
	var sinceBoot unix.Timespec
	ticks, err := strconv.ParseInt(startTicks(pid), 10, 64)
	if err != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) != nil {
		return "", time.Time{}
	}
	folder, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	return folder, time.Now().Add(time.Duration(ticks)*10*time.Millisecond - time.Duration(sinceBoot.Nano()))
}

// openForWriting returns a process that has one of the files open for writing, or 0.
func openForWriting(_ context.Context, files []string) (int, error) {
	wanted := map[string]bool{}
	for _, file := range files {
		wanted[resolved(file)] = true
	}
	links, err := filepath.Glob("/proc/[0-9]*/fd/*") // skips what other users run
	for _, link := range links {
		if target, _ := os.Readlink(link); !wanted[target] {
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
