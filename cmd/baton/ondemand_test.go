package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
)

// A pager collects notices.
type pager struct {
	url string

	mu       sync.Mutex
	messages []string
}

func newPager(t *testing.T) *pager {
	p := new(pager)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.messages = append(p.messages, gjson.GetBytes(body, "message").Str)
	}))
	t.Cleanup(hook.Close)
	p.url = hook.URL
	return p
}

// expect waits until the pager has had just these notices, in any order, and clears them.
func (p *pager) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	eventually(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		got, p.messages = append(got, p.messages...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the notices are %q, and not %q", got, want)
	}
}

func (s site) notify(m *rig.Machine, setting string) {
	path := filepath.Join(m.Home.Dir, "config.json")
	config := strings.TrimSuffix(string(must(os.ReadFile(path))(s.t)), "}")
	s.check(os.WriteFile(path, []byte(config+`,"notify":`+setting+"}"), 0o600))
}

// An onDemand is a site whose cloud machine is the image's script, run by the example of a wake handler.
type onDemand struct {
	site
	laptop, cloud *rig.Machine
	handler       *rig.Process
}

func newOnDemand(t *testing.T, idle string) onDemand {
	// The relay needs the URL before there is an account, and the handler needs the account.
	var behind atomic.Pointer[url.URL]
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind.Load()) }})
	t.Cleanup(front.Close)
	token, program := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "wake")
	must(0, os.WriteFile(token, []byte("sesame\n"), 0o600))(t)
	must(exec.Command("go", "build", "-ldflags=-s", "-o", program, "baton/deploy/wake").Output())(t)

	s := onDemand{site: newSite(t, "--wake-url", front.URL, "--wake-token-file", token)}
	s.laptop, s.cloud = s.add(rig.Spec{Name: "laptop"}), s.unjoined("disk")
	account := gjson.Get(s.run(s.laptop, "--json", "relay", "accounts", "--data", s.RelayData()), "0.id").Str
	s.handler = s.container(s.cloud, s.run(s.laptop, "invite", "--cloud", "--reusable"))
	s.handler.Args = []string{program, "-listen", "127.0.0.1:0", "-account", account, "-token-file", token, s.handler.Args[0], "--idle-exit", idle}
	s.check(s.handler.Start(t.Context()))
	t.Cleanup(s.handler.Stop)
	address := regexp.MustCompile(`listening on (\S+)\n`)
	if !eventually(func() bool { return address.MatchString(s.handler.Output()) }) {
		t.Fatalf("the handler did not start: %s", s.handler.Output())
	}
	behind.Store(must(url.Parse(address.FindStringSubmatch(s.handler.Output())[1]))(t))
	return s
}

// awaitStop returns how often the machine has run, once it has exited with 0 and left no process.
func (s onDemand) awaitStop() (runs int) {
	s.t.Helper()
	if !eventually(func() bool {
		log := s.handler.Output()
		runs = strings.Count(log, "starting the machine")
		return strings.HasSuffix(log, "the machine has stopped\n") && s.run(s.cloud, "--json", "status") == `{"daemon":null,"link":null}`+"\n"
	}) {
		s.t.Fatalf("the machine did not stop:\n%s", s.handler.Output())
	}
	return runs
}

// land moves a chat, and waits for the end: a move that meets the machine on its way down is parked first.
func (s onDemand) land(args ...string) {
	s.t.Helper()
	s.run(s.laptop, append([]string{"move"}, args...)...)
	var latest move.Report
	if !eventually(func() bool {
		latest = must(s.laptop.LatestMove(s.t.Context()))(s.t)
		return latest.State.Ended()
	}) || latest.State != move.Landed {
		s.t.Fatalf("the move is %+v:\n%s", latest, s.handler.Output())
	}
}

func TestACloudMachineBootsOnDemandTellsAndExitsWhenIdle(t *testing.T) {
	t.Parallel()
	s, pager := newOnDemand(t, "2s"), newPager(t)
	ran := filepath.Join(s.Dir, "ran")
	s.notify(s.laptop, `{"url":"`+pager.url+`","command":["sh","-c","echo $BATON_MESSAGE >>$0","`+ran+`"]}`)
	s.run(s.laptop, "doctor", "--notify")
	pager.expect(t, "Baton on laptop can send notices")

	s.lightChat(s.laptop, "fix")
	out, _ := s.laptop.Command(t.Context(), s.Baton, "move", "fix", "--to", "cloud", "--cwd", "/outside/of/its/roots").CombinedOutput()
	if !regexp.MustCompile(`^Waking cloud\. .*\n(Still .*\n)*cloud is up, after `).Match(out) {
		t.Fatalf("the first move said:\n%s\n%s", out, s.handler.Output())
	}
	pager.expect(t, "fix on laptop did not move")

	s.land("fix", "--to", "cloud", "--cwd", "~")
	s.run(s.laptop, "send", "cloud:fix", "--no-wait", "/ask")
	pager.expect(t, "fix on cloud waits for permission")
	must(s.laptop.Feed(t.Context(), "/answer 1\n", "attach", "fix"))(t)

	// Neither the standby at home nor a listing keeps it up or wakes it.
	s.desk(s.laptop).await(`#(machine=="cloud").name`, "")
	runs := s.awaitStop()
	s.run(s.laptop, "ls")
	if said := s.run(s.laptop, "send", "cloud:fix", "/say awake"); said != "awake\n" || s.awaitStop() <= runs {
		t.Fatalf("after %d runs it said %q:\n%s", runs, said, s.handler.Output())
	}
	s.land("fix", "--to", "here")
	if told := string(must(os.ReadFile(ran))(t)); told != "Baton on laptop can send notices\nfix on laptop did not move\n" {
		t.Errorf("the laptop's command was told:\n%s", told)
	}
}

func TestACommandInTheBackgroundKeepsAMachineUp(t *testing.T) {
	t.Parallel()
	m := must(rig.NewMachine(must(exec.LookPath("baton"))(t), t.TempDir(), rig.Spec{Name: "vm"}))(t)
	t.Cleanup(m.Close)
	gate := filepath.Join(m.UserHome, "gate")
	must(0, syscall.Mkfifo(gate, 0o600))(t)
	must(m.Run(t.Context(), "new", "--name", "fix"))(t)
	must(m.Run(t.Context(), "send", "fix", "/run cat gate >/dev/null 2>&1 &"))(t)
	input := must(os.OpenFile(gate, os.O_WRONLY, 0))(t) // returns once the command runs
	daemon := must(m.Dial(t.Context()))(t)
	defer daemon.Close()
	stops := func() bool {
		return must(protocol.StopIfIdle.Call(t.Context(), daemon, protocol.IdleParams{}))(t).Stopping
	}
	for range 10 {
		if time.Sleep(2 * time.Millisecond); stops() {
			t.Fatal("it stopped")
		}
	}
	if input.Close(); !eventually(stops) {
		t.Error("it did not stop after the command")
	}
}

func TestADeadWakeURLFailsTheCommandAndIsCounted(t *testing.T) {
	t.Parallel()
	hook := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(hook.Close)
	s := newSite(t, "--wake-url", hook.URL)
	laptop := s.add(rig.Spec{Name: "laptop"})
	s.run(laptop, "invite", "--cloud", "--reusable")
	s.lightChat(laptop, "fix")
	if _, err := laptop.Run(t.Context(), "move", "fix", "--to", "cloud"); err == nil || !strings.Contains(err.Error(), "wake URL failed 4 times") {
		t.Errorf("the move gave %v", err)
	}
	s.run(laptop, "send", "fix", "/say still here")
	response, err := http.Get("http://" + s.Admin + "/metrics")
	s.check(err)
	defer response.Body.Close()
	if metrics := must(io.ReadAll(response.Body))(t); !regexp.MustCompile(`baton_wake_calls_total{outcome="failed"} [4-9]`).Match(metrics) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
}
