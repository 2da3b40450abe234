package main

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"baton/cmd/internal/rig"
)

// unjoined makes a machine that is in no account, and starts nothing.
func (s site) unjoined(name string) *rig.Machine {
	m := must(rig.NewMachine(s.Baton, s.Dir, rig.Spec{Name: name}))(s.t)
	s.t.Cleanup(m.Close)
	return m
}

// front runs a proxy before the relay. It passes on each request for which check returns 0.
func (s site) front(check func(*http.Request) (status int)) (host string) {
	relay := httputil.NewSingleHostReverseProxy(must(url.Parse(s.URL))(s.t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := check(r); status != 0 {
			w.WriteHeader(status)
		} else {
			relay.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

const password = "s3cr@t/word"

// asksForPassword refuses a request that lacks it in the header.
func asksForPassword(header string, status int) func(*http.Request) int {
	return func(r *http.Request) int {
		if r.Header.Get(header) != "Basic "+base64.StdEncoding.EncodeToString([]byte("team:"+password)) {
			return status
		}
		return 0
	}
}

func (s site) relayCode(m *rig.Machine) string {
	return s.run(m, "relay", "invite", "--data", s.RelayData())
}

// joinFails expects an error that has some words, and no password.
func (s site) joinFails(m *rig.Machine, code, want string, args ...string) {
	s.t.Helper()
	cmd := m.Command(s.t.Context(), s.Baton, append([]string{"join"}, args...)...)
	cmd.Stdin = strings.NewReader(code)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "s3cr") {
		s.t.Errorf("join %s: %v: %s; want %q", args, err, out, want)
	}
}

func TestJoinBehindBasicAuthentication(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	host, laptop, file := s.front(asksForPassword("Authorization", http.StatusUnauthorized)), s.unjoined("laptop"), filepath.Join(s.Dir, "password")
	code := s.relayCode(laptop)
	s.joinFails(laptop, code, "baton join http://USER@"+host, "http://"+host)
	s.joinFails(laptop, code, "--password-file", "http://team@"+host)
	s.joinFails(laptop, code, `refuses the password of "team"`, "http://team:s3cr@"+host)
	s.joinFails(laptop, code, "is not a relay's URL", "http://team:"+password+"@"+host+"?query")
	s.check(os.WriteFile(file, []byte(password+"\r\n"), 0o600))
	must(laptop.Feed(t.Context(), code, "join", "http://team@"+host, "--password-file", file, "--name", "laptop"))(t)

	// A new link still has the password, and the next machine is asked for it.
	s.run(laptop, "stop")
	invitation := s.run(laptop, "--json", "invite")
	other := s.desk(s.unjoined("other")).window(100, 24, "join", gjson.Get(invitation, "url").Str, "--name", "other")
	other.expect("Password:")
	other.press(password + "\r")
	other.expect("Code:")
	other.press(gjson.Get(invitation, "code").Str + "\r")
	other.expect("Joined")
	if shown := invitation + s.run(laptop, "--json", "status") + laptop.Link.Output(); strings.Contains(shown, "s3cr") {
		t.Errorf("the password is in %s", shown)
	}
}

func TestJoinNamesAProxyThatRefusesAndThenTakesTheRightPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	proxy, laptop := s.front(asksForPassword("Proxy-Authorization", http.StatusProxyAuthRequired)), s.unjoined("laptop")
	code, env := s.relayCode(laptop), laptop.Env
	through := func(password string) {
		address := "http://" + url.UserPassword("team", password).String() + "@" + proxy
		laptop.Env = append(slices.Clone(env), "HTTP_PROXY="+address, "HTTPS_PROXY="+address)
	}
	through("s3cr") // the link starts with this one
	for _, relay := range []string{"http://relay.test", "https://relay.test"} {
		s.joinFails(laptop, code, "through the proxy "+proxy+" (407 Proxy Authentication Required): correct the proxy's user and password", relay)
	}
	through(password)
	must(laptop.Feed(t.Context(), code, "join", "http://relay.test"))(t)
	s.run(laptop, "machines")
}

func TestAProxyThatCannotCarryALoginDoesNotSpendTheCode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var fault atomic.Pointer[func(*http.Request)]
	relay := "http://" + s.front(func(r *http.Request) int {
		(*fault.Load())(r)
		return 0
	})
	first := s.unjoined("first")
	code := s.relayCode(first)
	for want, change := range map[string]func(*http.Request){
		"forward the Upgrade and Connection headers": func(r *http.Request) { r.Header.Del("Upgrade") },
		"start the relay with --public-url":          func(r *http.Request) { r.Host = "upstream" },
	} {
		fault.Store(&change)
		s.joinFails(first, code, want, relay)
	}
	must(s.unjoined("second").Feed(t.Context(), code, "join", s.URL))(t)
}
