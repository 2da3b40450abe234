// Package agent owns one ACP child process: starting it, speaking to it, saying
// in its own words why it failed, and making sure that it is gone.
package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"baton/daemon/internal/proc"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// An Agent is a running agent. Its methods are safe for concurrent use.
type Agent struct {
	*jsonrpc.Conn
	process Process
	name    string
	words   *tail
	stop    func() error
}

// Launched is the process of an agent that has not been spoken to.
type Launched struct {
	process Process
	name    string
	words   *tail
}

// Hooks hear what an agent does.
type Hooks struct {
	Received, Sent func(jsonrpc.Message) // every message, in order
	Drained        func()                // Received has heard all that was read so far; on the same goroutine
	Handle         jsonrpc.Handler       // the agent's requests
}

// Launch starts an agent's process. The caller must connect to it or discard it.
func Launch(launch Launcher, c Command) (*Launched, error) {
	words := new(tail)
	c.Stderr = words
	process, err := launch(c)
	if err != nil {
		return nil, fmt.Errorf("cannot start the agent: %w", err)
	}
	return &Launched{process, c.Argv[0], words}, nil
}

// Runs reports whether the process has not been seen to exit.
func (l *Launched) Runs() bool {
	p, ok := l.process.(*process)
	return !ok || proc.Runs(p.group, "")
}

// Discard returns once the process is gone.
func (l *Launched) Discard() { l.Connect(Hooks{}).Stop() }

// Connect begins to listen to the agent. The caller must call [Agent.Stop].
func (l *Launched) Connect(hooks Hooks) *Agent {
	process := l.process
	a := &Agent{process: process, name: l.name, words: l.words}
	a.Conn = jsonrpc.NewConn(jsonrpc.Lines(draining{process, hooks.Drained}), jsonrpc.Options{
		Handle: hooks.Handle, Received: hooks.Received, Sent: hooks.Sent,
		Notified: func(jsonrpc.Message) {},
		Junk:     func(text []byte) { fmt.Fprintf(a.words, "%s\n", text) },
	})
	a.stop = sync.OnceValue(func() error {
		defer a.Close()
		return process.Stop()
	})
	return a
}

// draining calls drained before each read, any of which may wait.
type draining struct {
	Process
	drained func()
}

func (d draining) Read(b []byte) (int, error) {
	if d.drained != nil {
		d.drained()
	}
	return d.Process.Read(b)
}

// Stop returns once the agent's processes are gone and its hooks have returned.
func (a *Agent) Stop() {
	_ = a.stop() // Explain reports it
	<-a.Done()
}

// Explain turns the failure of a call into what the person should read. If the
// agent hung up or did not answer in time, it ends the agent.
func (a *Agent) Explain(err error) error {
	var what string
	switch refusal, refused := errors.AsType[*protocol.Error](err); {
	case refused:
		return explainRefusal(refusal)
	case errors.Is(err, context.DeadlineExceeded):
		what = "did not answer in time"
	case !errors.Is(err, protocol.ErrClosed):
		return err
	case a.stop() != nil:
		what = fmt.Sprintf("died (%v)", a.stop())
	default:
		what = "exited"
	}
	_ = a.stop() // its last words are complete only now
	if words := a.words.String(); words != "" {
		what += ". Its last output: " + words
	}
	return protocol.Errorf(protocol.CodeRefused, "the agent %s %s", a.name, what)
}

// explainRefusal adds the details that agents put beside "Internal error".
func explainRefusal(e *protocol.Error) error {
	explained := *e
	if len(e.Data) > 0 && string(e.Data) != "null" {
		explained.Message += fmt.Sprintf(" (%.1000s)", e.Data)
	}
	if SignedOut(e) {
		explained.Message += ": sign in with the agent's own command on this machine"
	}
	return &explained
}

var aboutSignIn = regexp.MustCompile(`(?i)auth|api key`)

// SignedOut reports whether err is ACP's "authentication required", whose code agents also give other errors.
func SignedOut(err error) bool {
	const authRequired = -32000
	return protocol.Code(err) == authRequired && aboutSignIn.MatchString(err.Error())
}

// A tail keeps the end of what an agent printed outside the protocol.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const tailSize = 2000

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b[max(len(b)-tailSize, 0):]...)
	t.text = t.text[max(len(t.text)-tailSize, 0):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), ""))
}
