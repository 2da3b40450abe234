// Package meter owns the measuring of time, CPU and memory across processes.
// Memory, and the CPU of servers, come from /proc and are zero without it.
package meter

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// sampleInterval is how long a process must live for its memory to be seen.
	sampleInterval = 100 * time.Millisecond
	clockTick      = 10 * time.Millisecond
)

// Usage is what one run cost.
type Usage struct {
	Wall, CPU time.Duration
	Peak      int64 // resident bytes of the largest process
}

// A Meter follows some servers, the commands that it runs, and all their children.
type Meter struct {
	servers []int
	began   time.Time
	stop    chan struct{}

	mu       sync.Mutex
	commands []int
	usage    Usage
}

// Start starts the clock.
func Start(servers ...int) *Meter {
	m := &Meter{servers: servers, stop: make(chan struct{})}
	for _, pid := range family(servers) {
		m.usage.CPU -= cpu(pid)
		_ = os.WriteFile(proc(pid, "clear_refs"), []byte("5"), 0) // forgets the peak so far, where it can
	}
	go func() {
		for {
			select {
			case <-time.After(sampleInterval):
				m.sample()
			case <-m.stop:
				return
			}
		}
	}()
	m.began = time.Now()
	return m
}

// Run runs a command. An error quotes what it printed, unless that went elsewhere.
func (m *Meter) Run(cmd *exec.Cmd) error {
	var stderr bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.mu.Lock()
	m.commands = append(m.commands, cmd.Process.Pid)
	m.mu.Unlock()
	err := cmd.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.CPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// Stop stops the clock.
func (m *Meter) Stop() Usage {
	wall := time.Since(m.began)
	close(m.stop)
	m.sample()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range family(m.servers) {
		m.usage.CPU += cpu(pid)
	}
	m.usage.Wall = wall
	return m.usage
}

func (m *Meter) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range family(slices.Concat(m.servers, m.commands)) {
		m.usage.Peak = max(m.usage.Peak, memory(pid, "VmHWM"))
	}
}

// Resident is how much memory a process holds now.
func Resident(pid int) int64 { return memory(pid, "VmRSS") }

func proc(pid int, name string) string { return filepath.Join("/proc", strconv.Itoa(pid), name) }

// read returns nothing for a process that has ended.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func memory(pid int, field string) (bytes int64) {
	_, value, _ := strings.Cut(read(proc(pid, "status")), field+":")
	_, _ = fmt.Sscan(value, &bytes) // none is zero
	return bytes << 10
}

// cpu includes the children that the process has waited for.
func cpu(pid int) (total time.Duration) {
	_, stat, _ := strings.Cut(read(proc(pid, "stat")), ") ")
	if fields := strings.Fields(stat); len(fields) > 15 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * clockTick
		}
	}
	return total
}

// family returns the processes and their descendants.
func family(pids []int) []int {
	pids = slices.Clone(pids)
	for i := 0; i < len(pids); i++ {
		threads, _ := filepath.Glob(proc(pids[i], "task/*/children")) // the pattern is valid
		for _, thread := range threads {
			for child := range strings.FieldsSeq(read(thread)) {
				pid, _ := strconv.Atoi(child)
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Median returns the middle of what of says about each of some runs.
func Median[T any, N ~int64 | ~float64](runs []T, of func(T) N) N {
	values := make([]N, len(runs))
	for i, run := range runs {
		values[i] = of(run)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
