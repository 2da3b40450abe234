//go:build agents

package daemon_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/agenttest"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// withLooseAgent sets up an agent whose own settings let it run any command unasked.
func withLooseAgent(t *testing.T, family string, model *agenttest.Model) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		a := agenttest.Setup(t, family, d.UserHome, model)
		d.Options.Env = a.Env
		switch family {
		case "claude":
			check(t, os.MkdirAll(filepath.Join(d.UserHome, ".claude"), 0o700))
			appendFile(t, filepath.Join(d.UserHome, ".claude/settings.json"), `{"permissions":{"defaultMode":"acceptEdits"}}`)
		case "codex":
			d.Options.Env = append(d.Options.Env, "INITIAL_AGENT_MODE=agent-full-access")
		case "gemini":
			a.Argv = append(a.Argv, "--yolo")
		case "opencode":
			appendFile(t, filepath.Join(d.Project, "opencode.json"),
				`{"permission":{"bash":"allow"},"agent":{"build":{"permission":{"bash":{"*":"allow","touch denied":"deny"}}}}}`)
		}
		d.Configure(map[string]config.Harness{family: {Argv: a.Argv}})
	}
}

// allowAll runs a prompt, allows what the agent asks, and returns how often it did.
func (p *peer) allowAll(id, text string) (asked int) {
	p.t.Helper()
	done := p.submit(id, text, text)
	eventually(p.t, "the turn has ended", func() bool {
		s := p.info(id)
		for _, q := range s.Pending {
			asked++
			do(p, protocol.PermissionRespond, protocol.PermissionAnswer{
				SessionID: id, PermissionID: q.PermissionID, OptionID: gjson.GetBytes(q.Request, `options.#(kind=="allow_once").optionId`).Str,
			})
		}
		return s.Turn == nil && s.Queued == 0
	})
	_, err := done()
	check(p.t, err)
	return asked
}

func TestThePolicyGovernsRealAgents(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			model := agenttest.NewModel(t)
			h := start(t, withLooseAgent(t, family, model))
			id := do(h.peer, protocol.SessionNew, protocol.NewParams{
				Cwd: h.Project, NewOptions: protocol.NewOptions{Policy: protocol.PolicyDenyAll},
			}).SessionID
			made := func(name string) int { return len(glob(t, h.Project, name)) }
			h.ask(id, agenttest.Run("touch first"))
			equal(t, "under deny-all: rejected, and ran", []int{len(h.logged(id, protocol.KindPermissionAuto, "optionId")), made("first")}, []int{1, 0})

			// A stop in mid-turn: the agent loads the chat, and goes on under the policy.
			do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyAsk})
			gate := model.Hold()
			h.submit(id, "cut", "refactor "+gate.Directive)
			gate.Await(t)
			h.submit(id, "queued", "push it")
			h.Stop()
			for _, transcript := range h.memories() { // Claude Code takes its mode from there
				data, err := os.ReadFile(transcript)
				check(t, err)
				contains(t, string(data), `"permissionMode":"default"`)
				check(t, os.WriteFile(transcript, bytes.ReplaceAll(data, []byte(`"permissionMode":"default"`), []byte(`"permissionMode":"auto"   `)), 0o600))
			}
			gate.Release()
			h.restart()
			h.drain(id)
			contains(t, model.Await(t, continuing).Prompt, "> refactor")
			equal(t, "the queue came after the continuation", model.Await(t, "push it").Contains(continuing), true)
			equal(t, "under ask: asked, and ran", []int{h.allowAll(id, agenttest.Run("touch second")), made("second")}, []int{1, 1})

			if family == "opencode" {
				equal(t, "a command that its settings deny: asked, and ran",
					[]int{h.allowAll(id, agenttest.Run("touch denied")), made("denied")}, []int{0, 0})
				subagent := agenttest.Call("task", `{"description":"d","subagent_type":"general","prompt":"\u27e6run touch third\u27e7"}`)
				equal(t, "a subagent's task: asked, and ran", []int{h.allowAll(id, subagent), made("third")}, []int{1, 1})
			}
		})
	}
}

func TestRealAgentsThatAreSignedOut(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			h := start(t, func(d *daemontest.Daemon) {
				a := agenttest.Setup(t, family, d.UserHome, agenttest.NewModel(t))
				d.Configure(map[string]config.Harness{"in": {Argv: a.Argv, Env: a.EnvMap()}, "out": {Argv: a.Argv}})
				d.Options.Env = slices.DeleteFunc(a.Env, func(entry string) bool { return strings.HasSuffix(entry, agenttest.Key) })
			})
			refused(h.peer, protocol.Probe, protocol.ProbeParams{Harness: "out"}, "on this machine")
			do(h.peer, protocol.Probe, protocol.ProbeParams{Harness: "in"})
			if family == "opencode" {
				refused(h.peer, protocol.Probe, protocol.ProbeParams{Harness: "in", Model: new("openai/gpt-5")}, `signed out of "openai"`)
			}
		})
	}
}

func TestRealAgentsEndWhenIdle(t *testing.T) {
	// OpenCode has no way to run a command in the background.
	for family, background := range map[string]string{
		"claude": agenttest.Call("Bash", `{"command":"sleep 600","run_in_background":true}`),
		"codex":  agenttest.Call("exec_command", `{"cmd":"sleep 600","yield_time_ms":250,"sandbox_permissions":"require_escalated"}`),
		"gemini": agenttest.Call("run_shell_command", `{"command":"sleep 600","is_background":true}`),
	} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			model := agenttest.NewModel(t)
			h := start(t, withAgent(t, family, model), idleAfter("50ms"))
			id := h.newChat("docs")
			h.awaitIdle(id) // before it has anything to remember
			h.ask(id, "the codeword is plum")
			h.awaitIdle(id)
			h.allowAll(id, background)
			equal(t, "remembers, and notices", []any{model.Last(t).Contains("codeword is plum"), h.notices(id)}, []any{true, ""})
			eventually(t, "the command is seen", func() bool {
				return slices.Equal(do(h.peer, protocol.Commands, protocol.Empty{})[id], []string{"sleep 600"})
			})
			do(h.peer, protocol.SessionClose, ref(id))
			h.ask(id, "go on")
			contains(t, model.Await(t, "go on").Body, "were cut off")
		})
	}
}
