package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// idleAfter adds an idle timeout to the configuration.
func idleAfter(timeout string) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		path := filepath.Join(d.Home, config.File)
		data, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, fmt.Appendf(nil, `{"idleTimeout":%q,%s`, timeout, data[1:]), 0o600)
		}
		if err != nil {
			panic(err)
		}
	}
}

type countedAgent struct {
	agent.Process
	running *atomic.Int64
}

func (c countedAgent) Stop() error {
	defer c.running.Add(-1)
	return c.Process.Stop()
}

func countAgents(running *atomic.Int64) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		launch := d.Options.Launch
		d.Options.Launch = func(c agent.Command) (agent.Process, error) {
			p, err := launch(c)
			running.Add(1)
			return countedAgent{p, running}, err
		}
	}
}

// openChatFiles counts this process's descriptors in the folders of the host's chats and moves.
func (h *host) openChatFiles() (n int) {
	for _, fd := range glob(h.t, "/proc/self/fd", "*") {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, h.UserHome) && !strings.HasSuffix(target, ".lock") {
			n++
		}
	}
	return n
}

func (p *peer) awaitIdle(id string) {
	p.t.Helper()
	eventually(p.t, "the agent has ended", func() bool {
		statuses := p.logged(id, protocol.KindStatus, "status")
		return statuses[len(statuses)-1] == string(protocol.StatusIdle)
	})
}

func TestIdleChatsHoldNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("counts descriptors in /proc")
	}
	t.Parallel()
	var running atomic.Int64
	a, b := start(t), start(t, idleAfter("20ms"), countAgents(&running))
	var ids []string
	for range 100 {
		own, landed := b.newChat(""), a.newChat("")
		b.ask(own, "plum")
		a.ask(landed, "plum")
		transfer(a, b, landed)
		ids = append(ids, own, landed)
	}
	eventually(t, "no agent runs", func() bool { return running.Load() == 0 })
	for _, id := range ids {
		b.awaitIdle(id)
		do(b.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyAsk}) // writes to the log
	}
	// Emptying the trash opens folders for a moment.
	eventually(t, "neither machine holds a descriptor", func() bool { return a.openChatFiles()+b.openChatFiles() == 0 })
	for _, id := range ids[:2] {
		equal(t, "what the agent recalls, and what the person was told", b.ask(id, "/recall")+b.notices(id), "plum")
	}
}

func TestAnAgentThatEndsWhenIdleIsNotMissed(t *testing.T) {
	h, id := single(t, idleAfter("1ms"))
	do(h.peer, protocol.SessionSetModel, protocol.ModelParams{SessionID: id, ModelID: "large"})
	for n := range 100 { // prompts meet it at every step of its end
		equal(t, "answer", h.ask(id, fmt.Sprintf("/sleep %dus\n/say %d", n*30, n)), fmt.Sprint(n))
	}
	h.awaitIdle(id)
	contains(t, h.ask(id, "/settings"), "model=large")
	equal(t, "prompts recalled, and notices", fmt.Sprint(strings.Count(h.ask(id, "/recall"), "/say"), h.notices(id)), "100")
}

func TestBackgroundWorkKeepsAnAgent(t *testing.T) {
	t.Run("a command, until it ends", func(t *testing.T) {
		h := start(t, realAgent(t, nil), idleAfter("5ms"))
		id := h.newChat("")
		h.ask(id, "/run sleep 600 2>&- >&- & echo $! >pid")
		h.awaitIdle(h.newChat("")) // whose agent started later
		equal(t, "status, and the command has ended", fmt.Sprint(h.info(id).Status, dead(h.pidIn("pid"))), "readyfalse")
		check(t, syscall.Kill(h.pidIn("pid"), syscall.SIGKILL))
		h.awaitIdle(id)
		equal(t, "briefing", h.ask(id, "/context"), "")
	})
	t.Run("a schedule", func(t *testing.T) {
		h, id := single(t, idleAfter("5ms"))
		h.ask(id, `/update {"sessionUpdate":"tool_call","toolCallId":"1","_meta":{"claudeCode":{"toolName":"CronCreate"}}}`)
		h.awaitIdle(h.newChat(""))
		equal(t, "status", h.info(id).Status, protocol.StatusReady)
	})
	t.Run("but not from a move, which names the command", func(t *testing.T) {
		a, b, id := pair(t, realAgent(t, nil))
		a.ask(id, "/run tail -f /dev/null 2>&- >/dev/null & sleep 600 2>&- >&- &")
		eventually(t, "both run", func() bool {
			return fmt.Sprint(do(a.peer, protocol.Commands, protocol.Empty{})[id]) == "[sleep 600 tail]"
		})
		transfer(a, b, id)
		contains(t, b.ask(id, "/context"), "were cut off", "- \"sleep 600\"\n- \"tail\"\n")
		contains(t, b.notices(id), "sleep 600, tail")
		equal(t, "the next briefing", b.ask(id, "/context"), "")
	})
}
