// Package linktest runs an account of three machines in one process.
//
// Each machine is a real daemon and a real link on a simulated disk, with the
// scripted agent. A stand-in for the relay drives their moves with [move.Run].
// All connections are in memory and the clock is that of [synctest], so a day of
// waiting costs nothing. Git is out of reach: a chat's folder stays behind.
package linktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// A World is a relay and the machines of one account.
type World struct {
	Relay    *Relay
	Machines []*Machine
	A, B, C  *Machine

	t      testing.TB
	ctx    context.Context
	stop   context.CancelFunc
	tasks  sync.WaitGroup
	root   string
	began  time.Time
	faults Faults

	mu    sync.Mutex
	trace []string
	heard map[string]int
}

// Run runs test in a world whose machines are paired and connected. The seed
// fixes every key. Faults may be nil. Tests that use Run cannot be parallel.
func Run(t *testing.T, seed uint64, faults Faults, test func(*testing.T, *World)) {
	t.Helper()
	t.Setenv("PATH", "")
	pairOnce.Do(func() { pair(t) })
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, faults, paired)
		defer w.close()
		w.Relay.roster = pairedRoster
		w.start()
		synctest.Wait()
		test(t, w)
	})
}

// What pairing leaves, which is too slow to make for each world.
var (
	pairOnce     sync.Once
	paired       = map[string][]byte{} // by path under the root
	pairedRoster trust.Roster
)

// pair runs on the real clock. Its move makes the link's shared compressors
// outside any bubble, as their channels must be.
func pair(t *testing.T) {
	cryptotest.SetGlobalRandom(t, 0)
	w := newWorld(t, nil, nil)
	defer w.close()
	w.start()
	code := w.Relay.code.Text()
	for _, m := range w.Machines {
		_, err := m.Link().Join(w.ctx, link.JoinParams{URL: URL, Code: code, Name: m.Name})
		w.check(err)
		invitation, err := w.A.Link().Invite(w.ctx, trust.Personal)
		w.check(err)
		code = invitation.Code
	}
	if report := w.Await(w.A, w.Order(w.A, w.NewChat(w.A, "first"), w.B)); report.State != move.Landed {
		t.Fatalf("the first move did not land: %+v", report)
	}
	pairedRoster = w.Relay.Roster()
	for _, m := range w.Machines {
		for _, name := range []string{"keys.json", "account.json"} {
			path := filepath.Join(m.linkDir(), name)
			data, err := os.ReadFile(path)
			w.check(err)
			paired[strings.TrimPrefix(path, w.root)] = data
		}
	}
}

func newWorld(t testing.TB, faults Faults, files map[string][]byte) *World {
	if faults == nil {
		faults = NoFaults{}
	}
	w := &World{t: t, began: time.Now(), faults: faults, heard: map[string]int{}}
	w.ctx, w.stop = context.WithCancel(context.Background())
	root, err := os.MkdirTemp("/dev/shm", "baton") //nolint:usetesting // a tmpfs is many times faster
	if err != nil {
		root = t.TempDir()
	}
	w.root, err = filepath.EvalSymlinks(root)
	w.check(err)
	for path, data := range files {
		w.write(w.root+path, data)
	}
	w.Relay = newRelay(w)
	w.A, w.B, w.C = w.newMachine("a"), w.newMachine("b"), w.newMachine("c")
	return w
}

func (w *World) start() {
	for _, m := range w.Machines {
		m.boot()
	}
}

// Add starts a machine that has joined nothing.
func (w *World) Add(name string) *Machine {
	m := w.newMachine(name)
	m.boot()
	return m
}

// AddCloud starts a cloud machine, which A has invited.
func (w *World) AddCloud(name string) *Machine {
	m := w.Add(name)
	invitation, err := w.A.Link().Invite(w.ctx, trust.Cloud)
	w.check(err)
	_, err = m.Link().Join(w.ctx, link.JoinParams{URL: URL, Code: invitation.Code, Name: name})
	w.check(err)
	return m
}

func (w *World) close() {
	if w.t.Failed() {
		w.t.Log("what happened:\n" + strings.Join(w.Trace(), "\n"))
	}
	for _, m := range w.Machines {
		m.switchOff()
	}
	w.stop()
	w.tasks.Wait()
	for _, m := range w.Machines {
		m.disk.Unmount()
	}
	w.report(os.RemoveAll(w.root))
}

func (w *World) write(path string, data []byte) {
	w.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
}

func (w *World) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// report is check for any goroutine.
func (w *World) report(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Error(err)
	}
}

// Go runs f until it returns, which it must once its context ends.
func (w *World) Go(f func(context.Context)) { w.tasks.Go(func() { f(w.ctx) }) }

// Note adds a line to the trace, which a test that fails prints.
func (w *World) Note(format string, args ...any) {
	line := fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds()) + fmt.Sprintf(format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trace = append(w.trace, strings.ReplaceAll(line, w.root, ""))
}

// Trace returns what has happened so far.
func (w *World) Trace() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.trace)
}

// Heard counts how often any agent was given a prompt that has this first line.
func (w *World) Heard(line string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heard[line]
}

// NewChat starts a chat on m, and returns its id.
func (w *World) NewChat(m *Machine, name string) string {
	w.t.Helper()
	chat, err := m.Daemon().NewChat(w.ctx, m.Project, protocol.NewOptions{Name: name})
	w.check(err)
	return chat.SessionID
}

// Order starts a move.
func (w *World) Order(from *Machine, chat string, to *Machine) move.Report {
	w.t.Helper()
	report, err := from.Link().Order(w.ctx, link.OrderParams{Chat: chat, To: to.Name})
	w.check(err)
	return report
}

// Await waits until a move has ended on m.
func (w *World) Await(m *Machine, report move.Report) move.Report {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, 10*time.Minute)
	defer cancel()
	for !report.State.Ended() {
		next, err := m.Link().Watch(ctx, report)
		if err != nil {
			w.t.Fatalf("the move did not end (%v): %+v", err, report)
		}
		report = next
	}
	return report
}
