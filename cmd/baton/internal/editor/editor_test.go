package editor_test

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"baton/client"
	"baton/cmd/baton/internal/editor"
	"baton/daemon/daemontest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeEditor is an ACP client of the bridge.
type fakeEditor struct {
	t         *testing.T
	conn      *jsonrpc.Conn
	questions chan string // the params of each permission request
	answers   chan string // option ids
	withdrawn chan string // the method of each question that the bridge cancelled

	mu      sync.Mutex
	updates []gjson.Result
}

func connect(t *testing.T, d *daemontest.Daemon, defaults protocol.NewOptions) *fakeEditor {
	daemon, err := client.Dial(t.Context(), d.Socket, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	served := make(chan error)
	go func() { served <- editor.Serve(context.WithoutCancel(t.Context()), daemon, far, defaults) }()
	e := &fakeEditor{t: t, questions: make(chan string, 1), answers: make(chan string, 1), withdrawn: make(chan string, 4)}
	e.conn = jsonrpc.NewConn(jsonrpc.Lines(near), jsonrpc.Options{Handle: e.ask, Cancellable: func(string) bool { return true }, Notified: func(m jsonrpc.Message) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.updates = append(e.updates, gjson.Get(string(m.Body), "update"))
	}})
	t.Cleanup(func() {
		e.conn.Close()
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
		daemon.Close()
	})
	e.call("initialize", `{"protocolVersion":1}`)
	return e
}

func (e *fakeEditor) ask(_ context.Context, r *jsonrpc.Request) (any, error) {
	e.questions <- string(r.Params)
	select {
	case option := <-e.answers:
		if r.Method == "elicitation/create" {
			return json.RawMessage(option), nil
		}
		if option == "" {
			return json.RawMessage(`{"outcome":{"outcome":"cancelled"}}`), nil
		}
		return json.RawMessage(`{"outcome":{"outcome":"selected","optionId":"` + option + `"}}`), nil
	case <-r.Context().Done():
		if r.Cancelled() {
			e.withdrawn <- r.Method
		}
		return nil, r.Context().Err()
	}
}

func (e *fakeEditor) start(method, params string) (wait func() gjson.Result) {
	e.t.Helper()
	reply, err := e.conn.Start(e.t.Context(), method, json.RawMessage(params))
	return func() gjson.Result {
		e.t.Helper()
		var result json.RawMessage
		if err == nil {
			err = reply(e.t.Context(), &result)
		}
		if err != nil {
			e.t.Fatalf("%s: %v", method, err)
		}
		return gjson.ParseBytes(result)
	}
}

func (e *fakeEditor) call(method, params string) gjson.Result { return e.start(method, params)() }

func (e *fakeEditor) newChat(d *daemontest.Daemon) gjson.Result {
	return e.call("session/new", `{"cwd":"`+d.Project+`","mcpServers":[]}`)
}

func (e *fakeEditor) prompt(id, text string) (wait func() gjson.Result) {
	return e.start("session/prompt", `{"sessionId":"`+id+`","prompt":[{"type":"text","text":"`+text+`"}]}`)
}

// heard takes the updates so far, and returns their text and the count of those of one kind.
func (e *fakeEditor) heard(kind string) (text string, count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all strings.Builder
	for _, update := range e.updates {
		all.WriteString(update.Get("content.text").Str)
		if update.Get("sessionUpdate").Str == kind {
			count++
		}
	}
	e.updates = nil
	return all.String(), count
}

func TestEveryUpdateComesBeforeTheReply(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	e.prompt(id, `/stream 5000`)()
	if _, n := e.heard("agent_message_chunk"); n != 5000 {
		t.Errorf("heard %d updates", n)
	}
	e.prompt(id, `/update {\"sessionUpdate\":\"of_the_future\"}`)()
	if _, n := e.heard("of_the_future"); n != 1 {
		t.Errorf("heard %d updates of an unknown kind", n)
	}
}

func TestPermissionRequestsReachTheEditor(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	for _, option := range []string{"allowed", "rejected"} {
		wait := e.prompt(id, "/ask")
		if q := <-e.questions; gjson.Get(q, "sessionId").Str != id || gjson.Get(q, "options.#").Int() != 2 {
			t.Errorf("asked %s", q)
		}
		e.answers <- option
		wait()
		if text, _ := e.heard(""); text != option {
			t.Errorf("answered %s, and heard %q", option, text)
		}
	}

	wait := e.prompt(id, "/ask")
	<-e.questions
	if err := e.conn.Notify(t.Context(), "session/cancel", protocol.SessionRef{SessionID: id}); err != nil {
		t.Fatal(err)
	}
	if result := wait(); result.Get("stopReason").Str != "cancelled" {
		t.Errorf("the cancelled turn ended with %s", result)
	}
}

func TestAFormReachesAnEditorThatCanShowIt(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	ask := func(member, answer string) string {
		wait := e.prompt(id, `/form {\"properties\":{\"n\":{}}}`)
		if q := <-e.questions; gjson.Get(q, "sessionId").Str != id || !gjson.Get(q, member).Exists() {
			t.Errorf("asked %s", q)
		}
		e.answers <- answer
		wait()
		text, _ := e.heard("")
		return text
	}
	if text := ask("options", protocol.OptionSkip); !strings.Contains(text, "baton attach") || !strings.HasSuffix(text, "decline") {
		t.Errorf("an editor without forms heard %q", text)
	}
	e.call("initialize", `{"protocolVersion":1,"clientCapabilities":{"elicitation":{"form":{}}}}`)
	for answer, want := range map[string]string{
		`{"action":"accept","content":{"n":1}}`: `accept {"n":1}`, `{"action":"accept","content":null}`: "accept {}", `{"action":"decline"}`: "decline",
	} {
		if text := ask("requestedSchema.properties.n", answer); text != want {
			t.Errorf("answered %s, and heard %q", answer, text)
		}
	}
}

func TestLoadReplaysAndResumeDoesNot(t *testing.T) {
	d := daemontest.Start(t)
	first := connect(t, d, protocol.NewOptions{Policy: protocol.PolicyApproveAll})
	id := first.newChat(d).Get("sessionId").Str
	first.prompt(id, "/ask")()

	second, ref := connect(t, d, protocol.NewOptions{}), `{"sessionId":"`+id+`"}`
	second.call("session/resume", ref)
	second.prompt(id, "/say one")()
	if text, _ := second.heard(""); text != "one" {
		t.Errorf("after resume, heard %q", text)
	}
	second.call("session/load", ref)
	second.prompt(id, "/say two")()
	if text, _ := second.heard(""); text != "/askallowed/say oneonetwo" {
		t.Errorf("after load, heard %q", text)
	}
}

func TestAnEditorMayDismissAQuestionAndLetTheTurnGoOn(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	wait := e.prompt(id, "/ask")
	<-e.questions
	e.answers <- ""
	wait()
	if text, _ := e.heard(""); text != "cancelled" {
		t.Errorf("after a dismissal alone, heard %q", text)
	}
}

func TestACancelledRequestEndsItsTurnAndTheTurnsQuestion(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	wait, cancel, err := e.conn.Ask(t.Context(), "session/prompt", protocol.PromptParams{SessionID: id, Text: "/ask"})
	if err != nil {
		t.Fatal(err)
	}
	<-e.questions
	cancel()
	var result protocol.PromptResult
	if err := wait(t.Context(), &result); err != nil || result.StopReason != "cancelled" {
		t.Errorf("the turn ended with %+v, %v", result, err)
	}
	if method := <-e.withdrawn; method != "session/request_permission" {
		t.Errorf("%s was withdrawn", method)
	}
}

func TestAnEditorsServersReachTheAgent(t *testing.T) {
	d := daemontest.Start(t)
	e := connect(t, d, protocol.NewOptions{})
	id := e.newChat(d).Get("sessionId").Str
	for _, method := range []string{"resume", "load"} {
		e.call("session/"+method, `{"sessionId":"`+id+`","mcpServers":[{"name":"`+method+`","command":"/bin/true","args":[],"env":[]}]}`)
		e.prompt(id, "/settings")()
		if text, _ := e.heard(""); !strings.HasSuffix(text, "mcp="+method) {
			t.Errorf("after %s, heard %q", method, text)
		}
	}
}
