//go:build agents

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/wait"
)

// shop is a project whose tests need an ignored file and an install step.
var shop = map[string]string{
	".gitignore":        ".env\nnode_modules\n",
	".env":              "TAX=25\n",
	".npmrc":            "offline=true\naudit=false\nupdate-notifier=false\n",
	"package.json":      `{"name": "shop", "scripts": {"test": "node --env-file=.env test.js"}, "dependencies": {"tax": "file:tax"}}`,
	"package-lock.json": `{"lockfileVersion": 3, "packages": {"": {"dependencies": {"tax": "file:tax"}}, "tax": {}, "node_modules/tax": {"resolved": "tax", "link": true}}}`,
	"tax/package.json":  `{"name": "tax"}`,
	"tax/index.js":      "module.exports = (price) => price * (1 + process.env.TAX / 100)\n",
	"test.js":           "require('assert').equal(require('tax')(8), 10)\nconsole.log('passed')\n",
}

// TestMoveToCloud is the story: leave with three chats at work, have a machine boot for them, answer
// one from another laptop, and bring all home from a machine that has stopped again.
func TestMoveToCloud(t *testing.T) {
	wakes := wait.NewBell()
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if call, _ := io.ReadAll(r.Body); gjson.GetBytes(call, "attempt").Int() == 1 { // the others come during a boot
			wakes.Ring()
		}
	}))
	t.Cleanup(hook.Close)
	s, model, pager := newSite(t, "--wake-url", hook.URL), agenttest.NewModel(t), newPager(t)
	work, home := s.addAgent(rig.Spec{Name: "work"}, "claude", model).Machine, s.add(rig.Spec{Name: "home"})
	s.notify(work, `{"url": "`+pager.url+`"}`)
	code := s.run(work, "invite", "--cloud", "--reusable")
	networks := map[string]bool{s.isolate(work, s.URL, model.URL): true, s.isolate(home, s.URL): true}
	network, exits := s.bootOnCall(wakes, code, model, s.URL, model.URL, pager.url)
	if networks[network] = true; len(networks) != 3 {
		t.Fatalf("the machines are in the networks %v", networks)
	}

	dir := s.repository(work, "shop", "half-done")
	for name, text := range shop {
		s.folder(work, filepath.Join("shop", filepath.Dir(name)))
		s.check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s.check(errors.Join(work.Git(t.Context(), dir, "add", ":!half-done"), work.Git(t.Context(), dir, "commit", "-qm", "shop")))
	gates := map[string]*agenttest.Gate{}
	for chat, policy := range map[string]string{"cart": "approve-all", "search": "approve-all", "billing": "ask"} {
		gates[chat] = model.Hold()
		s.run(work, "new", "--name", chat, "--cwd", dir, "--policy", policy, gates[chat].Directive+agenttest.Run("npm test --silent >"+chat+".out"))
	}
	for _, gate := range gates {
		gate.Await(t)
	}

	w := s.desk(work).window(200, 40, "away")
	w.expect(`the set-up command +npm ci `)
	w.press(keyEnter + "y" + keyEnter)
	w.expect(`^Waking cloud\.`)
	w.expect(`^It is safe to close the lid: 3 chats`)
	work.Close()
	for _, gate := range gates {
		gate.Release() // each continuation quotes its directives
	}

	pager.expect(t, "cart on cloud has finished", "search on cloud has finished", "billing on cloud waits for permission")
	must(home.Feed(t.Context(), "/answer 1\n", "attach", "cloud:billing"))(t)
	if !eventually(func() bool { return len(exits) > 0 }) {
		t.Fatalf("the machine does not exit:\n%s", s.run(home, "ls"))
	}
	s.check(<-exits)

	s.isolate(work, s.URL, model.URL)
	var moves []move.Report
	s.check(work.JSON(t.Context(), &moves, "back"))
	if len(moves) != len(gates) {
		t.Fatalf("the moves are %+v", moves)
	}
	for _, m := range moves {
		if out, _ := os.ReadFile(filepath.Join(dir, m.Name+".out")); m.State != move.Landed || m.Cwd != dir || string(out) != "passed\n" {
			t.Errorf("the tests said %q, and the move is %+v", out, m)
		}
	}
	s.run(work, "send", "billing", "what do you remember?")
	if request := model.Last(t); !request.Has(agenttest.User, "billing.out") || !request.Has(agenttest.Assistant, agenttest.Done) ||
		request.Contains("restored_transcript") {
		t.Errorf("the agent does not remember its work in the cloud:\n%s", request)
	}
}

// bootOnCall runs the image's start script after each call, in a network of its own, and on
// a disk that at first has only the agent's settings. It returns how each run has ended.
func (s site) bootOnCall(calls <-chan struct{}, code string, model *agenttest.Model, urls ...string) (namespace string, exits chan error) {
	disk := filepath.Join(s.Dir, "disk")
	agent := agenttest.Setup(s.t, "claude", disk, model)
	m := must(rig.NewMachine(s.Baton, s.Dir, rig.Spec{
		Name: "cloud", UserHome: disk, Harnesses: map[string]rig.Harness{"claude": {Argv: agent.Argv, Env: agent.EnvMap()}},
	}))(s.t)
	s.t.Cleanup(m.Close)
	image, exits := s.container(m, code), make(chan error, 8)
	return s.inNetwork(urls, func() {
		for {
			select {
			case <-calls:
				boot := m.Command(s.t.Context(), image.Args[0], "--idle-exit", "5s")
				boot.Env, boot.WaitDelay = image.Env, time.Second
				out, err := boot.CombinedOutput()
				if err != nil {
					err = fmt.Errorf("%w: %s", err, out)
				}
				exits <- err
			case <-s.t.Context().Done():
				return
			}
		}
	}), exits
}

// isolate restarts a machine's daemon and link in a network namespace of their
// own, where nothing answers but the given URLs. It returns the namespace's name.
func (s site) isolate(m *rig.Machine, urls ...string) (namespace string) {
	m.Close()
	started := make(chan error)
	namespace = s.inNetwork(urls, func() { started <- errors.Join(m.Daemon.Start(s.t.Context()), m.Link.Start(s.t.Context())) })
	s.check(<-started)
	return namespace
}

// inNetwork has work go on in the background, on a thread in a new network namespace, and returns the name of that.
func (s site) inNetwork(urls []string, work func()) (namespace string) {
	entered := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with the goroutine
		err := s.enterNetwork(urls)
		if err == nil {
			namespace, err = os.Readlink("/proc/thread-self/ns/net")
		}
		if entered <- err; err == nil {
			work()
		}
	}()
	s.check(<-entered)
	return namespace
}

func (s site) enterNetwork(urls []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	if err := agenttest.RaiseLoopback(); err != nil {
		return err
	}
	if _, err := net.Dial("tcp", s.Admin); err == nil {
		return fmt.Errorf("%s can still be reached", s.Admin)
	}
	for _, url := range urls {
		address := strings.TrimPrefix(url, "http://")
		inside, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { inside.Close() })
		go func() { // on another thread, and so in the test's own network
			for in, err := inside.Accept(); err == nil; in, err = inside.Accept() {
				if out, err := net.Dial("tcp", address); err == nil {
					go splice(in, out)
				}
			}
		}()
	}
	return nil
}
