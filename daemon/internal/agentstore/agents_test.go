//go:build agents

package agentstore_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/daemon/agenttest"
	"baton/daemon/internal/agentstore"
)

func init() { sandbox = agenttest.Sandbox }

// awkward is a folder whose name each agent has to encode, and Claude Code to cut.
var awkward = "my v2.0_rc 🚀/" + strings.Repeat("a long name ", 17) + "cafe\u0301 & <co>"

// A host is a machine with a real agent.
type host struct {
	*machine
	agent agenttest.Agent
	model *agenttest.Model
}

func newHost(t *testing.T, model *agenttest.Model, family, project string) host {
	m := newMachine(t, family, project)
	agent := agenttest.Setup(t, family, m.home, model)
	m.argv, m.env = agent.Argv, agent.Env
	return host{m, agent, model}
}

func eachRealAgent(t *testing.T, families []string, test func(t *testing.T, a, b host)) {
	for _, family := range families {
		t.Run(family, func(t *testing.T) {
			model := agenttest.NewModel(t)
			test(t, newHost(t, model, family, "shop"), newHost(t, model, family, awkward))
		})
	}
}

// moveRoot has the agent keep its store somewhere other than the default.
func (h *host) moveRoot() {
	f := fixtures[slices.IndexFunc(fixtures, func(f fixture) bool { return f.family == h.family })]
	usual, moved := filepath.Join(h.home, f.root), filepath.Join(h.home, "moved", f.varRoot)
	check(h.t, errors.Join(os.MkdirAll(usual, 0o700), os.MkdirAll(filepath.Dir(moved), 0o700), os.Rename(usual, moved)))
	h.agent.Env = append(h.agent.Env, f.rootVar+"="+filepath.Join(h.home, "moved"))
	h.env = h.agent.Env
}

// talk runs prompts over ACP in a chat, or in a new one if id is empty, and
// returns the id and what the agent replayed.
func (h host) talk(id string, prompts ...string) (_, replay string) {
	h.t.Helper()
	p := h.agent.Start(h.t, h.cwd)
	defer p.Stop()
	if id == "" {
		id = p.New()
	} else {
		p.Load(id)
	}
	for _, prompt := range prompts {
		p.Prompt(id, prompt)
	}
	return id, p.Heard()
}

// turn is a prompt and an answer that can be told apart.
func turn(word string) string { return "ask-" + word + " " + agenttest.Say("answer-"+word+".") }

// wantTurns checks that the newest request holds these turns.
func (h host) wantTurns(words ...string) {
	h.t.Helper()
	last := h.model.Last(h.t)
	for _, word := range words {
		if !last.Has(agenttest.User, "ask-"+word) || !last.Has(agenttest.Assistant, "answer-"+word) {
			h.t.Fatalf("the model was not shown the turn %q:\n%s", word, last)
		}
	}
}

var touch = agenttest.Run("echo x >> marker")

func (h host) wantTouched(times int) {
	h.t.Helper()
	if data, _ := os.ReadFile(filepath.Join(h.cwd, "marker")); strings.Count(string(data), "x") != times {
		h.t.Errorf("want %d commands run in %s, got %q:\n%s", times, h.cwd, data, h.model.Last(h.t))
	}
}

// The plain round trip is tested with whole machines, in cmd/baton. Here the
// target's store is elsewhere, and the source has run a twin when the chat returns.
func TestRealAgentFindsItsFilesAndIgnoresAStaleCopy(t *testing.T) {
	eachRealAgent(t, agenttest.Families, func(t *testing.T, a, b host) {
		b.moveRoot()
		id, _ := a.talk("", turn("one"), agenttest.Run("seq 100000"))
		wantWarnings(t, a.copyTo(b.machine, id))
		if leaks := holding(b.home, agenttest.Key); leaks != nil {
			t.Errorf("the key arrived in %q", leaks)
		}
		p := b.agent.Start(t, b.cwd)
		b.wantListed(p, id)
		p.Load(id)
		p.Prompt(id, turn("two"))
		p.Stop()
		b.wantOutputReadable()

		a.agent.Ask(t, a.cwd, id, turn("stale"))
		a.wantTurns("one")
		if a.family == "codex" { // its index then points to a file that the new copy does not replace
			file := b.transcript(id)
			write(t, filepath.Join(b.home, "moved/sessions/2020/01/01", filepath.Base(file)), read(file))
			check(t, os.Remove(file))
		}
		a.cwd += " again"
		check(t, os.Mkdir(a.cwd, 0o700))
		wantWarnings(t, b.copyTo(a.machine, id))
		_, replay := a.talk(id, touch)
		wantText(t, "the replay", replay, "ask-one", "answer-two")
		a.wantTurns("one", "two")
		a.wantTouched(1)
		a.wantOutputReadable()
		if a.model.Last(t).Contains("answer-stale") || strings.Contains(replay, "stale") {
			t.Errorf("the stale copy shows, in the request or in the replay %q", replay)
		}
	})
}

func (h host) wantListed(p *agenttest.Process, id string) {
	h.t.Helper()
	if h.family == "gemini" { // it has no session/list
		return
	}
	list, err := p.Call("session/list", `{"cwd":%s}`, h.cwd)
	if got := list.Get("sessions.0"); err != nil || got.Get("sessionId").Str != id || got.Get("cwd").Str != h.cwd {
		h.t.Errorf("session/list: %s, %v", list, err)
	}
}

var savedOutput = regexp.MustCompile(`(?:saved to|available at): (/\S+)`)

// wantOutputReadable checks the model's pointers to long tool output.
func (h host) wantOutputReadable() {
	h.t.Helper()
	var pointers int
	for _, m := range h.model.Last(h.t).Messages {
		for _, match := range savedOutput.FindAllStringSubmatch(m.Text, -1) {
			pointers++
			if data, err := os.ReadFile(match[1]); !strings.HasPrefix(match[1], h.home) || len(data) < 10_000 {
				h.t.Errorf("on %s the model is pointed to %s: %v", h.home, match[1], err)
			}
		}
	}
	if pointers == 0 && h.family != "codex" {
		h.t.Error("the model has no pointer to the long output")
	}
}

func TestRealAgentGoesOnAfterCutToolCalls(t *testing.T) {
	eachRealAgent(t, agenttest.Families, func(t *testing.T, a, b host) {
		p := a.agent.Start(t, a.cwd)
		id := p.New()
		p.Prompt(id, turn("one"))
		ended := make(chan struct{})
		parallel := agenttest.Run("touch finished") + strings.Repeat(agenttest.Run("touch started; sleep 600"), 2)
		go func() {
			defer close(ended)
			_, _ = p.Call("session/prompt", `{"sessionId":%s,"prompt":[{"type":"text","text":%s}]}`, id, parallel)
		}()
		await(t, func() bool { return len(must(filepath.Glob(a.cwd+"/*ed"))) == 2 })
		p.Stop()
		<-ended

		a.copyTo(b.machine, id)
		b.talk(id, turn("two"))
		b.wantTurns("one")
		last := b.model.Last(t)
		calls := regexp.MustCompile(`"type":"(tool_use|function_call)"|"functionCall"`).FindAllString(last.Body, -1)
		results := regexp.MustCompile(`"type":"(tool_result|function_call_output)"|"functionResponse"`).FindAllString(last.Body, -1)
		if len(calls) != len(results) {
			t.Errorf("%d tool calls have %d results:\n%s", len(calls), len(results), last)
		}
		if again := must(filepath.Glob(b.cwd + "/*ed")); again != nil {
			t.Errorf("commands ran again, and made %q", again)
		}
	})
}

func TestRealAgentKeepsAnOldDamagedChat(t *testing.T) {
	eachRealAgent(t, []string{"claude", "codex", "gemini"}, func(t *testing.T, a, b host) {
		id, _ := a.talk("", turn("one"), turn("two"))
		file, yearAgo := a.transcript(id), time.Now().AddDate(-1, 0, 0)
		text := regexp.MustCompile(`"lastUpdated":"\d+`).ReplaceAllString(read(file), `"lastUpdated":"2020`)
		before, _, _ := strings.Cut(text, "ask-two")
		cut := strings.LastIndex(before, "\n") + 1
		write(t, file, text[:cut]+strings.Repeat("\x00", 512)+text[cut:]+`{"type":"us`)
		check(t, os.Chtimes(file, yearAgo, yearAgo))

		wantWarnings(t, a.moveTo(b.machine, id), agentstore.Torn, agentstore.Damaged)
		b.agent.Ask(t, b.cwd, "", "another chat, whose start sweeps old ones")
		b.talk(id, turn("three"))
		b.wantTurns("one", "two")
	})
}

func TestRealAgentReadsTheProjectMemoryThatArrived(t *testing.T) {
	eachRealAgent(t, []string{"claude", "gemini"}, func(t *testing.T, a, b host) {
		id, _ := a.talk("", turn("one"))
		write(t, a.export(id).Origin.Memory+"/MEMORY.md", "the mascot is a heron")
		wantWarnings(t, a.moveTo(b.machine, id))
		b.talk("", turn("two"))
		if last := b.model.Last(t); !last.Contains("the mascot is a heron") {
			t.Errorf("a new chat on the target was not shown the memory:\n%s", last)
		}
	})
}

func TestRealClaudeAgreesOnFolderNames(t *testing.T) {
	model := agenttest.NewModel(t)
	a := newHost(t, model, "claude", "shop")
	a.agent.Ask(t, a.cwd, "", turn("one"))
	id := must(a.catalog().List(t.Context(), a.cwd))[0].ID
	for _, length := range []int{200, 201, 300} {
		b := newHost(t, model, "claude", "p")
		b.cwd += "/" + strings.Repeat("x", length-len(b.cwd)-1)
		check(t, os.Mkdir(b.cwd, 0o700))
		resolved := b.cwd
		b.cwd = filepath.Join(b.home, "now")
		check(t, os.Symlink(resolved, b.cwd))
		a.copyTo(b.machine, id)

		b.agent.Ask(t, b.cwd, id, turn("two"))
		b.wantTurns("one")
		b.agent.Ask(t, resolved, "", "a chat that Claude Code files itself")
		if projects := must(filepath.Glob(b.home + "/.claude/projects/*")); len(projects) != 1 {
			t.Errorf("a path of %d characters has the projects %q", length, projects)
		}
	}
}

func await(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}
