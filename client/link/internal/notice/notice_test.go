package notice

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"text/template"
	"time"

	"baton/client"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/durable"
	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
)

func TestStoredFormats(t *testing.T) { durabletest.Pin(t, stateFormat) }

// A desk is a daemon with a notifier, whose URL leads to a hook.
type desk struct {
	*daemontest.Daemon
	t        *testing.T
	url      string
	status   atomic.Int32 // that the hook answers; it hangs on -1
	tried    chan payload // gets what it does not take
	taken    chan payload
	notifier *Notifier
	stop     func()
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	d := &desk{Daemon: daemontest.Start(t), t: t, tried: make(chan payload, 100), taken: make(chan payload, 100)}
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p payload
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &p)
		switch status := int(d.status.Load()); status {
		case 0:
			d.taken <- p
		case -1:
			d.tried <- p
			<-r.Context().Done()
		default:
			w.WriteHeader(status)
			d.tried <- p
		}
	}))
	t.Cleanup(hook.Close)
	d.url = hook.URL
	d.configure(protocol.Notify{URL: d.url, Detail: true}, daemontest.Argv())
	d.start()
	t.Cleanup(func() { d.stop() })
	return d
}

func (d *desk) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) configure(to protocol.Notify, argv []string) {
	text, _ := json.Marshal(struct {
		Notify    protocol.Notify           `json:"notify"`
		Harnesses map[string]config.Harness `json:"harnesses"`
	}{to, map[string]config.Harness{daemontest.Harness: {Argv: argv, Family: "claude"}}})
	d.check(durable.WriteFile(filepath.Join(d.Home, config.File), text))
}

func (d *desk) dial(ctx context.Context) (*client.Client, error) {
	return client.Dial(ctx, d.Socket, client.Options{})
}

func (d *desk) start() {
	ctx, cancel := context.WithCancel(context.Background())
	daemon := &client.Redialer{Dial: d.dial}
	n := Open(ctx, Options{
		File: filepath.Join(d.Home, "notices.json"), Log: slog.New(slog.DiscardHandler), Daemon: daemon, Machine: func() string { return "vm" },
	})
	n.background.Go(func() { n.Watch(d.dial) })
	d.notifier, d.stop = n, func() {
		cancel()
		n.Close()
		daemon.Close()
	}
}

func (d *desk) await(holds func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatal("it did not come about")
		}
	}
}

// attended starts a chat on a connection that stays attached. Its prompts run once it is let go.
func (d *desk) attended(name string, prompts ...string) (c *client.Client, letGo func()) {
	c, err := d.dial(d.t.Context())
	d.check(err)
	d.t.Cleanup(func() { c.Close() })
	_, err = c.NewChat(d.t.Context(), d.Project, protocol.NewOptions{Name: name})
	d.check(err)
	for _, prompt := range append([]string{"/wait " + name}, prompts...) {
		_, err = c.Send(d.t.Context(), name, prompt)
		d.check(err)
	}
	return c, func() { d.check(os.WriteFile(filepath.Join(d.Project, name), nil, 0o600)) }
}

func (d *desk) detach(c *client.Client, name string) {
	_, err := protocol.Detach.Call(d.t.Context(), c, protocol.SessionRef{SessionID: name})
	d.check(err)
}

// unattended runs prompts in a new chat with nobody attached.
func (d *desk) unattended(name string, prompts ...string) *client.Client {
	c, letGo := d.attended(name, prompts...)
	d.detach(c, name)
	letGo()
	return c
}

func (d *desk) chat(c *client.Client, name string) protocol.Detail {
	chat, err := c.Chat(d.t.Context(), name)
	d.check(err)
	return chat
}

func (d *desk) next(from chan payload) (p payload) {
	d.t.Helper()
	d.await(func() bool { return len(from) > 0 })
	return <-from
}

// expect takes the next notice, and waits until the notifier knows that it has arrived.
func (d *desk) expect(message string) payload {
	d.t.Helper()
	p := d.next(d.taken)
	if !strings.HasPrefix(p.Message, message) {
		d.t.Fatalf("the notice is %q, and not %q", p.Message, message)
	}
	d.await(func() bool { return d.notifier.NewestUnsent().IsZero() })
	return p
}

// expectNoMore shows by a last event that no earlier one has a notice to come.
func (d *desk) expectNoMore() {
	d.t.Helper()
	d.unattended("last", "/say over")
	d.expect("last on vm has finished")
	if len(d.taken) > 0 {
		d.t.Errorf("there is also %+v", <-d.taken)
	}
}

func TestEachEventHasOneNoticeAcrossRestarts(t *testing.T) {
	d := newDesk(t)
	d.unattended("works", "/say one", "/say two")
	d.expect("works on vm has finished: two")
	d.unattended("fails", "/fail no credit", "/say never")
	if p := d.expect("fails on vm has failed"); !strings.Contains(p.Detail, "no credit") {
		t.Errorf("its detail is %q", p.Detail)
	}
	d.unattended("dies", "/exit")
	d.expect("dies on vm has failed")
	d.unattended("form", `/form {"type":"object","properties":{"why":{"type":"string"}}}`)
	d.expect("form on vm waits for an answer")
	c := d.unattended("asks", "/ask", "/ask")
	d.expect("asks on vm waits for permission")
	_, err := protocol.PermissionRespond.Call(t.Context(), c, protocol.PermissionAnswer{
		SessionID: "asks", PermissionID: d.chat(c, "asks").Pending[0].PermissionID,
	})
	d.check(err)
	d.expect("asks on vm waits for permission")
	_, err = protocol.OfferSession.Call(t.Context(), c, protocol.OfferParams{
		SessionID: "asks", Proposal: protocol.Proposal{Title: "Tidy up", Prompt: "Go"},
	})
	d.check(err)
	d.expect("asks on vm offers a new chat: Tidy up")

	d.stop()
	c = d.unattended("meanwhile", "/say missed")
	d.await(func() bool { return !d.chat(c, "meanwhile").HasWork() })
	d.start()
	d.expect("meanwhile on vm has finished: missed")
	d.expectNoMore()
}

func TestAnAgentThatCannotStartHasANotice(t *testing.T) {
	d := newDesk(t)
	c := d.unattended("fix", "/exit", "/say never")
	d.expect("fix on vm has failed")
	d.configure(protocol.Notify{URL: d.url, Detail: true}, []string{"/bin/false"})
	d.check(c.ResumeQueue(t.Context(), "fix"))
	if p := d.expect("fix on vm has failed"); !strings.Contains(p.Detail, "baton queue fix resume") {
		t.Errorf("its detail is %q", p.Detail)
	}
}

func TestWhoIsAttachedIsToldOnlyOfAQuestionThatTheyLeaveOpen(t *testing.T) {
	d := newDesk(t)
	c, letGo := d.attended("watched", "/say one", "/fail")
	letGo()
	d.await(func() bool { return !d.chat(c, "watched").HasWork() })
	c.Close()

	c, letGo = d.attended("asks", "/ask")
	letGo()
	d.await(func() bool { return d.chat(c, "asks").PendingPermissions > 0 })
	d.expectNoMore()
	c.Close()
	d.expect("asks on vm waits for permission")
}

func TestANoticeIsRetriedAndHoldsNoTurnUp(t *testing.T) {
	d := newDesk(t)
	d.status.Store(-1)
	c := d.unattended("fix", "/say one")
	first := d.next(d.tried)
	prompt, err := c.Send(t.Context(), "fix", "/say two")
	d.check(err)
	_, err = prompt.Wait(t.Context())
	d.check(err)

	d.stop()
	d.status.Store(http.StatusServiceUnavailable)
	d.start()
	d.next(d.tried)
	d.status.Store(0)
	if p := d.expect("fix on vm has finished: one"); p.ID != first.ID {
		t.Errorf("its id was %s, and is %s", first.ID, p.ID)
	}

	d.status.Store(http.StatusGone)
	d.notifier.Tell(Happening{Chat: "hopeless", Event: Done})
	d.await(func() bool { return d.notifier.NewestUnsent().IsZero() })
	if _, problem := d.notifier.Check(false); problem == nil || !strings.Contains(problem.Error(), "410") {
		t.Errorf("the problem is %v", problem)
	}
}

func TestAnOrdersURLServesOnlyItsChatOnAMachineWithNone(t *testing.T) {
	d := newDesk(t)
	d.notifier.Inherit("theirs", protocol.Notify{URL: "http://127.0.0.1:1/other"})
	d.notifier.Tell(Happening{SessionID: "theirs", Chat: "own", Event: Done})
	d.expect("own on vm")

	d.configure(protocol.Notify{}, daemontest.Argv())
	d.notifier.Inherit("quiet", protocol.Notify{})
	d.notifier.Inherit("loud", protocol.Notify{URL: d.url, Command: protocol.Command{"false"}})
	d.stop()
	d.start()
	for _, chat := range []string{"quiet", "loud"} {
		d.notifier.Tell(Happening{SessionID: chat, Chat: chat, Event: Done, Detail: "a secret"})
	}
	if p := d.expect("loud on vm has finished"); p.Detail != "" || strings.Contains(p.Message+p.Text, "secret") {
		t.Errorf("with no detail asked for, the notice is %+v", p)
	}
	if routes, _ := d.notifier.Check(false); len(routes) != 1 || routes[0] != ByURL {
		t.Errorf("the routes are %v", routes)
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const typed = `<!channel> & *b* <https://a|b> {{.id}} "\n" $(touch pwned) é`
	n := Notice{Event: Failed, Machine: "vm", Chat: "fix", Detail: oneLine(typed + "\r\nX-Email: a\x1b[2J\x00\u202e")}
	want := "fix on vm has failed: " + typed + " X-Email: a [2J"

	// ntfy fills the template of a header from the JSON body. Slack reads "text", in which three characters are markup.
	var ntfy strings.Builder
	var slack struct {
		Text   string
		Mrkdwn *bool
	}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var data any
		if _, token, _ := r.BasicAuth(); token == "tk_1" && r.Header.Get("X-Template") == "yes" && json.Unmarshal(body, &data) == nil {
			_ = template.Must(template.New("").Parse(r.Header.Get("X-Message"))).Execute(&ntfy, data)
		}
		if r.Header.Get("Content-Type") == "application/json" {
			_ = json.Unmarshal(body, &slack)
		}
	}))
	dir := t.TempDir()
	to := protocol.Notify{
		URL: strings.Replace(hook.URL, "//", "//:tk_1@", 1) + "/topic", Detail: true,
		Command: protocol.Command{"sh", "-c", `cd "$0"; printf %s "$BATON_MESSAGE" >message; cat >stdin`, dir},
	}
	for _, by := range routesOf(to) {
		if err := send(t.Context(), to, by, n); err != nil {
			t.Fatal(err)
		}
	}
	hook.Close()

	variable, _ := os.ReadFile(filepath.Join(dir, "message"))
	stdin, _ := os.ReadFile(filepath.Join(dir, "stdin"))
	var piped payload
	_ = json.Unmarshal(stdin, &piped)
	shown := strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace(slack.Text)
	for where, got := range map[string]string{"ntfy": ntfy.String(), "Slack": shown, "the variable": string(variable), "stdin": piped.Message} {
		if got != want {
			t.Errorf("%s has %q", where, got)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 || strings.ContainsAny(slack.Text, "<>") || slack.Mrkdwn == nil || *slack.Mrkdwn {
		t.Errorf("the command left %v, and Slack got %+v", files, slack)
	}
	if n.Chat, n.Detail = strings.Repeat("🚀", 128), oneLine(strings.Repeat("🚀", 1e5)); len(n.message()) > 4096 {
		t.Errorf("a message has %d bytes, which ntfy refuses", len(n.message()))
	}
}

func TestFailuresNameTheirCauseAndNotTheURL(t *testing.T) {
	t.Parallel()
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := map[string]struct {
			status int
			body   string
		}{"/secret/archived": {410, "channel_is_archived"}, "/secret/echo": {404, "Cannot POST " + r.URL.Path}, "/secret/busy": {429, ""}}[r.URL.Path]
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(answer.status)
		_, _ = io.WriteString(w, answer.body)
	}))
	defer hook.Close()
	for url, want := range map[string]string{
		hook.URL + "/secret/archived": "(channel_is_archived)", hook.URL + "/secret/echo": "404", hook.URL + "/secret/busy": "429",
		"http://me:secret@127.0.0.1:1/secret": "refused",
	} {
		err := post(t.Context(), url, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", url, err)
		}
		if p, _ := errors.AsType[pause](err); (want == "429") != (p.length == 30*time.Second) {
			t.Errorf("%s: the pause is %v", url, p.length)
		}
	}
}
