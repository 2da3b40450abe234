package relaytest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net"
	"path/filepath"
	"slices"
	"testing"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// A Machine is a daemon and a link. The test's end stops both.
type Machine struct {
	Name   string
	Daemon *daemontest.Daemon
	Link   *link.Client // nil while the machine sleeps
	Proxy  *Proxy       // its own way to the relay, if a site made the machine

	t    testing.TB
	stop func()
}

// NewMachine starts a machine that has joined nothing.
func NewMachine(t testing.TB, name string) *Machine {
	t.Helper()
	m := &Machine{t: t, Name: name, Daemon: daemontest.Start(t)}
	t.Cleanup(m.Sleep)
	m.Wake()
	return m
}

// Join starts a machine, and has it join with a code by way of the given nodes, or any.
func (s *Site) Join(name, code string, nodes ...*Node) *Machine {
	s.t.Helper()
	proxy := s.Proxy(nodes...)
	m := NewMachine(s.t, name)
	m.Proxy = proxy
	Must(m.Link.Join(s.t.Context(), link.JoinParams{URL: proxy.URL(), Code: code, Name: name}))(s.t)
	return m
}

// Pair opens an account with two personal machines, on the first node and the last.
func (s *Site) Pair() (laptop, desktop *Machine) {
	s.t.Helper()
	laptop = s.Join("laptop", s.Code(), s.Nodes[0])
	return laptop, s.Join("desktop", laptop.Invite(trust.Personal), s.Nodes[len(s.Nodes)-1])
}

// Invite returns a code for another machine of the account.
func (m *Machine) Invite(role trust.Role) string {
	m.t.Helper()
	return Must(m.Link.Invite(m.t.Context(), role))(m.t).Code
}

// Wake starts the link.
func (m *Machine) Wake() {
	m.t.Helper()
	home := Must(client.HomeAt(m.Daemon.Home))(m.t)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	options := link.Options{Home: home, Version: "test", Log: Log(m.t, m.Name)}
	options.Daemon = func(ctx context.Context) (*client.Client, error) {
		return client.Dial(ctx, m.Daemon.Socket, client.Options{})
	}
	go func() { ended <- link.Run(ctx, options) }()
	m.stop = func() {
		cancel()
		if err := <-ended; err != nil {
			m.t.Errorf("the link of %s: %v", m.Name, err)
		}
		awaitUnlocked(m.t, filepath.Join(home.Dir, "link.lock"))
	}
	Eventually(m.t, "the link listens", func() bool {
		socket, err := net.Dial("unix", home.Link.Socket)
		if err == nil {
			m.Link = link.NewClient(socket)
		}
		return err == nil
	})
}

// Sleep stops the link, if it runs. The daemon goes on.
func (m *Machine) Sleep() {
	if m.Link != nil {
		m.Link.Close()
	}
	if stop := m.stop; stop != nil {
		m.stop, m.Link = nil, nil
		stop()
	}
}

// Status describes the link.
func (m *Machine) Status() link.Status {
	m.t.Helper()
	return Must(m.Link.Status(m.t.Context()))(m.t)
}

// AwaitPeer waits until the machine is connected, and sees another as online or offline.
func (m *Machine) AwaitPeer(other *Machine, online bool) {
	m.t.Helper()
	Eventually(m.t, m.Name+" has news of "+other.Name, func() bool {
		machines, _ := m.Link.Machines(m.t.Context()) // it fails while the relay is away
		return slices.ContainsFunc(machines, func(peer link.Machine) bool { return peer.Name == other.Name && peer.Online == online })
	})
}

func (m *Machine) dial() *client.Client {
	m.t.Helper()
	return Must(client.Dial(m.t.Context(), m.Daemon.Socket, client.Options{}))(m.t)
}

// Chat makes a chat that is at least size bytes on the wire, and returns its name.
func (m *Machine) Chat(name string, size int) string {
	m.t.Helper()
	c, ctx := m.dial(), m.t.Context()
	defer c.Close()
	Must(c.NewChat(ctx, m.Daemon.Project, protocol.NewOptions{Name: name}))(m.t)
	for ; size > 0; size -= 512 << 10 {
		noise := make([]byte, min(size, 512<<10))
		rand.Read(noise)
		prompt := Must(c.Send(ctx, name, "/say ok\nNoise "+base64.RawURLEncoding.EncodeToString(noise)))(m.t)
		Must(prompt.Wait(ctx))(m.t)
	}
	return name
}

// Holds reports whether the machine has the chat, and may run it.
func (m *Machine) Holds(chat string) bool {
	m.t.Helper()
	c := m.dial()
	defer c.Close()
	return slices.ContainsFunc(Must(c.Chats(m.t.Context()))(m.t), func(s protocol.Summary) bool {
		return s.Name == chat && !s.Moving && s.MovedTo == nil
	})
}

// Move orders a move, and does not wait for it.
func (m *Machine) Move(chat string, to *Machine) move.Report {
	m.t.Helper()
	return Must(m.Link.Order(m.t.Context(), link.OrderParams{Chat: chat, To: to.Name, Cwd: to.Daemon.Project, NoWorkspace: true}))(m.t)
}

// Await waits until a move is in a state, and fails if it ends in another.
func (m *Machine) Await(report move.Report, state move.State) move.Report {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), Patience)
	defer cancel()
	for report = (move.Report{MoveID: report.MoveID}); report.State != state; {
		next, err := m.Link.Watch(ctx, report)
		if err != nil || report.State.Ended() {
			m.t.Fatalf("on %s the move is not %s (%v): %+v", m.Name, state, err, report)
		}
		report = next
	}
	return report
}

// AwaitChat waits until the machine holds a chat.
func (m *Machine) AwaitChat(chat string) {
	m.t.Helper()
	Eventually(m.t, m.Name+" holds "+chat, func() bool { return m.Holds(chat) })
}

// Lands waits until a move has landed, and checks that its target alone holds the chat.
func (m *Machine) Lands(report move.Report, on *Machine) move.Report {
	m.t.Helper()
	report = m.Await(report, move.Landed)
	if source, target := m.Holds(report.Name), on.Holds(report.Name); source || !target {
		m.t.Fatalf("after landing, the source holds the chat: %t, and the target: %t", source, target)
	}
	return report
}
