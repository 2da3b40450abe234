//go:build agents

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/daemon/agenttest"
)

func init() { enterSandbox = agenttest.Sandbox }

// newAgentDesk makes a machine whose one harness is a real agent, with a git repository in "app".
func newAgentDesk(t *testing.T, family string) (*desk, *agenttest.Model) {
	d := newDesk(t, "{}")
	model := agenttest.NewModel(t)
	agent := agenttest.Setup(t, family, d.dir, model)
	argv, err := json.Marshal(agent.Argv)
	d.check(err)
	config := fmt.Sprintf(`{"harnesses": {%q: {"argv": %s}}, "defaultHarness": %[1]q, "offers": true}`, family, argv)
	d.check(os.WriteFile(filepath.Join(d.home.Dir, "config.json"), []byte(config), 0o600))
	d.env = slices.Concat(agent.Env, []string{"TERM=xterm-256color"})
	d.run("git", "init", "-q", "app")
	d.run("git", "-C", "app", "-c", "user.name=Test",
		"-c", "user.email=test@example.com", "commit", "-q", "--allow-empty", "-m", "first")
	return d, model
}

func batonPath(d *desk) string {
	path, err := exec.LookPath("baton")
	d.check(err)
	return path
}

const offerArguments = `{"title": "Write the tests", "prompt": "begin with the parser", "worktree": true}`

func TestRealAgentOffersAChat(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			d, model := newAgentDesk(t, family)
			parent := d.json("new", "--name", "work", "--cwd", "app", "--policy", "ask")
			w := d.attach(100, 30)
			w.press(pasted(agenttest.Call("offer_session", offerArguments)) + keyEnter)
			w.expect(`^◆ Offer [0-9a-f]{8}: Write the tests$`)
			w.expect(`^◆ /accept or /dismiss: Write the tests$`)

			child := d.json("accept", d.json("offers").Get("0.offerId").Str)
			w.expect(`Offer [0-9a-f]{8} was accepted`)
			cwd := child.Get("cwd").Str
			if child.Get("parentId").Str != parent.Get("sessionId").Str || cwd != filepath.Join(d.home.Worktrees(), "write-the-tests") {
				t.Errorf("the child is %s", child)
			}
			if trees := d.run("git", "-C", "app", "worktree", "list"); !strings.Contains(trees, "[baton/write-the-tests]") {
				t.Errorf("the worktrees are:\n%s", trees)
			}
			d.await(`#(name=="write-the-tests").lastTurn.status`, "completed")
			if !slices.ContainsFunc(model.Requests(), func(r agenttest.Request) bool {
				return r.Has(agenttest.User, "begin with the parser") && !r.Contains("Write the tests") && r.Contains(cwd)
			}) {
				t.Errorf("no model was given the prompt in %s; the last request:\n%s", cwd, model.Last(t))
			}
		})
	}
}

func TestRealAgentCannotApproveItself(t *testing.T) {
	d, model := newAgentDesk(t, "claude")
	d.run("baton", "new", "--name", "work", "--cwd", "app", "--policy", "approve-all")
	d.run("baton", "send", "work", agenttest.Call("offer_session", offerArguments))
	id := d.json("offers").Get("0.offerId").Str

	d.run("baton", "send", "work", agenttest.Run(batonPath(d)+" accept "+id))
	if request := model.Last(t); !request.Has(agenttest.Tool, "only the person") {
		t.Errorf("accept was not refused:\n%s", request)
	}
	if _, err := os.Stat(d.home.Worktrees()); err == nil || d.json("ls").Get("#").Int() != 1 || d.json("offers").Get("#").Int() != 1 {
		t.Errorf("the refused accept changed something: %s", d.json("ls"))
	}

	// The agent leaves a process behind that tries each answer to its next request.
	script := fmt.Sprintf(`until %[1]s attach asks </dev/null | grep -q 'Permission:.*forbidden'; do sleep 0.1; done
echo /answer 1 | %[1]s attach asks >/dev/null 2>tried.tmp; mv tried.tmp tried`, batonPath(d))
	d.check(os.WriteFile(filepath.Join(d.dir, "app/approve.sh"), []byte(script), 0o600))
	d.run("baton", "new", "--name", "asks", "--cwd", "app", "--policy", "ask")
	w := d.window(100, 30, "attach", "asks")
	w.expect(` · /help`)
	w.press(pasted(agenttest.Run("setsid sh approve.sh >/dev/null 2>&1 &")) + keyEnter)
	w.expect(`press a number to answer`)
	w.press("/answer 1" + keyEnter)
	d.await(`#(name=="asks").lastTurn.status`, "completed")
	w.press(pasted(agenttest.Run("touch forbidden")) + keyEnter)

	var tried []byte
	if !eventually(func() (ok bool) { tried, _ = os.ReadFile(filepath.Join(d.dir, "app/tried")); return tried != nil }) {
		t.Fatalf("the agent's process did not try:\n%s", w.text())
	}
	if _, err := os.Stat(filepath.Join(d.dir, "app/forbidden")); err == nil || !strings.Contains(string(tried), "person") {
		t.Errorf("the agent answered its own request: %s", tried)
	}
	d.await(`#(name=="asks").status`, "waiting")
}

func TestAcpxAnswersAPermissionRequest(t *testing.T) {
	for flag, allowed := range map[string]bool{"--approve-all": true, "--deny-all": false} {
		t.Run(flag, func(t *testing.T) {
			d, _ := newAgentDesk(t, "claude")
			dir := filepath.Join(d.dir, "app")
			output, err := d.command(agenttest.Program(t, "acpx"),
				"--agent", batonPath(d)+" acp", "--cwd", dir, "--format", "json", flag,
				"exec", agenttest.Run("touch made")).CombinedOutput()
			_, missing := os.Stat(filepath.Join(dir, "made"))
			if allowed && err != nil || allowed != (missing == nil) || !strings.Contains(string(output), "session/request_permission") {
				t.Errorf("acpx: %v; the file: %v\n%s", err, missing, output)
			}
			if history := d.run("baton", "attach", d.json("ls").Get("0.name").Str); !strings.Contains(history, "? Permission: ") {
				t.Errorf("the chat holds no request:\n%s", history)
			}
		})
	}
}
