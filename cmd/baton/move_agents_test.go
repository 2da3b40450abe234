//go:build agents

package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

// An agentMachine has one harness, which is a real agent.
type agentMachine struct {
	*rig.Machine
	agent agenttest.Agent
}

func (s site) addAgent(spec rig.Spec, family string, model *agenttest.Model) agentMachine {
	s.t.Helper()
	spec.UserHome = filepath.Join(s.Dir, "home of "+spec.Name)
	s.check(os.Mkdir(spec.UserHome, 0o700))
	agent := agenttest.Setup(s.t, family, spec.UserHome, model)
	spec.Harnesses = map[string]rig.Harness{family: {Argv: agent.Argv, Env: agent.EnvMap()}}
	return agentMachine{s.add(spec), agent}
}

// awkwardFolder is past the length at which Claude Code shortens its store's folder name.
var awkwardFolder = filepath.Join("my projects", "v2.0_rc 🚀", strings.Repeat("long", 30), strings.Repeat("path", 25))

// remembers fails unless the model's latest request holds these prompts and the replies to them.
func remembers(t *testing.T, model *agenttest.Model, words ...string) {
	t.Helper()
	request := model.Last(t)
	for _, word := range words {
		if !request.Has(agenttest.User, word) || !request.Has(agenttest.Assistant, word) {
			t.Errorf("the model was not shown the turn about %q:\n%s", word, request)
		}
	}
	if request.Contains("restored_transcript") {
		t.Errorf("the agent lost its own memory:\n%s", request)
	}
}

// worksIn fails unless a tool of the chat "work" runs in dir.
func (s site) worksIn(m *rig.Machine, dir, marker string) {
	s.t.Helper()
	reply := s.run(m, "send", "work", agenttest.Run("echo "+marker+" > "+marker))
	if _, err := os.Stat(filepath.Join(dir, marker)); err != nil {
		s.t.Errorf("the tool did not run in the new folder: %v\n%s", err, reply)
	}
}

func TestALiveClaudeChatMovesThereAndBack(t *testing.T) {
	s, model, ctx := newSite(t), agenttest.NewModel(t), t.Context()
	a, b := s.addAgent(rig.Spec{Name: "a"}, "claude", model), s.addAgent(rig.Spec{Name: "b"}, "claude", model)
	dirs := map[string]string{"a": s.repository(a.Machine, "shop", "notes"), "b": s.folder(b.Machine, "src/store")}
	s.run(a.Machine, "new", "--name", "work", "--cwd", dirs["a"], "--policy", "approve-all")
	history := []string{"heron", "walrus"}
	for _, word := range history {
		s.run(a.Machine, "send", "work", agenttest.Say(word))
	}

	for _, hop := range [][2]agentMachine{{a, b}, {b, a}} {
		from, to := hop[0], hop[1]
		running, first, second, draft := "running-on-"+from.Name, "first-for-"+to.Name, "second-for-"+to.Name, "draft from "+from.Name
		gate := model.Hold()
		s.run(from.Machine, "send", "work", "--no-wait", running+" "+gate.Directive)
		gate.Await(t)
		s.run(from.Machine, "send", "work", "--no-wait", agenttest.Say(first))
		s.run(from.Machine, "send", "work", "--no-wait", agenttest.Run("pwd >> "+second))
		source, target := must(from.Dial(ctx))(t), must(to.Dial(ctx))(t)
		defer source.Close()
		defer target.Close()
		s.check(source.SetDraft(ctx, "work", draft))

		if report := s.move(from.Machine, "work", "--to", to.Name, "--cwd", dirs[to.Name], "--interrupt"); report.Cwd != dirs[to.Name] {
			t.Fatalf("landed in %s", report.Cwd)
		}
		gate.Release() // the continuation quotes its directive
		if got := must(target.Draft(ctx, "work"))(t); got != draft {
			t.Errorf("the draft is %q", got)
		}
		s.run(to.Machine, "send", "work", "after the queue")
		history = append(history, first)
		remembers(t, model, history...)

		if where := string(must(os.ReadFile(filepath.Join(dirs[to.Name], second)))(t)); where != dirs[to.Name]+"\n" {
			t.Errorf("the queued tool ran in %q", where)
		}
		continued := model.Count("> " + running)
		counts := []int{model.Count(running) - continued, continued, model.Count(first), model.Count(second)}
		if !slices.Equal(counts, []int{1, 1, 1, 1}) {
			t.Errorf("the cut turn, its continuation and the two queued prompts ran %v times", counts)
		}
		if left := must(source.Chat(ctx, "work"))(t); left.Status != protocol.StatusClosed || left.Queued != 0 {
			t.Errorf("the source is %s with %d queued", left.Status, left.Queued)
		}
	}
}

func TestEveryAgentRemembersAfterARoundTrip(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			s, model := newSite(t), agenttest.NewModel(t)
			a, b := s.addAgent(rig.Spec{Name: "a"}, family, model).Machine, s.addAgent(rig.Spec{Name: "b"}, family, model).Machine
			home, away := s.repository(a, "shop", "notes"), s.folder(b, awkwardFolder)
			s.run(a, "new", "--name", "work", "--cwd", home, "--policy", "approve-all")
			s.run(a, "send", "work", agenttest.Say("heron"))

			s.move(a, "work", "--to", "b", "--cwd", away)
			s.run(b, "send", "work", agenttest.Say("walrus"))
			s.worksIn(b, away, "made-on-b")
			remembers(t, model, "heron", "walrus")

			if back := s.move(b, "work", "--to", "a"); back.Cwd != home {
				t.Fatalf("came back to %s", back.Cwd)
			}
			s.worksIn(a, home, "made-on-a")
			remembers(t, model, "heron", "walrus")
			must(os.Stat(filepath.Join(home, "made-on-b")))(t)
		})
	}
}

func TestAChatFromTheAgentsOwnCLIMovesAndResumesInIt(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			s, model := newSite(t), agenttest.NewModel(t)
			a, b := s.addAgent(rig.Spec{Name: "a"}, family, model), s.addAgent(rig.Spec{Name: "b"}, family, model)
			dir := s.repository(a.Machine, "shop", "notes")
			a.agent.Ask(t, dir, "", agenttest.Say("heron"))

			atDesk := s.desk(a.Machine)
			atDesk.dir = dir
			listed := atDesk.json("adopt")
			id := listed.Get("0.id").Str
			if listed.Get("#").Int() != 1 || family != "opencode" && !strings.Contains(listed.Get("0.title").Str, "heron") { // its model names a chat
				t.Fatalf("adoptable: %s", listed)
			}

			gate := model.Hold()
			writing := a.agent.CLI(t, dir, id, gate.Directive+agenttest.Say("walrus"))
			s.check(writing.Start())
			gate.Await(t)
			if _, err := a.Run(t.Context(), "adopt", id); err == nil || !strings.Contains(err.Error(), "has the chat open") {
				t.Errorf("adopting a chat that is being written: %v", err)
			}
			gate.Release()
			s.check(writing.Wait())

			// Gemini deletes a chat's plans as it loads the chat, and old chats as it starts.
			plan := a.agent.Home + "/.gemini/tmp/shop/" + id + "/plans/plan.md"
			if family == "gemini" {
				s.check(errors.Join(os.MkdirAll(filepath.Dir(plan), 0o700), os.WriteFile(plan, nil, 0o600)))
				file := must(filepath.Glob(a.agent.Home + "/.gemini/tmp/shop/chats/*-" + id[:8] + ".jsonl"))(t)[0]
				s.check(os.WriteFile(file, append(must(os.ReadFile(file))(t), `{"$set":{"lastUpdated":"2020-01-01T00:00:00Z"}}`+"\n"...), 0o600))
			}
			s.run(a.Machine, "adopt", id[:len(id)-2], "--name", "work")
			if _, err := os.Stat(plan); family == "gemini" && err != nil {
				t.Errorf("adopting the chat cost it its plan: %v", err)
			}
			s.run(a.Machine, "stop")
			a.agent.Ask(t, dir, id, agenttest.Say("otter"))
			remembers(t, model, "heron", "walrus")

			report := s.move(a.Machine, "work", "--to", "b")
			if !slices.Contains(report.Resume, id) {
				t.Errorf("the resume command is %q", report.Resume)
			}
			if shown := s.run(b.Machine, "attach", report.SessionID); !strings.Contains(shown, "heron") {
				t.Errorf("the history is:\n%s", shown)
			}
			b.agent.Ask(t, report.Cwd, id, "what do you remember?")
			remembers(t, model, "heron", "walrus", "otter")
		})
	}
}
