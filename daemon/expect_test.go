package daemon_test

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"baton/daemon/daemontest"
	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// A census counts the agents of a host.
type census struct{ started, running, spokenTo atomic.Int64 }

type overheardAgent struct {
	agent.Process
	spokenTo func()
}

func (a overheardAgent) Write(b []byte) (int, error) {
	a.spokenTo()
	return a.Process.Write(b)
}

func (c *census) take(d *daemontest.Daemon) {
	countAgents(&c.running)(d)
	launch := d.Options.Launch
	d.Options.Launch = func(command agent.Command) (agent.Process, error) {
		defer c.started.Add(1)
		p, err := launch(command)
		return overheardAgent{p, sync.OnceFunc(func() { c.spokenTo.Add(1) })}, err
	}
}

func (c *census) await(t *testing.T, started, running int64) {
	t.Helper()
	eventually(t, "the agents are as many as expected", func() bool { return c.started.Load() == started && c.running.Load() == running })
}

// expectedMove stages a new chat, and tells the target that it last worked at that time.
func expectedMove(a, b *host, activeAt time.Time) *move {
	a.t.Helper()
	id := a.newChat("")
	a.ask(id, "plum")
	return beginMove(a, b, byLink(id)).copy().expect(activeAt)
}

func (m *move) expect(activeAt time.Time) *move {
	m.to.t.Helper()
	do(m.to.peer, protocol.TransferExpect, protocol.ExpectParams{
		ReceiveID: m.receive.ReceiveID, Key: m.linkKey, Cwd: m.to.Project, ActiveAt: activeAt.UnixMilli(), Standby: true,
	})
	return m
}

func TestAnAgentThatStartedAheadServesOnlyIfANewOneWouldBeTheSame(t *testing.T) {
	write := func(name string) func(*host) error {
		return func(b *host) error { return os.WriteFile(filepath.Join(b.Project, name), nil, 0o600) }
	}
	for name, c := range map[string]struct {
		change func(*host) error
		starts int64
	}{
		"other files change":         {write("main.go"), 1},
		"its environment changes":    {write(".envrc"), 2},
		"so does that of its parent": {write("../.env"), 2},
		"its folder is replaced": {func(b *host) error {
			if err := os.Rename(b.Project, b.Project+".old"); err != nil {
				return err
			}
			return os.Mkdir(b.Project, 0o700)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var agents census
			a, b := start(t), start(t, agents.take)
			m := expectedMove(a, b, time.Now()).expect(time.Now())
			agents.await(t, 1, 1)
			check(t, c.change(b))
			equal(t, "agents spoken to before the landing", agents.spokenTo.Load(), 0)
			m.finish().commit()
			equal(t, "what the agent recalls", b.ask(m.manifest.SessionID, "/recall"), "plum")
			agents.await(t, c.starts, 1)
			equal(t, "agents spoken to", agents.spokenTo.Load(), 1)
		})
	}
}

func TestFewAgentsStartAheadAndNoneStays(t *testing.T) {
	t.Parallel()
	var agents census
	a, b := start(t), start(t, agents.take)
	idle := expectedMove(a, b, time.Now().Add(-11*time.Minute))
	refused(b.peer, protocol.TransferExpect, protocol.ExpectParams{ReceiveID: idle.receive.ReceiveID, Cwd: b.Project}, "transfer.key: ")
	first, second := expectedMove(a, b, time.Now()), expectedMove(a, b, time.Now())
	expectedMove(a, b, time.Now())
	agents.await(t, 2, 2)
	first.forget()
	agents.await(t, 2, 1)
	second.forget()
	agents.await(t, 2, 0)

	var brief census
	c := start(t, brief.take, idleAfter("200ms"))
	expectedMove(a, c, time.Now().Add(time.Hour)) // by a clock that is ahead
	brief.await(t, 1, 0)
}
