package agenttest

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/tidwall/gjson"
)

// A Process is a running agent that a test drives over ACP, with no daemon in
// between. It allows whatever the agent asks permission for.
type Process struct {
	// Stop ends the agent's process group and waits for it, as the end of the
	// test does.
	Stop func()

	t      T
	dir    string
	conn   *jsonrpc2.Conn
	stderr string

	mu      sync.Mutex
	updates strings.Builder
}

// Start runs the agent in dir and initializes it.
func (a Agent) Start(t T, dir string) *Process {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("starting %s: %v", a.Family, err)
		}
	}
	p := &Process{t: t, dir: dir, stderr: filepath.Join(t.TempDir(), "stderr")}
	stderr, err := os.Create(p.stderr)
	must(err)
	defer stderr.Close()
	cmd := exec.Command(a.Argv[0], a.Argv[1:]...)
	// In its usual first mode, Codex asks a model for permission and not its client.
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(slices.Clone(a.Env), "INITIAL_AGENT_MODE=read-only"), stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	must(err)
	stdout, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	pipes := struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin}
	p.conn = jsonrpc2.NewConn(context.Background(), jsonrpc2.NewPlainObjectStream(pipes),
		jsonrpc2.HandlerWithError(p.handle).SuppressErrClosed())
	p.Stop = sync.OnceFunc(func() {
		_ = p.conn.Close()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		_ = cmd.Wait() // the signal is its status
		awaitGroup(cmd.Process.Pid)
	})
	t.Cleanup(p.Stop)
	p.must("initialize", `{"protocolVersion":1,"clientCapabilities":{}}`)
	return p
}

// awaitGroup waits for the processes that outlive their group's leader.
func awaitGroup(pgid int) {
	deadline := time.Now().Add(10 * time.Second)
	for syscall.Kill(-pgid, 0) == nil {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-pgid, syscall.SIGKILL)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (p *Process) handle(_ context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
	switch req.Method {
	case "session/request_permission":
		option := gjson.GetBytes(*req.Params, `options.#(kind=="allow_once").optionId`).Str
		return jsonf(`{"outcome":{"outcome":"selected","optionId":%s}}`, option), nil
	case "session/update":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.updates.WriteString(gjson.GetBytes(*req.Params, "update.content.text").Str)
	}
	if req.Notif {
		return nil, nil
	}
	return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: req.Method}
}

// Call makes a request whose params are a JSON template with a %s for each value.
func (p *Process) Call(method, template string, values ...any) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	var result json.RawMessage
	err := p.conn.Call(ctx, method, jsonf(template, values...), &result)
	return gjson.ParseBytes(result), err
}

func (p *Process) must(method, template string, values ...any) gjson.Result {
	p.t.Helper()
	result, err := p.Call(method, template, values...)
	if err != nil {
		detail, _ := json.Marshal(err)
		stderr, _ := os.ReadFile(p.stderr)
		p.t.Fatalf("%s: %v %s\n%s", method, err, detail, stderr[max(len(stderr)-4000, 0):])
	}
	return result
}

// New begins a chat and returns its id.
func (p *Process) New() string {
	p.t.Helper()
	return p.must("session/new", `{"cwd":%s,"mcpServers":[]}`, p.dir).Get("sessionId").Str
}

// Load opens a chat.
func (p *Process) Load(id string) {
	p.t.Helper()
	p.must("session/load", `{"sessionId":%s,"cwd":%s,"mcpServers":[]}`, id, p.dir)
}

// Prompt runs one turn to its end.
func (p *Process) Prompt(id, text string) {
	p.t.Helper()
	p.must("session/prompt", `{"sessionId":%s,"prompt":[{"type":"text","text":%s}]}`, id, text)
}

// Heard returns the text of all messages that the agent has sent or replayed.
func (p *Process) Heard() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.updates.String()
}
