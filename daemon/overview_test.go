package daemon_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// raw makes a call as another program spells it, and returns the members at path.
func (p *peer) raw(method, params, path string) string {
	p.t.Helper()
	return gjson.GetBytes(do(p, protocol.Method[json.RawMessage, json.RawMessage](method), json.RawMessage(params)), path).Raw
}

func TestStatusHarnessesAndModelsAsAcpmuxAsks(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.Configure(map[string]config.Harness{
		"a": {Argv: daemontest.Argv(), Family: "claude", Env: map[string]string{"KEY": "hunter2"}},
		"b": {Argv: daemontest.Argv(), Family: "claude", Model: "large"},
		"c": {Argv: []string{"sh"}, Family: "shell", Kind: "terminal"},
	})
	const models = `harnesses.#.[harness,models.#.id]`
	equal(t, "models before any chat", h.raw("_acpmux/models", `{}`, models), `[["a",["default"]],["b",["large"]]]`)
	do(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project, NewOptions: protocol.NewOptions{Harness: "a", Model: "default"}})
	equal(t, "status", h.raw("_acpmux/status", `{}`, `[sessions,liveAgents,store.mode,permissionPolicy,harnesses,peers,ready]`),
		`[1,1,"local","ask",["a","b","c"],[],true]`)
	h.restart()
	equal(t, "after a restart", h.raw("_acpmux/status", `{}`, `[sessions,liveAgents]`), `[1,0]`)
	equal(t, "models", h.raw("_acpmux/models", `{}`, models), `[["a",["small","large"]],["b",["large"]]]`)

	listed := h.raw("_acpmux/harnesses", `{}`, "@this")
	equal(t, "harnesses", gjson.Get(listed, `[families.claude,harnesses.b.defaults.model,harnesses.c.argv]`).Raw, `[["a","b"],"large",["sh"]]`)
	contains(t, gjson.Get(listed, "harnesses.c.unavailable").Str, "only ACP agents")
	equal(t, "the environment shows", strings.Contains(listed, "hunter2"), false)
}

func TestHistorySumsUpTheNewestTurns(t *testing.T) {
	h, id := single(t)
	do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveAll})
	h.ask(id, "/say first")
	h.ask(id, "/append ran a\n/append ran b\n/ask\n"+`/update {"sessionUpdate":"usage_update","used":7}`+"\n"+`/update {"sessionUpdate":"usage_update","used":9}`)
	refused(h.peer, protocol.SessionPrompt, plain(id, "/fail broken"), "broken")
	h.block(id)
	equal(t, "turns", h.raw("_acpmux/history", `{"sessionId":"docs"}`, `turns.#.[status,permissions,tokens]`),
		`[["completed",0],["completed",1,9],["failed",0],["running",0]]`)
	turns := do(h.peer, protocol.History, protocol.HistoryParams{SessionID: id, Limit: new(3)}).Turns
	if len(turns) != 3 || turns[0].ToolCalls != len(h.logged(id, "tool_call", "")) || turns[0].WallMs == nil ||
		!strings.Contains(turns[1].Error, "broken") || turns[2].Prompt != "/wait go" || turns[2].WallMs != nil {
		t.Errorf("the last three turns are %s", encode(turns))
	}
	refused(h.peer, protocol.History, protocol.HistoryParams{SessionID: id, Limit: new(-1)}, "negative")
}

func TestWaitAnswersWhenChatsReachAState(t *testing.T) {
	h, id := single(t)
	other, waiter := h.newChat("other"), dial(t, h.Socket)
	const outcome = `[timedOut,resolved.#.name,resolved.#.matched]`
	equal(t, "with none at work", waiter.raw("_acpmux/wait", `{}`, outcome), `[false,[],[]]`)
	h.block(id)
	equal(t, "too early", waiter.raw("_acpmux/wait", `{"timeoutMs":1}`, `[timedOut,sessions.#.name]`), `[true,["docs"]]`)
	equal(t, "the first", waiter.raw("_acpmux/wait", `{"sessions":["docs","other"],"until":["idle"]}`, outcome), `[false,["other"],[["ready"]]]`)
	equal(t, "no news", waiter.raw("_acpmux/wait",
		fmt.Sprintf(`{"sessions":["other"],"afterSeq":{%q:%d},"timeoutMs":0}`, other, h.info(other).StateSeq), "timedOut"), "true")

	both := later(waiter, protocol.Wait, protocol.WaitParams{Sessions: []string{id, other}, All: true})
	h.submit(id, "asks", "/ask")
	equal(t, "attached", h.info(id).Attached, 1)
	h.unblock()
	result, err := both()
	check(t, err)
	equal(t, "after the queue", fmt.Sprint(result.Resolved[0].Matched, result.Resolved[1].Matched), "[permission] [ready]")

	refused(waiter, protocol.Wait, protocol.WaitParams{Until: []string{"dawn"}}, "unknown state")
	refused(waiter, protocol.Wait, protocol.WaitParams{Sessions: []string{"nobody"}}, "no session matches")
}
