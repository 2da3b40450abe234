package agentstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
)

// codexNotes are what Codex keeps of a chat outside its rollouts.
type codexNotes struct {
	Name  string     `json:"name,omitempty"`
	Goal  *codexGoal `json:"goal,omitempty"`
	Queue []string   `json:"queue,omitempty"` // set aside, and never sent
}

type codexGoal struct {
	Objective string `json:"objective"`
	Status    string `json:"status"`
	// TokenBudget is what is left, since Codex cannot be told what was used.
	TokenBudget int64 `json:"tokenBudget,omitempty"`
}

const notesFile = "notes.json"

var notesFormat = durable.Format[codexNotes]{Name: "baton.codex-notes", Version: 1}

func (n codexNotes) empty() bool { return n.Name == "" && n.Goal == nil && len(n.Queue) == 0 }

// A codexServer is `codex app-server`, through which alone Codex's databases are
// read and changed. It starts with the first call. After a failure calls do
// nothing, and close returns the cause.
type codexServer struct {
	store *codexStore
	ctx   context.Context //nolint:containedctx // it is the life of the process
	stop  context.CancelFunc
	err   error

	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer
	calls  int
}

// codexPatience bounds a server's work, for which a frozen chat may be waiting.
const codexPatience = 2 * time.Minute

func (s *codexStore) server(ctx context.Context) *codexServer {
	ctx, stop := context.WithTimeout(ctx, codexPatience)
	return &codexServer{store: s, ctx: ctx, stop: stop}
}

// mentions reports whether one of Codex's databases may have a row for a thread.
// Looking for the id among its bytes spares most moves the start of a server.
func (c *codexServer) mentions(database, thread string) bool {
	config, _ := os.ReadFile(filepath.Join(c.store.files.root, "config.toml")) // it need not exist
	if agent.Getenv(c.store.files.env, "CODEX_SQLITE_HOME") != "" || bytes.Contains(config, []byte("sqlite_home")) {
		return true
	}
	names, err := matchNames(c.store.files.root, database+"_*.sqlite")
	return unlessAbsent(err) != nil || slices.ContainsFunc(names, func(name string) bool {
		// A row moves from the write-ahead log to the database, so the log is read first.
		file := filepath.Join(c.store.files.root, name)
		return mayContain(file+"-wal", thread) || mayContain(file, thread)
	})
}

// threadParams are the parameters of every call about a thread.
type threadParams struct {
	ThreadID string `json:"threadId"`
	Name     string `json:"name,omitempty"`
	*codexGoal
	BeforeTurnID string `json:"beforeTurnId,omitempty"`
	Ephemeral    bool   `json:"ephemeral,omitempty"`
	ExcludeTurns bool   `json:"excludeTurns,omitempty"`
}

// rolloutPath returns the rollout that a thread goes on in, if Codex knows one.
func (c *codexServer) rolloutPath(thread string) string {
	result, _ := c.try("thread/read", threadParams{ThreadID: thread})
	return result.Get("thread.path").Str
}

// notes returns a thread's goal and queue.
func (c *codexServer) notes(thread string) (notes codexNotes) {
	if c.mentions("goals", thread) {
		if goal := c.call("thread/goal/get", threadParams{ThreadID: thread}).Get("goal"); goal.IsObject() {
			notes.Goal = &codexGoal{Objective: goal.Get("objective").Str, Status: goal.Get("status").Str}
			if budget := goal.Get("tokenBudget").Int(); budget > 0 {
				notes.Goal.TokenBudget = max(budget-goal.Get("tokensUsed").Int(), 1)
			}
		}
	}
	if c.mentions("queue", thread) {
		for _, prompt := range c.call("thread/queue/list", threadParams{ThreadID: thread}).Get("data.#.input").Array() {
			notes.Queue = append(notes.Queue, prompt.Raw)
		}
	}
	return notes
}

// restore gives a thread its name and its goal.
func (c *codexServer) restore(thread string, notes codexNotes) {
	if notes.Name != "" {
		c.call("thread/name/set", threadParams{ThreadID: thread, Name: notes.Name})
	}
	if notes.Goal != nil {
		c.call("thread/goal/set", threadParams{ThreadID: thread, codexGoal: notes.Goal})
	}
}

// index has Codex list a thread whose rollout it has not seen, under its parent.
func (c *codexServer) index(thread string) { c.call("thread/read", threadParams{ThreadID: thread}) }

// indexInherited has Codex index the rollouts that a thread inherits, or it would
// not display their turns. It does that to look for a turn at which to fork, and
// since there is no such turn it then refuses.
func (c *codexServer) indexInherited(thread string) {
	if c.mentions("state", thread) {
		_, _ = c.try("thread/fork", threadParams{ThreadID: thread, BeforeTurnID: "none", Ephemeral: true, ExcludeTurns: true})
	}
}

// forget deletes the rows of a thread whose rollouts are gone.
func (c *codexServer) forget(thread string) {
	if file := c.rolloutPath(thread); file != "" {
		if _, err := os.Lstat(file); !absent(err) { // Codex would delete it
			c.err = fmt.Errorf("codex also keeps the chat in %q, a place that baton does not know: upgrade baton", file)
		}
	}
	if _, refusal := c.try("thread/delete", threadParams{ThreadID: thread}); refusal != nil &&
		!strings.Contains(refusal.Error(), "no rollout found") {
		c.err = refusal
	}
}

// call makes a request that Codex must not refuse.
func (c *codexServer) call(method string, params any) gjson.Result {
	result, refusal := c.try(method, params)
	if refusal != nil {
		c.err = refusal
	}
	return result
}

// try makes a request, and returns Codex's refusal if there is one.
func (c *codexServer) try(method string, params any) (result gjson.Result, refusal error) {
	if c.err == nil && c.cmd == nil {
		c.launch()
	}
	if c.calls == 0 && method != "initialize" {
		c.call("initialize", json.RawMessage(`{"clientInfo":{"name":"baton","version":"1"},"capabilities":{"experimentalApi":true}}`))
	}
	if c.err != nil {
		return result, nil
	}
	c.calls++
	type request struct {
		ID     int    `json:"id"`
		Method string `json:"method"`
		Params any    `json:"params"`
	}
	err := json.NewEncoder(c.in).Encode(request{c.calls, method, params})
	for err == nil {
		var raw json.RawMessage
		err = c.out.Decode(&raw)
		switch m := gjson.ParseBytes(raw); {
		case m.Get("id").Int() != int64(c.calls) || m.Get("method").Exists(): // not the answer
		case m.Get("error").Exists():
			return result, fmt.Errorf("codex refuses %s: %.300q", method, m.Get("error.message").Str)
		default:
			return m.Get("result"), nil
		}
	}
	c.err = fmt.Errorf("%w: %w", errNoServer, errors.Join(c.ctx.Err(), err))
	return result, nil
}

var errNoServer = errors.New("`codex-acp cli app-server` does not answer (it needs @agentclientprotocol/codex-acp)")

func (c *codexServer) launch() {
	argv := c.store.argv
	// The adapter takes a subcommand only as its first argument.
	if i := slices.IndexFunc(argv, func(arg string) bool { return strings.HasPrefix(filepath.Base(arg), "codex-acp") }); i >= 0 {
		argv = argv[:i+1]
	}
	cmd, err := agentCommand(c.ctx, argv, c.store.files.env, "/", "cli", "app-server")
	var out io.Reader
	if err == nil {
		c.in, err = cmd.StdinPipe()
	}
	if err == nil {
		out, err = cmd.StdoutPipe()
	}
	if err == nil {
		cmd.Stderr = &c.stderr
		err = cmd.Start()
	}
	if c.err = err; err == nil {
		c.cmd, c.out = cmd, json.NewDecoder(out)
	}
}

// close ends the server, and returns the first failure.
func (c *codexServer) close() error {
	defer c.stop()
	if c.cmd == nil {
		return c.err
	}
	_ = c.in.Close()
	_ = c.cmd.Wait() // every answer is in
	if errors.Is(c.err, errNoServer) {
		return fmt.Errorf("%w: %.300q", c.err, bytes.TrimSpace(c.stderr.Bytes()))
	}
	return c.err
}
