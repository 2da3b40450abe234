package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"

	"baton/cmd/internal/rig"
	"baton/relay/relaytest"
)

func TestTheManualHasEveryRelayFlag(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/relay.md"))(t))
	newRelayCommand(new(app)).Flags().VisitAll(func(f *pflag.Flag) {
		if !strings.Contains(manual, "`--"+f.Name+"`") && !strings.Contains(manual, "`--"+f.Name+" ") {
			t.Errorf("docs/relay.md lacks --%s", f.Name)
		}
	})
}

// The relay's name does not resolve, so only the proxy, on loopback, can lead to it.
func TestALinkReachesItsRelayThroughHTTPSProxy(t *testing.T) {
	t.Parallel()
	const name = "relay.invalid"
	authority := relaytest.NewAuthority(t)
	cert, key := authority.Issue(t.TempDir(), name)
	baton := must(exec.LookPath("baton"))(t)
	s := site{
		must(rig.Start(t.Context(), baton, t.TempDir(), "--tls-cert", cert,
			"--tls-key", key, "--public-url", name, "--log-level", "debug"))(t), t,
	}
	t.Cleanup(s.Close)

	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		backend, err := net.Dial("tcp", s.Address)
		if err != nil || r.Method != http.MethodConnect || r.Host != name+":443" {
			http.Error(w, "no", http.StatusBadGateway)
			return
		}
		defer backend.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		tunnels.Add(1)
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(backend, client)
			backend.Close()
		}()
		_, _ = io.Copy(client, backend)
	}))
	t.Cleanup(proxy.Close)

	m := must(rig.NewMachine(baton, t.TempDir(), rig.Spec{Name: "laptop"}))(t)
	t.Cleanup(m.Close)
	m.Env = append(m.Env, "HTTPS_PROXY="+proxy.URL)
	code := s.run(m, "relay", "invite", "--data", s.RelayData())
	must(m.Feed(t.Context(), code, "join", name, "--ca-file", authority.File))(t)
	if tunnels.Load() != 3 {
		t.Errorf("trying the relay, joining and connecting took %d tunnels", tunnels.Load())
	}

	log := s.Relay.Output()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the relay logged %q", line)
		}
	}
	if !strings.Contains(log, `"msg":"machine connected"`) || strings.Contains(log, strings.TrimSpace(code)[6:]) {
		t.Errorf("the log lacks a debug line, or has the code:\n%s", log)
	}
}
