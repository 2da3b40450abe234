package daemon_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/protocol"
)

// cancelled makes a call, cancels it once begun has returned, and returns its answer.
func cancelled[P, R any](p *peer, m protocol.Method[P, R], params P, begun func()) (result R, err error) {
	p.t.Helper()
	wait, cancel, err := p.conn.Ask(p.t.Context(), string(m), params)
	check(p.t, err)
	begun()
	cancel()
	err = wait(p.t.Context(), &result)
	return result, err
}

func TestCancelRequestEndsOnlyThatRequest(t *testing.T) {
	h, id := single(t)
	cancelPrompt := func(promptID, text string) protocol.PromptResult {
		result, err := cancelled(h.peer, protocol.SessionPrompt, prompt(id, text, protocol.PromptOptions{PromptID: promptID}),
			func() { h.hear(protocol.NotifyPromptAccepted, "promptId", promptID) })
		check(t, err)
		equal(t, "stopReason", result.StopReason, "cancelled")
		return result
	}
	equal(t, "a running prompt is withdrawn", cancelPrompt("running", "/wait").Meta.Acpmux.Withdrawn, false)

	running := h.block(id)
	h.enqueue(id, "kept")
	equal(t, "a queued prompt is withdrawn", cancelPrompt("queued", "/append ran queued").Meta.Acpmux.Withdrawn, true)
	_, err := cancelled(h.peer, protocol.Wait, protocol.WaitParams{}, func() {})
	equal(t, "a wait's code", protocol.Code(err), protocol.CodeCancelled)
	stranger := dial(t, h.Socket)
	for _, requestID := range []string{"1", "2", "3", "4", "5", `"x"`, "null", "{}", "-1"} {
		check(t, stranger.conn.Notify(t.Context(), protocol.NotifyCancelRequest, json.RawMessage(`{"requestId":`+requestID+"}")))
	}
	stranger.info(id)
	h.unblock()
	result, err := running()
	check(t, err)
	h.drain(id)
	equal(t, "the others", result.StopReason+" "+h.ran(), "end_turn kept")
}

func TestACancelledNewChatLeavesNothing(t *testing.T) {
	t.Parallel()
	h := start(t, agentEnv("SCRIPTED_START", "hang"))
	folders := func() int {
		found, err := filepath.Glob(filepath.Join(h.Home, "sessions", "*"))
		check(t, err)
		return len(found)
	}
	_, err := cancelled(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project},
		func() { eventually(t, "it has begun", func() bool { return folders() == 1 }) })
	equal(t, "code and folders", []int{protocol.Code(err), folders()}, []int{protocol.CodeCancelled, 0})
}

func TestAClientsServersReachTheAgentAndNothingElse(t *testing.T) {
	t.Parallel()
	a, b := start(t), start(t)
	stdio := func(name string) string {
		return `{"name":"` + name + `","command":"/opt/hunter2","args":["hunter2"],"env":[{"name":"KEY","value":"hunter2"}]}`
	}
	const web = `{"type":"http","name":"web","url":"http://127.0.0.1/hunter2","headers":[{"name":"Key","value":"hunter2"}]}`
	give := func(p *peer, method string, servers ...string) {
		p.raw(method, fmt.Sprintf(`{"sessionId":"docs","name":"docs","cwd":%q,"mcpServers":[%s]}`, a.Project, strings.Join(servers, ",")), "")
	}
	has := func(h *host, when, want string) {
		t.Helper()
		_, got, _ := strings.Cut(h.ask("docs", "/settings"), "mcp=")
		equal(t, "servers "+when, got, want)
	}
	give(a.peer, "session/new", stdio("db"), web)
	has(a, "at first", "db")
	contains(t, a.notices("docs"), `"web" is left out`)
	do(a.peer, protocol.SessionClose, ref("docs"))
	has(a, "after the agent's restart", "db")

	running := a.block("docs")
	give(a.peer, "session/resume", stdio("db"), stdio("tracker"))
	a.unblock()
	result, err := running()
	check(t, err)
	equal(t, "the turn meanwhile", result.StopReason, "end_turn")
	has(a, "after a change", "db,tracker")
	starts := len(a.logged("docs", "initialize", ""))
	give(a.peer, "session/load", stdio("db"), stdio("tracker"))

	afar := dial(t, a.Socket)
	do(afar, protocol.Restrict, protocol.Empty{})
	give(afar, "session/load", stdio("theirs"))
	has(a, "after another machine's", "db,tracker")
	contains(t, a.notices("docs"), "only the person, on this machine")
	equal(t, "starts", len(a.logged("docs", "initialize", "")), starts)
	for _, bad := range []string{`{"name":"db"}`, `[1]`, `[{}]`, `[{"name":"cmux-sessions"}]`} {
		refused(a.peer, protocol.Method[json.RawMessage, protocol.Empty]("session/load"),
			json.RawMessage(`{"sessionId":"docs","mcpServers":`+bad+"}"), "must be a list")
	}

	transfer(a, b, a.info("docs").SessionID)
	has(b, "after a move", "")
	for _, h := range []*host{a, b} {
		check(t, filepath.WalkDir(h.Home, func(path string, _ fs.DirEntry, _ error) error {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), "hunter2") { // folders and the socket have no content
				t.Errorf("%s has a secret", path)
			}
			return nil
		}))
	}
}
