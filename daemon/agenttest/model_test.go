package agenttest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"baton/daemon/agenttest"
)

// sandbox is set by the tests that run real agents.
var sandbox = func() {}

func TestMain(m *testing.M) {
	sandbox()
	goleak.VerifyTestMain(m)
}

func TestOnlyTheNewestPromptSteers(t *testing.T) {
	old, reminder := agenttest.Say("stale"), "<system-reminder>"+agenttest.Say("quoted")
	prompt := "now " + agenttest.Say("fresh") + agenttest.Call("offer", `{\"title\":\"tests\"}`)
	fill := strings.NewReplacer("OLD", old, "NEW", prompt, "REMINDER", reminder)
	for path, body := range map[string]string{
		"/v1/messages": `{"stream":true,"tools":[{"name":"mcp__offer"}],"messages":[{"role":"user","content":"OLD"},{"role":"assistant","content":"reply"},
			{"role":"user","content":[{"type":"tool_result","content":"result"},{"text":"NEW"},{"text":"REMINDER"}]}]}`,
		"/v1/responses": `{"tools":[{"name":"mcp","tools":[{"name":"offer"}]}],"input":[{"role":"assistant","content":[{"text":"reply"}]},
			{"type":"function_call_output","output":"result"},{"role":"user","content":[{"text":"OLD"}]},{"role":"user","content":[{"text":"NEW"}]}]}`,
		"/v1beta/models/m:streamGenerateContent": `{"tools":[{"functionDeclarations":[{"name":"mcp_offer"}]}],"contents":[{"role":"model","parts":[{"text":"reply"}]},
			{"role":"user","parts":[{"functionResponse":{"response":{"output":"result"}}},{"text":"OLD"},{"text":"NEW"}]}]}`,
	} {
		model := agenttest.NewModel(t)
		response, err := http.Post(model.URL+path, "application/json", strings.NewReader(fill.Replace(body)))
		if err != nil {
			t.Fatal(err)
		}
		data, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if answer := string(data); err != nil || !strings.Contains(answer, `"fresh"`) || !strings.Contains(answer, "tests") {
			t.Errorf("%s answered %s, %v", path, answer, err)
		}
		if r := model.Await(t, "now"); !r.Has(agenttest.Assistant, "reply") || !r.Has(agenttest.Tool, "result") ||
			model.Count("stale") != 0 {
			t.Errorf("%s was read as\n%s", path, r)
		}
	}
}
