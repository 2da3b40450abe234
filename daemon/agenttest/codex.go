package agenttest

import (
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/tidwall/gjson"
)

// An AppServer is the server behind Codex's own UI. A test asks it for what only
// that UI can do to a chat, such as taking back a turn.
type AppServer struct {
	// Stop ends the server and waits for it, as the end of the test does.
	Stop func()

	t     T
	in    io.Writer
	out   *json.Decoder
	calls int64
}

// StartAppServer runs `codex app-server` in dir and initializes it.
func (a Agent) StartAppServer(t T, dir string) *AppServer {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), a.cli, "app-server")
	cmd.Dir, cmd.Env = dir, a.Env
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &AppServer{t: t, in: in, out: json.NewDecoder(out), Stop: sync.OnceFunc(func() {
		_ = in.Close()
		_, _ = io.Copy(io.Discard, out)
		_ = cmd.Wait() // the test may have ended it
	})}
	t.Cleanup(s.Stop)
	s.Call("initialize", `{"clientInfo":{"name":"agenttest","version":"1"},"capabilities":{"experimentalApi":true}}`)
	return s
}

// Call makes a request whose params are a JSON template with a %s for each value.
func (s *AppServer) Call(method, template string, values ...any) gjson.Result {
	s.t.Helper()
	s.calls++
	fmt.Fprintf(s.in, `{"id":%d,"method":%q,"params":%s}`+"\n", s.calls, method, jsonf(template, values...))
	answer := s.await(func(m gjson.Result) bool { return m.Get("id").Int() == s.calls && !m.Get("method").Exists() })
	if refusal := answer.Get("error"); refusal.Exists() {
		s.t.Fatalf("%s: %s", method, refusal)
	}
	return answer.Get("result")
}

// Turn runs one turn of an open chat to its end, and returns the turn's id.
func (s *AppServer) Turn(id, prompt string) string {
	s.t.Helper()
	turn := s.Call("turn/start", `{"threadId":%s,"input":[{"type":"text","text":%s}]}`, id, prompt).Get("turn.id").Str
	s.await(func(m gjson.Result) bool {
		return m.Get("method").Str == "turn/completed" && m.Get("params.turn.id").Str == turn
	})
	return turn
}

func (s *AppServer) await(wanted func(gjson.Result) bool) gjson.Result {
	s.t.Helper()
	for {
		var raw json.RawMessage
		if err := s.out.Decode(&raw); err != nil {
			s.t.Fatalf("codex app-server: %v", err)
		}
		if m := gjson.ParseBytes(raw); wanted(m) {
			return m
		}
	}
}

// NameCodexChat names one chat of a home, as Codex's adapter does with a real model. No other keeps a name.
func NameCodexChat(t T, home, id, name string) {
	t.Helper()
	line := jsonf(`{"id":%s,"thread_name":%s,"updated_at":"2026-01-01T00:00:00Z"}`, id, name)
	write(t, filepath.Join(home, ".codex/session_index.jsonl"), string(line)+"\n")
}
