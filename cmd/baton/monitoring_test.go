package main

import (
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
)

// A slowMachine reaches the relay over a line that takes a megabyte a second.
type slowMachine struct {
	*rig.Machine
	line *shaper.Line
}

func (s site) addSlow(name string) slowMachine {
	s.t.Helper()
	line := shaper.New(shaper.Shape{BitsPerSecond: 8e6})
	s.t.Cleanup(line.Close)
	address := must(line.Proxy("127.0.0.1:0", strings.TrimPrefix(s.URL, "http://")))(s.t)
	return slowMachine{s.add(rig.Spec{Name: name, URL: "http://" + address}), line}
}

// heavyChat makes a chat with uncommitted work that does not compress.
func (s site) heavyChat(m *rig.Machine, name string, megabytes int) {
	s.t.Helper()
	dir, noise := s.repository(m, name, "notes"), make([]byte, megabytes*1e6)
	rand.Read(noise)
	s.check(os.WriteFile(filepath.Join(dir, "noise"), noise, 0o600))
	s.run(m, "new", "--name", name, "--cwd", dir)
}

// lightChat makes a chat in the machine's home folder.
func (s site) lightChat(m *rig.Machine, name string) {
	s.t.Helper()
	s.run(m, "new", "--name", name, "--cwd", m.UserHome)
}

// refusedMove makes a move that is given back with the reason "folder".
func (s site) refusedMove(m *rig.Machine, chat, to string) {
	s.t.Helper()
	out, _ := m.Run(s.t.Context(), "--json", "move", chat, "--to", to, "--cwd", "/outside/of/its/roots")
	if gjson.Get(out, "reason").String() != "folder" {
		s.t.Fatalf("the move is %s", out)
	}
}

// strandChat freezes a chat, and has its source vanish before the move is decided.
// The target must be offline, so that all of the chat is sent while it is frozen.
func (s site) strandChat(m slowMachine, to string) {
	s.t.Helper()
	s.heavyChat(m.Machine, "stranded", 4)
	m.line.Reshape(shaper.Shape{BitsPerSecond: 1e6})
	s.run(m.Machine, "move", "stranded", "--to", to, "--no-wait")
	if !eventually(func() bool {
		return gjson.Get(s.run(m.Machine, "--json", "moves"), "0.progress.phase").String() == "freeze"
	}) {
		s.t.Fatalf("the chat did not freeze: %s", s.run(m.Machine, "--json", "moves"))
	}
	m.Link.Kill()
	m.line.Reshape(shaper.Shape{})
}

func (s site) dashboardLink() string {
	s.t.Helper()
	operator := must(rig.NewMachine(s.Baton, s.t.TempDir(), rig.Spec{Name: "operator"}))(s.t)
	return gjson.Get(s.run(operator, "--json", "relay", "dashboard", "--data", s.RelayData()), "url").String()
}

// fetch returns the status and the body of a GET.
func fetch(t *testing.T, url, token string) (int, string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func TestDashboardLinkOpensOnlyTheDashboard(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	origin, token, _ := strings.Cut(s.dashboardLink(), "/#token=")
	for _, c := range []struct {
		path, token string
		want        int
	}{
		{"/", "", http.StatusOK},
		{"/api/overview", token, http.StatusOK},
		{"/api/machines", token, http.StatusOK},
		{"/api/moves?q=%3Cb%3E", token, http.StatusOK},
		{"/api/moves?after=x", token, http.StatusBadRequest},
		{"/api/moves?only=good", token, http.StatusBadRequest},
		{"/api/search/machines?after=-1", token, http.StatusBadRequest},
		{"/api/search/accounts?after=9223372036854775807", token, http.StatusOK},
		{"/api/move?id=x", token, http.StatusNotFound},
		{"/api/account?id=x", token, http.StatusNotFound},
		{"/api/moves", "", http.StatusUnauthorized},
		{"/api/overview?range=1y", token, http.StatusBadRequest},
		{"/api/overview", "", http.StatusUnauthorized},
		{"/api/overview?token=" + token, "", http.StatusUnauthorized},
		{"/api/machines", token + "0", http.StatusUnauthorized},
		{"/api/v1/accounts", token, http.StatusUnauthorized},
		{"/debug/pprof/", token, http.StatusUnauthorized},
	} {
		if status, body := fetch(t, origin+c.path, c.token); status != c.want {
			t.Errorf("%s with the token %q: %d %s", c.path, c.token, status, body)
		}
	}
	if status, _ := fetch(t, s.URL+"/api/overview", token); status != http.StatusNotFound {
		t.Errorf("the public listener answers %d", status)
	}
	if strings.Contains(s.Relay.Output(), token) {
		t.Error("the token is in the log")
	}
}

func TestWatchShowsAMoveAdvanceAndLand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	laptop, _ := s.addSlow("laptop"), s.add(rig.Spec{Name: "desktop"})
	screen := s.desk(laptop.Machine).window(120, 20, "moves", "--watch")
	lines := s.desk(laptop.Machine).window(2000, 20, "moves", "--watch", "--json")
	screen.expect(`No moves yet`)

	s.heavyChat(laptop.Machine, "shop", 30)
	s.run(laptop.Machine, "move", "shop", "--to", "desktop", "--no-wait")
	screen.expect(`^1 moving[^$]*shop +laptop +desktop +moving .* [1-9]\d?%, [\d.]+ [KM]B/s`)
	lines.expect(`"state":"moving"`)
	laptop.line.Reshape(shaper.Shape{})
	screen.expect(`^0 moving, 0 parked, 1 landed[^$]*shop .* landed .* frozen for`)
	lines.expect(`"state":"landed"`)

	laptop.Link.Stop()
	screen.expect(`The link is not running`)
	s.check(laptop.Link.Start(t.Context()))
	screen.expect(`1 landed`)
	screen.press("\x03")
	if screen.exitCode() != exitDone {
		t.Errorf("Ctrl-C ended the watch with %d", screen.exitCode())
	}
}

func TestDemoOffersItsDashboard(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "{}")
	scratch := t.TempDir()
	d.env = append(d.env, "TMPDIR="+scratch)
	w := d.window(200, 100, "demo")
	defer func() { _ = w.cmd.Process.Signal(os.Interrupt); <-w.closed }() // a demo that is killed would leave its processes
	w.expect(`\[y/N\]`)
	w.press("y\n")
	_, link, _ := strings.Cut(w.expect(`Ctrl-C ends the demo`), "The dashboard is at")
	origin, token, _ := strings.Cut(strings.Fields(link)[0], "/#token=")
	var overview string
	if !eventually(func() bool {
		_, overview = fetch(t, origin+"/api/overview", token)
		return gjson.Get(overview, "recent.#").Int() >= 2
	}) {
		t.Errorf("the second chat does not move: %s\n%s", overview, w.text())
	}
	w.press("\x03")
	if w.exitCode() != exitDone || len(must(os.ReadDir(scratch))(t)) > 0 {
		t.Errorf("the demo did not end cleanly:\n%s", w.text())
	}
}
