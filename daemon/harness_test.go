package daemon_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

const patience = 2 * time.Minute

// A host is a daemon with one connection to it.
type host struct {
	*daemontest.Daemon
	*peer
}

// A peer is a connection that keeps the notifications it gets.
type peer struct {
	t    testing.TB
	conn *jsonrpc.Conn

	mu    sync.Mutex
	heard []gjson.Result
}

func start(t testing.TB, setup ...func(*daemontest.Daemon)) *host {
	t.Helper()
	d := daemontest.Start(t, setup...)
	check(t, os.WriteFile(filepath.Join(d.Home, protocol.LinkKeyFile), []byte(linkKey), 0o600))
	return &host{d, dial(t, d.Socket)}
}

func dial(t testing.TB, socket string) *peer {
	t.Helper()
	conn, err := net.Dial("unix", socket)
	check(t, err)
	return connect(t, conn)
}

func connect(t testing.TB, conn net.Conn) *peer {
	p := &peer{t: t}
	p.conn = daemontest.Connect(t, conn, func(m jsonrpc.Message) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.heard = append(p.heard, gjson.ParseBytes(m.Text))
	})
	return p
}

func (h *host) restart() {
	h.t.Helper()
	h.Restart()
	h.peer = dial(h.t, h.Socket)
}

// agentEnv configures the scripted agent with pairs of names and values.
func agentEnv(pairs ...string) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		env := map[string]string{}
		for pair := range slices.Chunk(pairs, 2) {
			env[pair[0]] = pair[1]
		}
		d.Configure(map[string]config.Harness{daemontest.Harness: {Argv: daemontest.Argv(), Family: "claude", Env: env}})
	}
}

func try[P, R any](p *peer, m protocol.Method[P, R], params P) (R, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return m.Call(ctx, p.conn, params)
}

func do[P, R any](p *peer, m protocol.Method[P, R], params P) R {
	p.t.Helper()
	result, err := try(p, m, params)
	if err != nil {
		p.t.Fatalf("%s: %v", m, err)
	}
	return result
}

// refused expects an error that contains want.
func refused[P, R any](p *peer, m protocol.Method[P, R], params P, want string) refusal {
	p.t.Helper()
	_, err := try(p, m, params)
	if protocol.Code(err) == 0 || !strings.Contains(err.Error(), want) {
		p.t.Fatalf("%s: got the error %v, want one with %q", m, err, want)
	}
	return refusal{protocol.Code(err), protocol.Data(err)}
}

type refusal struct {
	Code int
	protocol.ErrorData
}

// later makes a call in the background, and returns how to wait for it.
func later[P, R any](p *peer, m protocol.Method[P, R], params P) func() (R, error) {
	p.t.Helper()
	wait, err := p.conn.Start(context.Background(), string(m), params)
	check(p.t, err)
	return func() (result R, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		err = wait(ctx, &result)
		return result, err
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, g, w)
	}
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%.2000q lacks %q", text, want)
		}
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func ref(id string) protocol.SessionRef { return protocol.SessionRef{SessionID: id} }

func (h *host) newChat(name string) string {
	h.t.Helper()
	return do(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project, NewOptions: protocol.NewOptions{Name: name}}).SessionID
}

func (p *peer) info(id string) protocol.Detail {
	p.t.Helper()
	return do(p, protocol.Info, ref(id))
}

// notifications returns the params of those heard so far with this method.
func (p *peer) notifications(method string) (params []gjson.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.heard {
		if n.Get("method").Str == method {
			params = append(params, n.Get("params"))
		}
	}
	return params
}

// hear waits for a notification whose params have value at path.
func (p *peer) hear(method, path, value string) (params gjson.Result) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s has %s = %s", method, path, value), func() bool {
		return slices.ContainsFunc(p.notifications(method), func(n gjson.Result) bool {
			params = n
			return n.Get(path).String() == value
		})
	})
	return params
}

func prompt(id, text string, options protocol.PromptOptions) protocol.PromptParams {
	return protocol.PromptParams{SessionID: id, Text: text, Meta: protocol.Meta[protocol.PromptOptions]{Acpmux: options}}
}

func plain(id, text string) protocol.PromptParams { return prompt(id, text, protocol.PromptOptions{}) }

type pending = func() (protocol.PromptResult, error)

// submit returns once the prompt has been accepted.
func (p *peer) submit(id, promptID, text string) pending {
	p.t.Helper()
	wait := later(p, protocol.SessionPrompt, prompt(id, text, protocol.PromptOptions{PromptID: promptID}))
	p.hear(protocol.NotifyPromptAccepted, "promptId", promptID)
	return wait
}

// block starts a turn that runs until the file "go" exists in the chat's folder.
func (p *peer) block(id string) pending {
	p.t.Helper()
	return p.startTurn(id, "/wait go", "waiting")
}

// startTurn returns once the agent has begun its answer with these words.
func (p *peer) startTurn(id, text, words string) pending {
	p.t.Helper()
	promptID := uuid.NewString()
	wait := p.submit(id, promptID, text)
	eventually(p.t, "the agent says "+words, func() bool {
		s := p.info(id)
		return s.Turn != nil && s.Turn.PromptID == promptID && s.Preview != nil && *s.Preview == words
	})
	return wait
}

func (h *host) unblock() { check(h.t, os.WriteFile(filepath.Join(h.Project, "go"), nil, 0o600)) }

// ask runs a turn, and returns the agent's answer.
func (p *peer) ask(id, text string) (answer string) {
	p.t.Helper()
	result := do(p, protocol.SessionPrompt, plain(id, text))
	page := do(p, protocol.Events, protocol.EventsParams{
		SessionID: id, AfterSeq: &result.Meta.Acpmux.TurnSeq, Kinds: protocol.Kinds{"agent_message_chunk"},
	})
	for _, e := range page.Events {
		answer += gjson.GetBytes(e.Msg, "params.update.content.text").Str
	}
	return answer
}

// logged returns one member of each record of a kind.
func (p *peer) logged(id, kind, member string) (values []string) {
	p.t.Helper()
	for _, e := range do(p, protocol.Events, protocol.EventsParams{SessionID: id, Kinds: protocol.Kinds{kind}}).Events {
		values = append(values, gjson.GetBytes(e.Msg, member).String())
	}
	return values
}

func (p *peer) notices(id string) string {
	return strings.Join(p.logged(id, protocol.KindNotice, "text"), "\n")
}

// queue lists the waiting prompts, with a star after each held one.
func (p *peer) queue(id string) string {
	p.t.Helper()
	var ids []string
	for _, e := range p.info(id).Queue {
		if e.Held {
			e.PromptID += "*"
		}
		ids = append(ids, e.PromptID)
	}
	return strings.Join(ids, " ")
}

// drain waits until nothing runs and only held prompts wait.
func (p *peer) drain(id string) {
	p.t.Helper()
	eventually(p.t, "the queue has run", func() bool {
		s := p.info(id)
		return s.Turn == nil && !slices.ContainsFunc(s.Queue, func(e protocol.QueueEntry) bool { return !e.Held })
	})
}

func (p *peer) resume(id string) {
	p.t.Helper()
	do(p, protocol.QueueEdit, protocol.QueueEditParams{SessionID: id, Op: protocol.QueueResume})
	p.drain(id)
}

// ran returns the lines that "/append ran ..." wrote in the project.
func (h *host) ran() string {
	data, err := os.ReadFile(filepath.Join(h.Project, "ran"))
	if !errors.Is(err, os.ErrNotExist) {
		check(h.t, err)
	}
	return strings.Join(strings.Fields(string(data)), " ")
}

// enqueue submits a prompt for each id, which appends that id to the file "ran".
func (p *peer) enqueue(id string, promptIDs ...string) (waits []pending) {
	p.t.Helper()
	for _, promptID := range promptIDs {
		waits = append(waits, p.submit(id, promptID, "/append ran "+promptID))
	}
	return waits
}

// memories returns the agent's transcripts in the user's home.
func (h *host) memories() []string {
	paths, err := filepath.Glob(filepath.Join(h.UserHome, ".claude/projects/*/*.jsonl"))
	check(h.t, err)
	return paths
}

func (h *host) logFile(id string) string {
	return filepath.Join(h.Home, "sessions", id, "events.ndjson")
}

func appendFile(t testing.TB, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(t, err)
	_, err = f.WriteString(text)
	check(t, errors.Join(err, f.Close()))
}

func encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
