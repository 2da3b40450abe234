package agenttest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// patience bounds a wait for a real agent on a busy machine.
const patience = 2 * time.Minute

// A Model stands in for the hosted model of all four agents, on loopback. It
// obeys [Say], [Run], [Call] and [Model.Hold], and records what it is shown.
//
// Requests that offer no tools are an agent's chores, such as making a title.
// They get a fixed answer and are not recorded.
type Model struct {
	URL string

	mu       sync.Mutex
	requests []Request
	changed  chan struct{} // closed and replaced with each request
	gates    map[string]*Gate
}

// NewModel starts a model that stops with the test.
func NewModel(t T) *Model {
	m := &Model{changed: make(chan struct{}), gates: map[string]*Gate{}}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(func() {
		server.CloseClientConnections() // ends the streams that wait at a gate
		server.Close()
	})
	m.URL = server.URL
	return m
}

// Requests returns the requests so far, oldest first.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Last returns the newest request.
func (m *Model) Last(t T) Request {
	t.Helper()
	requests := m.Requests()
	if len(requests) == 0 {
		t.Fatal("the model has had no request")
	}
	return requests[len(requests)-1]
}

// Count returns how many times a prompt that contains text was run.
func (m *Model) Count(text string) (n int) {
	for _, r := range m.Requests() {
		if strings.Contains(r.Prompt, text) {
			n++
		}
	}
	return n
}

// Await waits for the first request whose prompt contains text.
func (m *Model) Await(t T, text string) Request {
	t.Helper()
	timeout := time.After(patience)
	for {
		m.mu.Lock()
		requests, changed := m.requests, m.changed
		m.mu.Unlock()
		for _, r := range requests {
			if strings.Contains(r.Prompt, text) {
				return r
			}
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("none of the model's %d requests had the prompt %q", len(requests), text)
		}
	}
}

// Partial is what the model says before it waits at a [Gate].
const Partial = "thinking aloud... "

// A Gate keeps a turn running for as long as a test needs.
type Gate struct {
	// Directive makes the model stream [Partial], wait until the gate is released
	// or the agent hangs up, and then obey the rest of the prompt.
	Directive string

	reached, released chan struct{}
	reach, release    sync.Once
}

// Hold returns a new gate.
func (m *Model) Hold() *Gate {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := strconv.Itoa(len(m.gates) + 1)
	g := &Gate{Directive: "⟦hold " + name + "⟧", reached: make(chan struct{}), released: make(chan struct{})}
	m.gates[name] = g
	return g
}

// Await waits until a turn has reached the gate.
func (g *Gate) Await(t T) {
	t.Helper()
	select {
	case <-g.reached:
	case <-time.After(patience):
		t.Fatalf("no turn reached %s", g.Directive)
	}
}

// Release lets the turn end. It may be called early, and more than once.
func (g *Gate) Release() { g.release.Do(func() { close(g.released) }) }

func (m *Model) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the agent hung up
	}
	arrived := time.Now()
	request := parseRequest(string(body))
	request.At = arrived
	request.fromCodexExec = strings.Contains(r.UserAgent(), "codex_exec")
	s := openStream(w, r, request.Body)
	if s == nil {
		return
	}
	re, gate := m.record(request)
	if gate != nil {
		s.text(Partial)
		gate.reach.Do(func() { close(gate.reached) })
		select {
		case <-gate.released:
		case <-r.Context().Done():
			return
		}
	}
	if re.text != "" {
		s.text(re.text)
	}
	s.end(re.calls)
}

func (m *Model) record(r Request) (reply, *Gate) {
	if len(r.tools) == 0 {
		return reply{text: Done}, nil
	}
	re := plan(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	close(m.changed)
	m.changed = make(chan struct{})
	return re, m.gates[re.gate]
}
