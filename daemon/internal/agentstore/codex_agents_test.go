//go:build agents

package agentstore_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/daemon/agenttest"
)

func realCodex(t *testing.T) (a, b host) {
	model := agenttest.NewModel(t)
	return newHost(t, model, "codex", "shop"), newHost(t, model, "codex", awkward)
}

// inUI opens a chat as Codex's own UI does, or begins one if id is empty.
func (h host) inUI(id string, use func(ui *agenttest.AppServer, id string)) string {
	h.t.Helper()
	ui := h.agent.StartAppServer(h.t, h.cwd)
	defer ui.Stop()
	if id == "" {
		id = ui.Call("thread/start", `{"cwd":%s,"historyMode":"paginated"}`, h.cwd).Get("thread.id").Str
	} else if cwd := ui.Call("thread/resume", `{"threadId":%s}`, id).Get("cwd").Str; cwd != h.cwd {
		h.t.Errorf("Codex resumes the chat in %s", cwd)
	}
	use(ui, id)
	return id
}

func takeBackATurn(ui *agenttest.AppServer, id string) {
	ui.Call("thread/revert", `{"threadId":%s,"beforeTurnId":%s}`, id, ui.Turn(id, turn("withdrawn")))
}

// wantHistory checks what the adapter replays, and what the model is then shown.
func (h host) wantHistory(id string, words ...string) {
	h.t.Helper()
	_, replay := h.talk(id, "go on")
	wantAnswers(h.t, "the replay", replay, words...)
	wantAnswers(h.t, "the request", h.model.Last(h.t).Body, words...)
}

func TestRealCodexKeepsAnEditedChat(t *testing.T) {
	a, b := realCodex(t)
	var second string
	id := a.inUI("", func(ui *agenttest.AppServer, id string) {
		ui.Turn(id, turn("one"))
		takeBackATurn(ui, id)
		second = ui.Turn(id, turn("two"))
	})
	a.adopt(id)
	a.agent.Ask(t, a.cwd, id, turn("three"))
	wantAnswers(t, "the adopted chat", a.model.Last(t).Body, "one", "two", "three")

	wantWarnings(t, a.moveTo(b.machine, id))
	if out, err := a.agent.CLI(t, a.cwd, id, "a twin").CombinedOutput(); err == nil {
		t.Errorf("the source can still run the chat:\n%s", out)
	}
	cli := b.agent.CLI(t, b.cwd, id, "go on")
	cli.Args = slices.DeleteFunc(cli.Args, func(arg string) bool { return strings.HasPrefix(arg, "--dangerously") })
	wantText(t, "the target's output", string(must(cli.CombinedOutput())), "sandbox: read-only", "workdir: "+b.cwd)
	b.wantHistory(id, "one", "two", "three")

	b.inUI(id, func(ui *agenttest.AppServer, id string) { // to a turn that was taken on the other machine
		ui.Call("thread/revert", `{"threadId":%s,"beforeTurnId":%s}`, id, second)
		ui.Turn(id, turn("four"))
	})
	wantWarnings(t, b.moveTo(a.machine, id))
	a.wantHistory(id, "one", "four")
}

func TestRealCodexIsAdoptedWhereItWorksNow(t *testing.T) {
	a, _ := realCodex(t)
	id := a.inUI("", func(ui *agenttest.AppServer, id string) { ui.Turn(id, turn("one")) })
	elsewhere := filepath.Join(a.home, "elsewhere")
	check(t, os.Mkdir(elsewhere, 0o700))
	ui := a.agent.StartAppServer(t, elsewhere)
	ui.Call("thread/resume", `{"threadId":%s,"cwd":%s}`, id, elsewhere)
	ui.Turn(id, turn("two"))
	ui.Stop()
	if got := must(a.catalog().Find(t.Context(), id)).Cwd; got != elsewhere {
		t.Errorf("the chat is found in %s", got)
	}
}

func TestRealCodexForksOutliveTheirParent(t *testing.T) {
	a, b := realCodex(t)
	var child, grandchild string
	root := a.inUI("", func(ui *agenttest.AppServer, id string) {
		ui.Turn(id, turn("root"))
		takeBackATurn(ui, id)
		ui.Turn(id, turn("edited"))
		child = ui.Call("thread/fork", `{"threadId":%s}`, id).Get("thread.id").Str
		ui.Turn(child, turn("child"))
		grandchild = ui.Call("thread/fork", `{"threadId":%s}`, child).Get("thread.id").Str
		ui.Turn(grandchild, turn("grandchild"))
		ui.Turn(id, turn("later"))
	})
	a.inUI(child, func(ui *agenttest.AppServer, id string) { // it is open while its parent leaves
		wantWarnings(t, a.moveTo(b.machine, root))
		ui.Turn(id, turn("meanwhile"))
	})
	wantWarnings(t, a.moveTo(b.machine, child))
	b.wantHistory(child, "root", "edited", "child", "meanwhile")
	wantWarnings(t, b.moveTo(a.machine, root))
	a.wantHistory(root, "root", "edited", "later")
	a.wantHistory(grandchild, "root", "edited", "child", "grandchild")
}

func TestRealCodexKeepsItsNameGoalAndSubagents(t *testing.T) {
	a, b := realCodex(t)
	var subagent string
	id := a.inUI("", func(ui *agenttest.AppServer, id string) {
		ui.Turn(id, agenttest.Call("spawn_agent", `{"message":"the errand"}`))
		subagent = ui.Call("thread/list", `{"parentThreadId":%s}`, id).Get("data.0.id").Str
		ui.Turn(id, agenttest.Call("wait_agent", `{"targets":["`+subagent+`"]}`))
		ui.Call("thread/name/set", `{"threadId":%s,"name":"the <name>"}`, id)
		ui.Call("thread/goal/set", `{"threadId":%s,"objective":"ship it","status":"paused","tokenBudget":5000}`, id)
	})
	ui := a.agent.StartAppServer(t, a.cwd)
	ui.Call("thread/queue/add", `{"threadId":%s,"clientUserMessageId":"1","input":[{"type":"text","text":"for later"}]}`, id)
	ui.Stop()
	wantText(t, "what was left behind", strings.Join(a.export(id).LeftBehind, "\n"), "Codex's own queue")

	for _, trip := range [][2]host{{a, b}, {b, a}} {
		from, to := trip[0], trip[1]
		wantWarnings(t, from.moveTo(to.machine, id))
		if left := must(filepath.Glob(from.home + "/.codex/sessions/*/*/*/*")); left != nil {
			t.Errorf("the source keeps %q", left)
		}
		to.inUI(id, func(ui *agenttest.AppServer, id string) {
			wantText(t, "the chat", ui.Call("thread/read", `{"threadId":%s}`, id).Get("thread.name").Str, "the <name>")
			wantText(t, "the goal", ui.Call("thread/goal/get", `{"threadId":%s}`, id).Raw, `"ship it"`, `"paused"`, `"tokenBudget":5000`)
			if got := ui.Call("thread/list", `{"parentThreadId":%s}`, id).Get("data.0"); got.Get("id").Str != subagent ||
				got.Get("cwd").Str != to.cwd {
				t.Errorf("the subagent is %s", got)
			}
			ui.Turn(id, agenttest.Call("resume_agent", `{"id":"`+subagent+`"}`))
			ui.Turn(id, agenttest.Call("send_input", `{"target":"`+subagent+`","message":"back in `+filepath.Base(filepath.Dir(to.home))+`"}`))
			ui.Turn(id, agenttest.Call("wait_agent", `{"targets":["`+subagent+`"]}`))
		})
		if !slices.ContainsFunc(to.model.Requests(), func(r agenttest.Request) bool {
			return r.Prompt == "back in "+filepath.Base(filepath.Dir(to.home)) && r.Has(agenttest.User, "the errand")
		}) {
			t.Error("the subagent does not remember its errand")
		}
	}
	if holding(a.aside, "for later") == nil || holding(b.home, "for later") != nil {
		t.Error("Codex's own queue travelled, or was not set aside")
	}
}

func TestRealCodexKeepsAnArchivedCompressedChat(t *testing.T) {
	a, b := realCodex(t)
	id := a.inUI("", func(ui *agenttest.AppServer, id string) {
		ui.Turn(id, turn("one"))
		takeBackATurn(ui, id)
		ui.Turn(id, turn("two"))
		ui.Call("thread/archive", `{"threadId":%s}`, id)
	})
	archived := must(filepath.Glob(a.home + "/.codex/archived_sessions/*.jsonl"))
	if len(archived) != 2 {
		t.Fatalf("Codex archived %q", archived)
	}
	for _, file := range archived {
		compress(t, file)
	}
	wantWarnings(t, a.moveTo(b.machine, id))
	b.wantHistory(id, "one", "two")
	if left := must(os.ReadDir(a.home + "/.codex/archived_sessions")); len(left) > 0 {
		t.Errorf("the source keeps %v", left)
	}
}

// The retired adapter wrote rollouts in the legacy format.
func TestRealCodexResumesALegacyChat(t *testing.T) {
	a, b := realCodex(t)
	ui := a.agent.StartAppServer(t, a.cwd)
	id := ui.Call("thread/start", `{"cwd":%s,"historyMode":"legacy"}`, a.cwd).Get("thread.id").Str
	ui.Turn(id, turn("one"))
	ui.Stop()
	wantText(t, "the chat", a.memory(id), `"history_mode":"legacy"`)
	a.talk(id, turn("two"))
	wantWarnings(t, a.moveTo(b.machine, id))
	b.agent.Ask(t, b.cwd, id, turn("three"))
	b.wantHistory(id, "one", "two", "three")
}
