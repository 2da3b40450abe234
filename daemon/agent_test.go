package daemon_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"baton/daemon"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

func self(t testing.TB) string {
	t.Helper()
	path, err := os.Executable()
	check(t, err)
	return path
}

// realAgent runs the scripted agent as a process, with these variables.
func realAgent(t testing.TB, env map[string]string) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		d.Configure(map[string]config.Harness{daemontest.Harness: {
			Argv: []string{self(t), "scripted-agent"}, Family: "claude", Env: env,
		}})
	}
}

// spawn replaces the host's daemon with one that is a process of its own.
func (h *host) spawn() (kill func()) {
	h.t.Helper()
	h.Stop()
	cmd := exec.Command(self(h.t), "daemon", h.Home)
	cmd.Env = h.Options.Env
	check(h.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill() // may be the second time
		_ = cmd.Wait()
	}
	h.t.Cleanup(kill)
	eventually(h.t, "the daemon listens", func() bool {
		conn, err := net.Dial("unix", h.Socket)
		return err == nil && conn.Close() == nil
	})
	h.peer = dial(h.t, h.Socket)
	return kill
}

// pidIn waits for a file in the project, and returns the process id in it.
func (h *host) pidIn(file string) (pid int) {
	eventually(h.t, file+" holds a pid", func() bool {
		data, _ := os.ReadFile(filepath.Join(h.Project, file))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	})
	return pid
}

// dead also holds for a process that only waits to be reaped.
func dead(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
}

func TestKilledDaemonLosesNothingAndLeavesNoAgent(t *testing.T) {
	t.Parallel()
	h := start(t, realAgent(t, nil))
	kill := h.spawn()
	id := h.newChat("docs")
	h.ask(id, "the codeword is plum")
	h.ask(id, `/run (trap '' TERM; exec sleep 600) >/dev/null 2>&1 & echo $! >child; echo $PPID >agent`)
	h.startTurn(id, "/append ran cut\n/hang", "hanging")
	do(h.peer, protocol.DraftSet, protocol.DraftParams{SessionID: id, Text: "draft"})
	h.enqueue(id, "p1", "p2")
	kill()
	appendFile(t, h.logFile(id), `{"seq":999,"at":1,"dir":"mux","kind":"queue_rem`)

	h.spawn()
	eventually(t, "the orphans are dead", func() bool { return dead(h.pidIn("agent")) && dead(h.pidIn("child")) })
	h.drain(id)
	equal(t, "ran", h.ran(), "cut p1 p2")
	equal(t, "draft", *do(h.peer, protocol.DraftGet, ref(id)).Draft, "draft")
	contains(t, h.ask(id, "/recall"), "plum")
}

func TestDaemonWaitsForTheAgentsOfAKilledOne(t *testing.T) {
	h, _ := single(t)
	h.Stop()
	var lock *os.File
	// A child of another test has a copy of the lock from its fork until its exec.
	eventually(t, "the lock is free", func() bool {
		var err error
		lock, err = unixsock.Lock(filepath.Join(h.Home, "agents.lock"))
		return err == nil
	})
	var released atomic.Bool
	time.AfterFunc(50*time.Millisecond, func() {
		released.Store(true)
		_ = lock.Close()
	})
	h.restart()
	equal(t, "released before it listened", released.Load(), true)
}

func TestStoppingForAnyCauseFailsNoTurn(t *testing.T) {
	h, id := single(t)
	h.Stop()
	ctx, stop := context.WithCancelCause(t.Context())
	d, err := daemon.Open(ctx, h.Options)
	check(t, err)
	ours, theirs := net.Pipe()
	d.Serve(theirs)
	p := connect(t, ours)
	p.block(id)
	p.enqueue(id, "p1")
	stop(errors.New("terminated signal received"))
	<-p.conn.Done()
	check(t, d.Close())
	h.restart()
	h.drain(id)
	equal(t, "ran", h.ran(), "p1")
}

func TestDamagedLogKeepsItsChatFrozen(t *testing.T) {
	h, id := single(t)
	h.block(id)
	h.enqueue(id, "p1")
	other := h.newChat("")
	h.Stop()
	data, err := os.ReadFile(h.logFile(id))
	check(t, err)
	h.rewind(id, bytes.Replace(data, []byte(`"kind":"queued"`), make([]byte, 15), 1))
	equal(t, "moving", h.info(id).Moving, true)
	refused(h.peer, protocol.SessionPrompt, plain(id, "hello"), "events.ndjson: after record")
	refused(h.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "stays frozen")
	equal(t, "another chat", h.ask(other, "/say fine"), "fine")
	equal(t, "ran", h.ran(), "")
	do(h.peer, protocol.SessionDelete, ref(id))
}

func TestAgentThatDiesOrPrintsJunk(t *testing.T) {
	h, id := single(t, realAgent(t, nil))
	equal(t, "around junk", h.ask(id, "/junk\n/say fine"), "fine")
	dying := h.startTurn(id, "/wait go\n/exit out of memory", "waiting")
	h.enqueue(id, "p1")
	h.unblock()
	_, err := dying()
	contains(t, fmt.Sprint(err), "died (exit status 1)", "out of memory")
	eventually(t, "it is disconnected", func() bool { return h.info(id).Status == protocol.StatusDisconnected })
	equal(t, "queue", h.queue(id), "p1*")
	h.resume(id)
	equal(t, "ran", h.ran(), "p1")
}

func TestATurnThatCannotBeLoggedFailsWhateverItsAgentAnswers(t *testing.T) {
	// It says enough for the log to be flushed, and answers only once it is being ended.
	const script = `read -r _; echo '{"id":1,"result":{}}'; read -r _; echo '{"id":2,"result":{"sessionId":"s"}}'; read -r _
		say() { printf '{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"%*s"}}}}\n' $1 waiting; }
		say 0; until [ -e go ]; do sleep 0.01; done
		say 9000000; say 9000000; say 9000000; cat >/dev/null; echo '{"id":3,"result":{"stopReason":"'$0'"}}'`
	for _, answer := range []string{"cancelled", "end_turn"} {
		t.Run(answer, func(t *testing.T) {
			h := start(t)
			h.Configure(map[string]config.Harness{daemontest.Harness: {Argv: []string{"/bin/sh", "-c", script, answer}}})
			id := h.newChat("fix")
			running := h.startTurn(id, "hello", "waiting")
			h.enqueue(id, "p1")
			var wasFull atomic.Bool
			disk, err := durabletest.Mount(h.UserHome, func(step durabletest.Step, do func() error) error {
				if step.Path == h.logFile(id) && !wasFull.Swap(true) {
					return syscall.ENOSPC
				}
				return do()
			})
			check(t, err)
			defer disk.Unmount()
			defer h.Stop()
			h.unblock()
			_, err = running()
			contains(t, fmt.Sprint(err), "no space left on device")
			equal(t, "queue", h.queue(id), "p1*")
		})
	}
}

func TestAgentThatCannotStartLosesNoPrompt(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*daemontest.Daemon)
		want  string
	}{
		"exits":      {realAgent(t, map[string]string{"SCRIPTED_START": "exit"}), "told to exit at start-up"},
		"signed out": {agentEnv("SCRIPTED_START", "signed-out"), "Authentication required: sign in"},
		"hangs": {func(d *daemontest.Daemon) {
			agentEnv("SCRIPTED_START", "hang")(d)
			d.Options.Timeouts.AgentStart = time.Second
		}, "did not answer in time. Its last output: Press Enter"},
		"not installed": {func(d *daemontest.Daemon) {
			d.Configure(map[string]config.Harness{daemontest.Harness: {Argv: []string{"no-such-agent"}}})
		}, `"no-such-agent" is not in the daemon's PATH`},
	} {
		t.Run(name, func(t *testing.T) {
			h, id := single(t)
			h.ask(id, "the codeword is plum")
			c.spoil(h.Daemon)
			h.restart()
			refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}, c.want)
			refused(h.peer, protocol.SessionPrompt, prompt(id, "/append ran p1", protocol.PromptOptions{PromptID: "p1"}), c.want)
			equal(t, "queue", h.queue(id), "p1*")

			agentEnv()(h.Daemon)
			h.Options.Timeouts.AgentStart = 0
			h.restart()
			h.resume(id)
			equal(t, "ran", h.ran(), "p1")
			contains(t, h.ask(id, "/recall"), "plum")
		})
	}
}

func TestAgentEnvironment(t *testing.T) {
	h, id := single(t, realAgent(t, map[string]string{"OWN": "mine"}), func(d *daemontest.Daemon) {
		d.Options.Env = append(d.Options.Env, "CLAUDE_CODE_CHILD_SESSION=1", "OWN=theirs")
	})
	equal(t, "environment", h.ask(id, "/env OWN\n/env CLAUDE_CODE_CHILD_SESSION\n/run pwd -P"), "mine\n\n"+h.Project+"\n")
}

func TestSnapshotWaitsForTheAgentsProcessGroup(t *testing.T) {
	t.Parallel()
	a, b := start(t, realAgent(t, nil)), start(t)
	id := a.newChat("")
	a.ask(id, "hello")
	// A child of the agent that writes its last record when it is told to end.
	script := fmt.Sprintf(`trap 'echo "{\"late\":1}" >>%s; exit' TERM; echo $$ >child; while :; do sleep 0.02; done`, a.memories()[0])
	check(t, os.WriteFile(filepath.Join(a.Project, "late.sh"), []byte(script), 0o600))
	a.ask(id, "/run sh late.sh >/dev/null 2>&1 &")
	pid := a.pidIn("child")
	transfer(a, b, id)
	equal(t, "dead", dead(pid), true)
	data, err := os.ReadFile(b.memories()[0])
	check(t, err)
	contains(t, string(data), `{"late":1}`)
}

func TestACrashReopensOnlyTheChatsThatWereInUse(t *testing.T) {
	t.Parallel()
	h := start(t, realAgent(t, nil))
	used, resting := h.newChat("used"), h.newChat("resting")
	kill := h.spawn()
	h.block(used)
	h.enqueue(used, "p1")
	kill()
	check(t, os.Remove(h.logFile(resting))) // opening the chat would now fail
	h.spawn()
	eventually(t, "the queue runs unasked", func() bool { return h.ran() == "p1" })
	for _, chat := range do(h.peer, protocol.Sessions, protocol.SessionsParams{}).Sessions {
		equal(t, chat.Name+"'s fault", chat.Fault, "")
	}
	contains(t, h.info(resting).Fault, "its files cannot be read")
}

func TestWhatACrashMadeTheDaemonFoldIsCheckpointed(t *testing.T) {
	t.Parallel()
	h := start(t, realAgent(t, nil))
	kill := h.spawn()
	h.ask(h.newChat(""), "hello")
	kill()
	equal(t, "checkpoints", glob(t, h.Home, "sessions/*/checkpoint"), nil)
	h.spawn()
	eventually(t, "there is a checkpoint", func() bool { return len(glob(t, h.Home, "sessions/*/checkpoint")) == 1 })
}

func TestAgentThatExitsOnceItHasStartedIsNotStartedForever(t *testing.T) {
	h, id := single(t)
	h.restart()
	const script = `echo started >>ran; read -r _; echo '{"id":1,"result":{}}'; read -r _; echo 'out of luck' >&2; echo '{"id":2,"result":{"sessionId":"s"}}'; exec >&-`
	h.Configure(map[string]config.Harness{daemontest.Harness: {Argv: []string{"/bin/sh", "-c", script}}})
	refused(h.peer, protocol.SessionPrompt, plain(id, "hello"), "out of luck")
	equal(t, "starts", h.ran(), "started")
}

func TestAnAgentOfALaterProtocolIsRefused(t *testing.T) {
	h := start(t)
	const script = `read -r _; echo '{"id":1,"result":{"protocolVersion":2}}'; read -r _`
	h.Configure(map[string]config.Harness{daemontest.Harness: {Argv: []string{"/bin/sh", "-c", script}}})
	const want = "speaks version 2 of ACP"
	refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}, want)
	refused(h.peer, protocol.Probe, protocol.ProbeParams{Harness: daemontest.Harness}, want)
}
