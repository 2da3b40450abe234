//go:build agents

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
)

// TestMoveToCloud is the story: leave in the middle of a task, answer the agent
// from another laptop, and pull the chat and its work over.
func TestMoveToCloud(t *testing.T) {
	s, model := newSite(t), agenttest.NewModel(t)
	namespaces := map[string]bool{}
	machine := func(spec rig.Spec) *rig.Machine {
		m := s.addAgent(spec, "claude", model).Machine
		namespaces[s.isolate(m, s.URL, model.URL)] = true
		return m
	}
	work, home, cloud := machine(rig.Spec{Name: "work"}), machine(rig.Spec{Name: "home"}), machine(rig.Spec{Name: "vm", Cloud: true})
	if len(namespaces) != 3 {
		t.Fatalf("the machines are in the networks %v", namespaces)
	}
	if !eventually(func() bool { return strings.Count(s.run(work, "machines"), "online") == 2 }) {
		t.Fatal("the machines did not connect")
	}

	s.run(work, "new", "--name", "fix", "--cwd", s.repository(work, "shop", "half-done"))
	s.run(work, "send", "fix", agenttest.Say("heron"))
	gate := model.Hold()
	s.run(work, "send", "fix", "--no-wait", gate.Directive)
	gate.Await(t)
	s.run(work, "send", "fix", "--no-wait", agenttest.Run("cp half-done done"))
	if report := s.move(work, "fix", "--to", "cloud", "--interrupt"); report.To != cloud.Name {
		t.Fatalf("it went to %s", report.To)
	}
	gate.Release() // the continuation quotes its directive
	work.Close()

	atHome := s.desk(home)
	atHome.await(`#(machine=="vm").status`, "waiting")
	must(home.Feed(t.Context(), "/answer 1\n", "attach", "cloud:fix"))(t)
	atHome.await(`#(machine=="vm").status`, "ready")

	pulled := s.move(home, "cloud:fix", "--to", "here")
	if done := must(os.ReadFile(filepath.Join(pulled.Cwd, "done")))(t); string(done) != "text of half-done" {
		t.Errorf("the work is %q", done)
	}
	s.run(home, "send", "fix", "what do you remember?")
	remembers(t, model, "heron")
}

// isolate restarts a machine's daemon and link in a network namespace of their
// own, where nothing answers but the given URLs. It returns the namespace's name.
func (s site) isolate(m *rig.Machine, urls ...string) (namespace string) {
	m.Close()
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with the goroutine
		started <- s.startIsolated(m, urls)
	}()
	s.check(<-started)
	return must(os.Readlink(fmt.Sprintf("/proc/%d/ns/net", m.Link.PID())))(s.t)
}

func (s site) startIsolated(m *rig.Machine, urls []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	if err := agenttest.RaiseLoopback(); err != nil {
		return err
	}
	if _, err := net.Dial("tcp", s.Admin); err == nil {
		return fmt.Errorf("%s can still reach %s", m.Name, s.Admin)
	}
	for _, url := range urls {
		address := strings.TrimPrefix(url, "http://")
		inside, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { inside.Close() })
		go func() { // on another thread, and so in the test's own network
			for in, err := inside.Accept(); err == nil; in, err = inside.Accept() {
				if out, err := net.Dial("tcp", address); err == nil {
					go splice(in, out)
				}
			}
		}()
	}
	if err := m.Daemon.Start(s.t.Context()); err != nil {
		return err
	}
	return m.Link.Start(s.t.Context())
}
