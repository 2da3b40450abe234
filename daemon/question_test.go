package daemon_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

const colourForm = `/form {"type":"object","properties":{"colour":{"type":"string"}}}`

// awaitQuestion returns an answer that names the chat's open question.
func (p *peer) awaitQuestion(id string) protocol.PermissionAnswer {
	eventually(p.t, "the chat waits", func() bool { return p.info(id).Status == protocol.StatusWaiting })
	return protocol.PermissionAnswer{SessionID: id, PermissionID: p.info(id).Pending[0].PermissionID}
}

func TestAFormWaitsForThePersonWhateverThePolicyAllows(t *testing.T) {
	h, id := single(t)
	do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveAll})
	for _, c := range []struct{ option, answers, want string }{
		{"", `{"colour":"red"}`, `accept {"colour":"red"}`}, {protocol.OptionSkip, "", "decline"}, {"", "", "cancel"},
	} {
		turn := later(h.peer, protocol.SessionPrompt, plain(id, colourForm))
		answer := h.awaitQuestion(id)
		asked := h.info(id).Pending[0]
		equal(t, "title", gjson.GetBytes(asked.Request, "toolCall.title").Str, "Fill this in")
		equal(t, "form", gjson.GetBytes(asked.Elicitation, "requestedSchema.properties.colour.type").Str, "string")
		answer.Answers = json.RawMessage(`"red"`)
		refused(h.peer, protocol.PermissionRespond, answer, "must be an object")
		answer.OptionID, answer.Answers = c.option, json.RawMessage(c.answers)
		do(h.peer, protocol.PermissionRespond, answer)
		_, err := turn()
		check(t, err)
		equal(t, "the agent heard", *h.info(id).Preview, c.want)
	}
	do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyDenyAll})
	equal(t, "under deny-all", h.ask(id, colourForm), "decline")
}

func TestOnlyThePersonFillsInAForm(t *testing.T) {
	h, id := single(t, withKey)
	later(h.peer, protocol.SessionPrompt, plain(id, colourForm))
	answer := h.awaitQuestion(id)
	answer.Answers = json.RawMessage(`{"colour":"red"}`)
	for _, answer.OptionID = range []string{"", protocol.OptionSkip} {
		refused(h.peer, protocol.PermissionRespond, answer, "only the person")
	}
	equal(t, "status", h.info(id).Status, protocol.StatusWaiting)
}

func TestASteerGoesByTheAgentsOwnMethod(t *testing.T) {
	for outcome, ran := range map[string]string{"injected": "", "promptRequired": "s", "failed": "s"} {
		t.Run(outcome, func(t *testing.T) {
			h, id := single(t, agentEnv("SCRIPTED_STEER", outcome))
			h.block(id)
			steer := later(h.peer, protocol.SessionPrompt, prompt(id, "/append ran s", protocol.PromptOptions{Steer: true}))
			eventually(t, "the agent has answered", func() bool { return len(h.logged(id, "_session/steering", "id")) == 1 })
			equal(t, "prompts during the turn", len(h.logged(id, "session/prompt", "id")), 1)
			h.unblock()
			_, err := steer()
			check(t, err)
			equal(t, "ran as a prompt", h.ran(), ran)
			equal(t, "turns", h.info(id).TurnCount, 1)
		})
	}
}

func TestFilesAreFoundByAPartOfTheirPath(t *testing.T) {
	h, id := single(t, func(d *daemontest.Daemon) { d.Options.Env = append(d.Options.Env, "GIT_CONFIG_NOSYSTEM=1") })
	for path, text := range map[string]string{"src/parser.go": "", "out/parser.o": "", "my notes.md": "", ".gitignore": "out\n"} {
		path = filepath.Join(h.Project, path)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	find := func(query string) []string {
		return do(h.peer, protocol.Files, protocol.FilesParams{SessionID: id, Query: query})
	}
	equal(t, "in a plain folder", find(""), []string{"my notes.md", "out/parser.o", "src/parser.go"})

	ran := filepath.Join(h.Project, "ran")
	for _, args := range [][]string{{"init"}, {"add", "src"}, {"config", "core.fsmonitor", "echo hook >" + ran}} {
		check(t, exec.Command("git", append([]string{"-C", h.Project}, args...)...).Run())
	}
	equal(t, "in a repository", find("Pars"), []string{"src/parser.go"})
	equal(t, "outside it", find("../"), []string{})
	equal(t, "what the repository named ran", h.ran(), "")
}
