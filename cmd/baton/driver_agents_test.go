//go:build agents

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

// A sharedChat is driven in turn by Baton and by its agent's own CLI. Turn N
// has the prompt "ask-N" and the reply "say-N".
type sharedChat struct {
	site
	model   *agenttest.Model
	at      agentMachine
	dir, id string
	turns   int
}

func newSharedChat(s site, m agentMachine, model *agenttest.Model) *sharedChat {
	c := &sharedChat{site: s, model: model, at: m, dir: s.repository(m.Machine, "shop", "notes")}
	s.run(m.Machine, "new", "--name", "work", "--cwd", c.dir, "--policy", "approve-all")
	return c
}

func (c *sharedChat) detail() (d protocol.Detail) {
	c.check(c.at.WithDaemon(c.t.Context(), func(daemon *client.Client) (err error) {
		d, err = daemon.Chat(c.t.Context(), "work")
		return err
	}))
	return d
}

func (c *sharedChat) nextPrompt(directives ...string) string {
	c.turns++
	return fmt.Sprintf("ask-%d ", c.turns) + agenttest.Say(fmt.Sprintf("say-%d", c.turns)) + strings.Join(directives, "")
}

func (c *sharedChat) inBaton(directives ...string) {
	c.t.Helper()
	c.run(c.at.Machine, "send", "work", c.nextPrompt(directives...))
	c.id = *c.detail().AgentSessionID
}

func (c *sharedChat) inCLI(directives ...string) {
	c.t.Helper()
	c.awaitUnlocked()
	c.at.agent.Ask(c.t, c.dir, c.id, c.nextPrompt(directives...))
}

// awaitUnlocked waits for a Codex to end, which keeps its CLI out until then.
func (c *sharedChat) awaitUnlocked() {
	for deadline := time.Now().Add(time.Minute); c.at.agent.Family == "codex" && c.detail().Status != protocol.StatusIdle; {
		if time.Now().After(deadline) {
			c.t.Fatal("the idle Codex still has the chat")
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *sharedChat) moveTo(m agentMachine) {
	c.t.Helper()
	c.dir, c.at = c.move(c.at.Machine, "work", "--to", m.Name).Cwd, m
}

// turnWord leaves out the reply that a prompt dictates.
var turnWord = regexp.MustCompile(`(ask-\d+) ⟦say say-\d+⟧|(say-\d+)`)

// wantTurns fails unless text has every turn once and in order, less the last n words.
func (c *sharedChat) wantTurns(where, text string, less int) {
	c.t.Helper()
	var got, want []string
	for _, m := range turnWord.FindAllStringSubmatch(text, -1) {
		got = append(got, m[1]+m[2])
	}
	for n := 1; n <= c.turns; n++ {
		want = append(want, fmt.Sprintf("ask-%d", n), fmt.Sprintf("say-%d", n))
	}
	if !slices.Equal(got, want[:len(want)-less]) {
		c.t.Fatalf("%s has %v:\n%s", where, got, text)
	}
}

func (c *sharedChat) modelHasEveryTurn() {
	c.t.Helper()
	var texts []string
	for _, m := range c.model.Last(c.t).Messages {
		if m.Role == agenttest.User || m.Role == agenttest.Assistant {
			texts = append(texts, m.Text)
		}
	}
	c.wantTurns("the model's last request", strings.Join(texts, "\n"), 1)
}

var queuedLine = regexp.MustCompile(`(?m)^.*queued: .*$`)

func (c *sharedChat) attachHasEveryTurn() (shown string) {
	c.t.Helper()
	shown = c.run(c.at.Machine, "attach", "work", "--all")
	c.wantTurns("attach", queuedLine.ReplaceAllString(shown, ""), 0)
	return shown
}

func TestTurnsAlternateWithTheAgentsCLIAcrossThreeMoves(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			s, model := newSite(t), agenttest.NewModel(t)
			a, b := s.addAgent(rig.Spec{Name: "a"}, family, model), s.addAgent(rig.Spec{Name: "b"}, family, model)
			c := newSharedChat(s, a, model)
			c.inBaton(agenttest.Run("true"))

			c.awaitUnlocked()
			gate := model.Hold()
			cli := a.agent.CLI(t, c.dir, c.id, c.nextPrompt(gate.Directive))
			s.check(cli.Start())
			gate.Await(t)
			if _, err := a.Run(t.Context(), "send", "work", "too early"); !strings.Contains(fmt.Sprint(err), "(process ") {
				t.Errorf("a prompt while the CLI has the chat: %v", err)
			}
			gate.Release()
			s.check(cli.Wait())
			c.inBaton()
			c.modelHasEveryTurn()

			c.moveTo(b)
			c.inCLI(agenttest.Run("true"))
			c.moveTo(a)
			c.attachHasEveryTurn()
			c.inBaton()
			c.moveTo(b)
			c.inCLI()
			c.attachHasEveryTurn()
			c.inBaton()

			c.modelHasEveryTurn()
			if shown := c.attachHasEveryTurn(); strings.Contains(shown, "forked") || model.Count("too early") > 0 {
				t.Errorf("a fork was reported, or the refused prompt ran:\n%s", shown)
			}
		})
	}
}

func TestClaudeGoesOnFromACompactionInItsCLI(t *testing.T) {
	s, model := newSite(t), agenttest.NewModel(t)
	c := newSharedChat(s, s.addAgent(rig.Spec{Name: "a"}, "claude", model), model)
	c.inBaton()
	c.inBaton()
	c.at.agent.Ask(t, c.dir, c.id, "/compact")
	c.inCLI()
	c.inBaton()
	remembers(t, model, "say-3")
	if shown := c.attachHasEveryTurn(); strings.Contains(shown, "forked") || strings.Contains(shown, "being continued") {
		t.Errorf("attach shows:\n%s", shown)
	}
}

func TestAForkedClaudeTranscriptIsReportedOnce(t *testing.T) {
	s, model := newSite(t), agenttest.NewModel(t)
	a := s.addAgent(rig.Spec{Name: "a"}, "claude", model)
	dir := s.folder(a.Machine, "shop")
	editor := a.agent.Start(t, dir)
	id := editor.New()
	editor.Prompt(id, "heron")
	a.agent.Ask(t, dir, id, "walrus")
	editor.Prompt(id, "otter") // on a stale view
	editor.Stop()

	s.run(a.Machine, "adopt", id, "--name", "work")
	a.agent.Ask(t, dir, id, "badger")
	s.run(a.Machine, "send", "work", "stoat")
	shown := s.run(a.Machine, "attach", "work", "--all")
	if model.Last(t).Contains("walrus") || strings.Count(shown, "has forked") != 1 || !strings.Contains(shown, `began with "walrus".`) {
		t.Errorf("the model was shown\n%s\nand attach shows:\n%s", model.Last(t), shown)
	}
}

// A Claude Code that exits records the end of the chat as it last saw it.
func TestClaudeGoesOnFromARewindInItsCLI(t *testing.T) {
	s, model := newSite(t), agenttest.NewModel(t)
	c := newSharedChat(s, s.addAgent(rig.Spec{Name: "a"}, "claude", model), model)
	c.inBaton()
	transcript := must(filepath.Glob(filepath.Join(c.at.UserHome, ".claude/projects/*", c.id+".jsonl")))(t)[0]
	reply := gjson.GetBytes(must(os.ReadFile(transcript))(t), `..#(type=="assistant").uuid`).Str
	s.run(c.at.Machine, "send", "work", "a mistake")

	cli := c.at.agent.CLI(t, c.dir, c.id, c.nextPrompt())
	cli.Args = append(cli.Args, "--resume-session-at", reply)
	must(cli.Output())(t)
	c.inBaton()
	c.modelHasEveryTurn()
	if shown := c.attachHasEveryTurn(); model.Last(t).Contains("a mistake") || !strings.Contains(shown, `began with "a mistake".`) {
		t.Errorf("the model was shown\n%s\nand attach shows:\n%s", model.Last(t), shown)
	}
}
