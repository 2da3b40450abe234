package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"baton/cmd/internal/rig"
)

// The daemon's own test counts 200 chats. This one adds the link, and agents that are processes.
func TestLandedChatsLeaveNoProcessOrOpenFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.edit(filepath.Join(b.Home.Dir, "config.json"), "{", `{"idleTimeout":"50ms",`)
	var status machineStatus
	s.check(b.JSON(t.Context(), &status, "status"))
	held := func() (what []string) {
		for _, pid := range []int{status.Daemon.PID, status.Link.PID} {
			for _, fd := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)))(t) {
				if target, err := os.Readlink(fd); err == nil && !strings.HasPrefix(target, "socket:") {
					what = append(what, target) // a child shows by its pipes
				}
			}
		}
		return what
	}
	before := held()
	for n := range 5 {
		name := fmt.Sprint("chat", n)
		s.run(a, "new", "--name", name, "--cwd", s.repository(a, name, "notes"))
		s.move(a, name, "--to", "b")
		s.run(b, "send", name, "hello")
	}
	for deadline := time.Now().Add(time.Minute); len(held()) > len(before); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("with no chat the machine held %q, and with five idle ones %q", before, held())
		}
	}
}
