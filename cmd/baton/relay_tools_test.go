//go:build tools

package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/relay/relaytest"
	"baton/relay/store/natstest"
)

// startServer runs a program until the test's end, and waits until it listens.
func startServer(t *testing.T, address string, args ...string) *rig.Process {
	t.Helper()
	p := &rig.Process{Args: args, Env: []string{}, Log: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(p.Stop)
	restartServer(t, p, address)
	return p
}

func restartServer(t *testing.T, p *rig.Process, address string) {
	t.Helper()
	relaytest.Check(t, p.Start(t.Context()))
	if !eventually(func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}) {
		t.Fatalf("%s does not listen:\n%s", p.Args[0], p.Output())
	}
}

// noisyChat makes a chat of a few MB that do not compress, with a prompt to remember.
func (s site) noisyChat(m *rig.Machine, name string) {
	s.t.Helper()
	s.run(m, "new", "--name", name, "--cwd", s.folder(m, name))
	noise := make([]byte, 1<<20)
	rand.Read(noise)
	must(m.Feed(s.t.Context(), "/say ok\nNoise "+base64.RawURLEncoding.EncodeToString(noise), "send", name, "-"))(s.t)
}

// documentedProxy is the nginx configuration in the manual, so that what is tested is what people copy.
func documentedProxy(t *testing.T) string {
	t.Helper()
	manual := must(os.ReadFile("../../docs/relay.md"))(t)
	return string(regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)[1])
}

func TestAMoveAndAnIdleLinkSurviveNginx(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = must(exec.LookPath("/usr/sbin/nginx"))(t)
	}
	dir, authority, front := t.TempDir(), relaytest.NewAuthority(t), natstest.FreeAddresses(1)[0]
	public := "https://" + front + "/baton"
	s := site{
		must(rig.Start(t.Context(), must(exec.LookPath("baton"))(t), t.TempDir(),
			"--public-url", public, "--trusted-proxies", "127.0.0.1"))(t), t,
	}
	t.Cleanup(s.Close)

	cert, key := authority.Issue(dir)
	server := strings.NewReplacer("443", front, "127.0.0.1:7420", s.Address,
		"/etc/ssl/relay/cert.pem", cert, "/etc/ssl/relay/key.pem", key).Replace(documentedProxy(t))
	const config = `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http { access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
`
	s.check(os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config+server+"}\n"), 0o600))
	startServer(t, front, program, "-e", "stderr", "-p", dir, "-c", "nginx.conf")

	join := []string{"--ca-file", authority.File}
	laptop, desktop := s.add(rig.Spec{Name: "laptop", JoinFlags: join}), s.add(rig.Spec{Name: "desktop", JoinFlags: join})
	s.noisyChat(laptop, "fix")
	s.move(laptop, "fix", "--to", "desktop", "--cwd", s.folder(desktop, "fix"))

	time.Sleep(65 * time.Second) // nginx closes a connection that is silent for 60 s
	s.move(desktop, "fix", "--to", "laptop")
	for _, m := range []*rig.Machine{laptop, desktop} {
		if log := m.Link.Output(); strings.Count(log, `msg="connected to the relay"`) != 1 {
			t.Errorf("%s did not keep its one connection:\n%s", m.Name, log)
		}
	}

	// A link that is started on demand has the authority too.
	desktop.Link.Stop()
	if machines := s.run(desktop, "machines", "--json"); strings.Count(machines, `"online":true`) != 2 {
		t.Errorf("the machines are %s", machines)
	}
}

func TestKillingARelayNodeAndANATSNodeLosesNoMove(t *testing.T) {
	t.Parallel()
	dir, baton := t.TempDir(), must(exec.LookPath("baton"))(t)
	program := filepath.Join(dir, "nats-server")
	if out, err := exec.Command("go", "build", "-o", program, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cluster := must(natstest.New(dir, 3, ""))(t)
	natsAddress := func(i int) string { return strings.TrimPrefix(cluster.Servers[i].URL, "nats://") }
	var servers []*rig.Process
	for i, server := range cluster.Servers {
		servers = append(servers, startServer(t, natsAddress(i), program, "-c", server.Config))
	}
	var nodes []*rig.Rig
	for i, address := range natstest.FreeAddresses(3) {
		node := must(rig.Start(t.Context(), baton, filepath.Join(dir, fmt.Sprint("node", i)),
			"--nats", cluster.Servers[i].URL, "--drain-time", "1s"))(t)
		t.Cleanup(node.Close)
		// From here on it has a port that nothing takes while it is down.
		node.Relay.Stop()
		node.Address, node.Relay.Args = address, append(node.Relay.Args, "--listen", address, "--admin", "127.0.0.1:0")
		nodes = append(nodes, node)
	}
	startNode := func(node *rig.Rig) {
		before := strings.Count(node.Relay.Output(), "relay is up")
		restartServer(t, node.Relay, node.Address)
		relaytest.Eventually(t, "the node is up", func() bool { return strings.Count(node.Relay.Output(), "relay is up") > before })
	}
	for _, node := range nodes {
		startNode(node)
	}
	proxy := func(backends ...string) *relaytest.Proxy {
		p := must(relaytest.NewProxy(func() []string { return backends }))(t)
		t.Cleanup(p.Close)
		return p
	}
	balancer := proxy(nodes[0].Address, nodes[1].Address, nodes[2].Address)
	line := proxy(balancer.Address()) // the desktop's, which holds a move half way
	s := site{nodes[0], t}
	laptop, desktop := s.add(rig.Spec{Name: "laptop", URL: balancer.URL()}), s.add(rig.Spec{Name: "desktop", URL: line.URL()})

	midMove := func(chat string, trouble func()) {
		t.Log(chat)
		s.noisyChat(laptop, chat)
		relaytest.Eventually(t, "both are online", func() bool {
			machines, _ := laptop.Run(t.Context(), "machines", "--json")
			return strings.Count(machines, `"online":true`) == 2
		})
		stalled := line.Down.StallAfter(300 << 10)
		var report move.Report
		s.check(laptop.JSON(t.Context(), &report, "move", chat, "--to", "desktop", "--cwd", s.folder(desktop, chat), "--no-wait"))
		relaytest.Receive(t, "the move to be half way", stalled)
		trouble()
		line.Down.Resume()
		relaytest.Eventually(t, "the move has ended", func() bool {
			var reports []move.Report
			s.check(laptop.JSON(t.Context(), &reports, "moves"))
			report = reports[0]
			return report.State.Ended()
		})
		if memory := s.run(desktop, "send", chat, "/recall"); report.State != move.Landed || !strings.Contains(memory, "Noise") {
			t.Fatalf("the move is %+v", report)
		}
	}
	// Each node and each server has its turn, so the two machines' nodes and the streams' leaders all do.
	for i, node := range nodes {
		midMove(fmt.Sprint("killed", i), func() {
			node.Relay.Kill()
			servers[i].Kill()
		})
		restartServer(t, servers[i], natsAddress(i))
		startNode(node)
	}
	midMove("rolled", func() {
		for i, node := range nodes {
			servers[i].Stop()
			restartServer(t, servers[i], natsAddress(i))
			node.Relay.Stop()
			startNode(node)
		}
	})
}
