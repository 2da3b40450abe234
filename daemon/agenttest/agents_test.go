//go:build agents

package agenttest_test

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/agenttest"
)

func init() { sandbox = agenttest.Sandbox }

func TestSandboxHidesTheMachine(t *testing.T) {
	if links, err := net.Interfaces(); err != nil {
		t.Error(err)
	} else {
		for _, link := range links {
			if up := link.Flags&net.FlagUp != 0; up != (link.Name == "lo") {
				t.Errorf("interface %s: up is %v", link.Name, up)
			}
		}
	}
	if env := os.Environ(); len(env) != 4 {
		t.Errorf("environment: %q", env)
	}
	if u, err := user.Current(); err == nil {
		if dotFiles, _ := filepath.Glob(filepath.Join(u.HomeDir, ".*rc")); dotFiles != nil {
			t.Errorf("the real home shows %q", dotFiles)
		}
	}
	for name, want := range map[string]bool{"git": true, "sh": true, "node": true, "claude": false, "codex": false} {
		if _, err := exec.LookPath(name); (err == nil) != want {
			t.Errorf("looking for %s on PATH: %v", name, err)
		}
	}
}

func TestEveryAgentObeysTheModel(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			model, dir := agenttest.NewModel(t), t.TempDir()
			agent := agenttest.Setup(t, family, t.TempDir(), model).Start(t, dir)
			id := agent.New()

			agent.Prompt(id, "first "+agenttest.Say("hello there"))
			agent.Prompt(id, "second "+agenttest.Run("expr 40 + 1002")+agenttest.Run("pwd"))
			last := model.Last(t)
			if !last.Has(agenttest.Assistant, "hello there") || !last.Has(agenttest.Tool, "1042") || !last.Has(agenttest.Tool, dir) {
				t.Errorf("the model was shown:\n%s", last)
			}

			gate, ended := model.Hold(), make(chan error, 1)
			go func() {
				_, err := agent.Call("session/prompt", `{"sessionId":%s,"prompt":[{"type":"text","text":%s}]}`, id, "third "+gate.Directive)
				ended <- err
			}()
			gate.Await(t)
			if len(ended) > 0 {
				t.Error("the turn ended at a closed gate")
			}
			gate.Release()
			if err := <-ended; err != nil || !strings.Contains(agent.Heard(), agenttest.Partial) {
				t.Errorf("the held turn ended with %v after %q", err, agent.Heard())
			}
			for _, prompt := range []string{"first", "second", "third"} {
				if n := model.Count(prompt); n != 1 {
					t.Errorf("the %s prompt ran %d times", prompt, n)
				}
			}
		})
	}
}
