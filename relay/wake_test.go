package relay_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/relay"
	rt "baton/relay/relaytest"
	"baton/relay/store"
)

// wakeHook returns the setup for a wake URL that fails its first calls, and what it is sent.
func wakeHook(t *testing.T, failures int) (func(*relay.Options), <-chan relay.WakeCall) {
	calls := make(chan relay.WakeCall, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call relay.WakeCall
		if err := json.NewDecoder(r.Body).Decode(&call); err != nil || r.Method != http.MethodPost ||
			r.Header.Get("Authorization") != "Bearer sesame" {
			t.Errorf("the call is a %s with %q: %v", r.Method, r.Header, err)
		}
		calls <- call
		if call.Attempt <= failures {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(hook.Close)
	token := filepath.Join(t.TempDir(), "token")
	rt.Check(t, os.WriteFile(token, []byte("sesame\n"), 0o600))
	return func(o *relay.Options) { o.Wake = relay.Wake{URL: hook.URL, TokenFile: token} }, calls
}

func TestTheWakeURLIsCalledUntilItTakesTheCall(t *testing.T) {
	t.Parallel()
	setup, calls := wakeHook(t, 2)
	site := rt.Start(t, setup)
	laptop, _, _ := park(site, 1<<10) // for a personal machine, which nobody can start
	cloud := site.Join("builder", laptop.Invite(trust.Cloud))
	cloud.Sleep()
	laptop.AwaitPeer(cloud, false)
	report := laptop.Await(laptop.Move(laptop.Chat("build", 100<<10), cloud), move.Parked)
	laptop.Sleep()
	site.Nodes[0].Restart()

	for call := (relay.WakeCall{}); call.Attempt < 3; {
		before := call.Attempt
		call = rt.Receive(t, "a call", calls)
		if call.Machine != "builder" || call.Move.String() != report.MoveID || call.Account == (trust.Hash{}) ||
			call.Attempt <= before {
			t.Fatalf("after attempt %d, the call is %+v", before, call)
		}
	}
	rt.Eventually(t, "the headline tells of the failures", func() bool {
		return found(overviewOf(t, site.Nodes[0]).Headline.Title, "wake calls? failed")
	})
	cloud.Wake()
	cloud.AwaitChat("build")
	if len(calls) > 0 {
		t.Errorf("the call was made again: %+v", <-calls)
	}
}

func TestACallThatARestartCutsIsSoonMadeAgain(t *testing.T) {
	t.Parallel()
	called := make(chan struct{}, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then is a hang-up noticed
		called <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(hook.Close)
	site := rt.Start(t, func(o *relay.Options) { o.Wake.URL = hook.URL })
	laptop := site.Join("laptop", site.Code())
	cloud := site.Join("builder", laptop.Invite(trust.Cloud))
	cloud.Sleep()
	laptop.AwaitPeer(cloud, false)
	laptop.Await(laptop.Move(laptop.Chat("build", 1<<10), cloud), move.Parked)
	rt.Receive(t, "a call", called)

	node := site.Nodes[0]
	node.Options.Wake.URL = "" // so that no further call changes what is stored
	node.Restart()
	account := node.Store().Moves.All()[0].Account
	rt.Check(t, node.Store().Wakes.Update(t.Context(), account, "builder", func(w *store.Wake) {
		if wait := time.Until(w.Next); w.Calls == 0 || wait > time.Second {
			t.Errorf("after %d calls, the next is %v away", w.Calls, wait)
		}
	}))
}

func TestACommandWakesACloudMachineEachTimeThatItHasStopped(t *testing.T) {
	t.Parallel()
	setup, calls := wakeHook(t, 0)
	site := rt.Start(t, setup)
	laptop, desktop := site.Pair()
	cloud := site.Join("builder", laptop.Invite(trust.Cloud))
	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	if _, err := laptop.Link.Order(t.Context(), link.OrderParams{Chat: "desktop:any", To: trust.Here}); err == nil || len(calls) > 0 {
		t.Fatalf("a personal machine that is offline gave %v, and %d calls", err, len(calls))
	}

	for _, chat := range []string{"first", "second"} {
		cloud.Chat(chat, 0)
		cloud.Sleep()
		laptop.AwaitPeer(cloud, false)
		ordered := make(chan move.Report, 1)
		go func() {
			report, err := laptop.Link.Order(t.Context(), link.OrderParams{
				Chat: "builder:" + chat, To: trust.Here, Cwd: laptop.Daemon.Project, NoWorkspace: true,
			})
			if ordered <- report; err != nil {
				t.Error(err)
			}
		}()
		if call := rt.Receive(t, "a call", calls); call.Machine != "builder" || call.Attempt != 1 || call.Move != uuid.Nil {
			t.Fatalf("for the %s chat, the call is %+v", chat, call)
		}
		cloud.Wake()
		laptop.Await(rt.Receive(t, "an order", ordered), move.Landed)
		for len(calls) > 0 { // repeats, if the boot was slow
			<-calls
		}
	}
}
