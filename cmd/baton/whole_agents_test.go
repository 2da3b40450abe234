//go:build agents

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/tidwall/gjson"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

// addClaude adds a machine whose Claude Code offers the model all of its tools at once.
func (s site) addClaude(name string, model *agenttest.Model) agentMachine {
	s.t.Helper()
	home := filepath.Join(s.Dir, "home-"+name)
	agent := agenttest.Setup(s.t, "claude", home, model)
	agent.Env = append(agent.Env, "ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING=1")
	harnesses := map[string]rig.Harness{"claude": {Argv: agent.Argv, Env: agent.EnvMap()}}
	return agentMachine{s.add(rig.Spec{Name: name, UserHome: home, Harnesses: harnesses}), agent}
}

func writeCall(path, text string) string {
	arguments, _ := json.Marshal(map[string]string{"file_path": path, "content": text})
	return agenttest.Call("Write", string(arguments))
}

var (
	planFile  = regexp.MustCompile(`/[^ "]*/\.claude/plans/[\w-]+\.md`)
	memoryDir = regexp.MustCompile(`/[^ "]*/\.claude/projects/[\w-]+/memory/`)
)

// A journey does the same work in each chat, wherever the chat is.
type journey struct {
	site
	model *agenttest.Model
}

func (j journey) send(m agentMachine, prompt string) agenttest.Request {
	j.t.Helper()
	j.run(m.Machine, "send", "work", prompt)
	return j.model.Last(j.t)
}

func (j journey) wantShown(r agenttest.Request, texts ...string) {
	j.t.Helper()
	for _, text := range texts {
		if !r.Contains(text) {
			j.t.Errorf("the model was not shown %q:\n%s", text, r)
		}
	}
}

// begin leaves a chat in a worktree of its own and in plan mode, and returns the repository.
func (j journey) begin(m agentMachine) string {
	repository := j.repository(m.Machine, "shop", "notes")
	j.run(m.Machine, "new", "--name", "work", "--cwd", repository, "--policy", "approve-all")
	memory := memoryDir.FindString(j.send(m, "hello").Body)
	j.send(m, writeCall(memory+"MEMORY.md", "- the mascot is a heron\n"))
	j.send(m, agenttest.Call("Agent", `{"description":"Look","prompt":"look for otters","run_in_background":false}`))
	j.send(m, "/compact")
	j.send(m, agenttest.Call("EnterWorktree", `{"name":"side"}`))
	j.send(m, writeCall(filepath.Join(repository, ".claude/worktrees/side/draft"), "made in the worktree"))
	plan := planFile.FindString(j.send(m, agenttest.Call("EnterPlanMode", "{}")).Body)
	j.send(m, writeCall(plan, "first tame the walrus"))
	return repository
}

// goOn uses all that begin made, in the folder dir, and adds to the project's memory.
func (j journey) goOn(m agentMachine, dir string) {
	j.wantShown(j.send(m, agenttest.Call("ExitPlanMode", "{}")), "Approved Plan:\nfirst tame the walrus")
	j.wantShown(j.send(m, agenttest.Run("cat draft; echo \" on $(git branch --show-current) in $PWD.\"")),
		"made in the worktree on worktree-side in "+dir+".")
	j.wantShown(j.send(m, agenttest.Call("Read", `{"file_path":"`+dir+`/draft"}`)), "made in the worktree")
	j.send(m, "/compact")
	compacted := j.send(m, "what now?")
	j.wantShown(compacted, "the mascot is a heron")
	memory := memoryDir.FindString(compacted.Body)
	if !strings.HasPrefix(memory, m.UserHome) {
		j.t.Fatalf("on %s, the model is told that its memory is in %s", m.Name, memory)
	}
	j.send(m, agenttest.Run("echo '- and a puffin' >> "+memory+"MEMORY.md"))
}

// restart ends the agent as a move does, since Claude Code tells a resumed chat what has changed.
func (j journey) restart(m agentMachine) {
	c := must(m.Dial(j.t.Context()))(j.t)
	defer c.Close()
	must(protocol.SessionClose.Call(j.t.Context(), c, protocol.SessionRef{SessionID: "work"}))(j.t)
}

// shown returns what the model is shown next, apart from paths, ids and the news of a move.
func (j journey) shown(m agentMachine) string {
	var text strings.Builder
	for _, message := range j.send(m, "and next?").Messages {
		if rest := strings.TrimSpace(newsOfAMove.ReplaceAllString(message.Text, "")); rest != "" {
			text.WriteString(string(message.Role) + ": " + pathOrID.ReplaceAllString(rest, "…") + "\n")
		}
	}
	return text.String()
}

var (
	// On b the folder is a clone, which Claude Code describes in two lines fewer than a worktree.
	newsOfAMove = regexp.MustCompile(
		`(?s:<baton_note>.*</baton_note>)|# Environment update(\n - .*)+\s*| - (This is a git worktree|The git stash stack).*\n`)
	pathOrID = regexp.MustCompile(`/tmp/[^\s"]*|\b[0-9a-f]{7,}\b`)
)

func TestAWholeClaudeChatMovesThereAndBack(t *testing.T) {
	stayer := journey{newSite(t), agenttest.NewModel(t)}
	only := stayer.addClaude("a", stayer.model)
	folder := filepath.Join(stayer.begin(only), ".claude/worktrees/side")
	stayer.restart(only)
	stayer.goOn(only, folder)
	stayer.restart(only)
	want := stayer.shown(only)

	for name, hidden := range map[string][]string{"b has a's paths": nil, "b lacks a's paths": {"shop", ".claude"}} {
		t.Run(name, func(t *testing.T) {
			j := journey{newSite(t), agenttest.NewModel(t)}
			a, b := j.addClaude("a", j.model), j.addClaude("b", j.model)
			repository := j.begin(a)
			side := filepath.Join(repository, ".claude/worktrees/side")

			there := j.move(a.Machine, "work", "--to", "b")
			for _, name := range hidden {
				j.check(os.Rename(filepath.Join(a.UserHome, name), filepath.Join(a.UserHome, name+".hidden")))
			}
			j.goOn(b, there.Cwd)
			for _, name := range hidden {
				j.check(os.Rename(filepath.Join(a.UserHome, name+".hidden"), filepath.Join(a.UserHome, name)))
			}

			if back := j.move(b.Machine, "work", "--to", "a"); back.Cwd != side {
				t.Fatalf("came back to %s", back.Cwd)
			}
			if differences := diff.Diff("never moved", []byte(want), "moved", []byte(j.shown(a))); differences != nil {
				t.Errorf("the next request differs:\n%s", differences)
			}
			for pattern, text := range map[string]string{"memory/MEMORY.md": "heron\n- and a puffin", "*/subagents/agent-*.jsonl": "otters"} {
				files := must(filepath.Glob(filepath.Join(a.UserHome, ".claude/projects/*", pattern)))(t)
				if len(files) != 1 || !strings.Contains(string(must(os.ReadFile(files[0]))(t)), text) {
					t.Errorf("want one %s that holds %q, got %q", pattern, text, files)
				}
			}
			j.wantShown(j.send(a, agenttest.Call("ExitWorktree", `{"action":"keep"}`)), "now back in “"+repository+"”")
			if cwd := j.desk(a.Machine).json("ls").Get("0.cwd").Str; cwd != repository {
				t.Errorf("after ExitWorktree the chat's folder is %s", cwd)
			}
		})
	}
}

func TestAClaudeChatFromAWorktreeIsAdoptedMovedAndRewound(t *testing.T) {
	j := journey{newSite(t), agenttest.NewModel(t)}
	a, b := j.addClaude("a", j.model), j.addClaude("b", j.model)
	claude := func(m agentMachine, dir string, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), agenttest.Program(t, "claude"), append([]string{"--allowedTools", "Write", "-p"}, args...)...)
		cmd.Dir, cmd.Env = dir, m.agent.Env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("claude %s: %v\n%s", args, err, out)
		}
	}
	atDesk := j.desk(a.Machine)
	atDesk.dir = j.repository(a.Machine, "shop", "notes")
	side := filepath.Join(atDesk.dir, ".claude/worktrees/side")
	claude(a, atDesk.dir, "-w", "side", writeCall(side+"/draft", "first"))
	listed := atDesk.json("adopt")
	id := listed.Get("0.id").Str
	if listed.Get("#.cwd").Raw != `["`+side+`"]` {
		t.Fatalf("adoptable: %s", listed)
	}
	claude(a, side, "--resume", id, writeCall(side+"/draft", "second"))
	claude(a, side, "--resume", id, "/clear")

	report := j.move(a.Machine, id, "--to", "b")
	if left := strings.Join(report.LeftBehind, "\n"); strings.Count(left, "which /clear began") != 1 {
		t.Errorf("left behind:\n%s", left)
	}
	transcripts := must(filepath.Glob(filepath.Join(b.UserHome, ".claude/projects/*", id+".jsonl")))(t)
	checkpoint := gjson.GetBytes(must(os.ReadFile(transcripts[0]))(t), `..#(type=="file-history-snapshot")#|@reverse|0.messageId`).Str
	claude(b, report.Cwd, "--resume", id, "--rewind-files", checkpoint)
	for dir, want := range map[string]string{report.Cwd: "first", side: "second"} {
		if got := string(must(os.ReadFile(dir + "/draft"))(t)); got != want {
			t.Errorf("after a rewind on b, %s has %q, want %q", dir, got, want)
		}
	}
}

func TestAChatGoesOnInTheCheckoutOnceItsWorktreeIsRemoved(t *testing.T) {
	j := journey{newSite(t), agenttest.NewModel(t)}
	a := j.addClaude("a", j.model)
	repository := j.repository(a.Machine, "shop", "notes")
	j.run(a.Machine, "new", "--name", "work", "--cwd", repository, "--policy", "approve-all")
	j.send(a, agenttest.Say("heron"))
	j.send(a, agenttest.Call("EnterWorktree", `{"name":"side"}`))
	j.restart(a)
	must(a.Command(t.Context(), "git", "-C", repository, "worktree", "remove", "-ff", "side").Output())(t)
	j.worksIn(a.Machine, repository, "back")
	remembers(t, j.model, "heron")
}

func TestAChatThatEntersAWorktreeWhileItsMoveWaitsStays(t *testing.T) {
	j := journey{newSite(t), agenttest.NewModel(t)}
	a, _ := j.addClaude("a", j.model), j.addClaude("b", j.model)
	j.run(a.Machine, "new", "--name", "work", "--cwd", j.repository(a.Machine, "shop", "notes"), "--policy", "approve-all")
	gate := j.model.Hold()
	j.run(a.Machine, "send", "work", "--no-wait", gate.Directive+agenttest.Call("EnterWorktree", `{"name":"side"}`))
	gate.Await(t)
	j.run(a.Machine, "move", "work", "--to", "b", "--no-wait")
	await := func(reached func(move.Report) bool) move.Report {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			var reports []move.Report
			if j.check(a.JSON(t.Context(), &reports, "moves")); reached(reports[0]) {
				return reports[0]
			}
		}
		t.Fatal("the move is stuck")
		return move.Report{}
	}
	await(func(r move.Report) bool { return r.Progress.Phase == move.PhaseWait })
	gate.Release()
	if r := await(func(r move.Report) bool { return r.State != move.Moving }); !strings.Contains(r.Error, "move the chat again") {
		t.Fatalf("the move is %+v", r)
	}
	j.move(a.Machine, "work", "--to", "b")
}
