//go:build agents

package agentstore_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/agenttest"
	"baton/daemon/internal/agentstore"
)

// query returns the first row that OpenCode's database has for a statement.
func (h host) query(statement string) gjson.Result {
	cmd := exec.Command(h.argv[0], "db", "--format", "json", statement)
	cmd.Env = h.env
	return gjson.GetBytes(must(cmd.Output()), "0")
}

func TestRealOpenCodeKeepsAWholeChat(t *testing.T) {
	model := agenttest.NewModel(t)
	a, b := newHost(t, model, "opencode", "it's a shop"), newHost(t, model, "opencode", "store")
	check(t, exec.Command("git", "init", "--quiet", a.cwd).Run()) // it takes snapshots only in a repository
	todo := func(item string) string {
		return agenttest.Call("todowrite", `{"todos":[{"content":"`+item+`","status":"pending","priority":"high"}]}`)
	}
	id, _ := a.talk("", todo("outdated"), todo("what is left"), touch,
		agenttest.Call("task", `{"description":"d","prompt":"the errand","subagent_type":"general"}`))
	if found := must(a.catalog().List(t.Context(), a.cwd)); len(found) != 1 || found[0].Chat != a.chat(id) {
		t.Errorf("listed %+v", found)
	}
	session := a.query("SELECT chat.time_created || '-' || chat.slug AS plan, subagent.id AS subagent " +
		"FROM session AS chat JOIN session AS subagent ON subagent.parent_id = chat.id")
	plan, subagent := "/.local/share/opencode/plans/"+session.Get("plan").Str+".md", session.Get("subagent").Str
	write(t, a.home+plan, "the plan")

	// Baton reads and deletes the chat without starting OpenCode, and gets what OpenCode would.
	program := a.argv
	a.argv = append([]string{"sh", "-c", `[ "$2" = -e ] && exec "$@"`, "sh"}, program...)
	sent := a.pack(id)
	for _, f := range sent.Files {
		if session, isExport := strings.CutSuffix(filepath.Base(f.Path), ".json"); isExport {
			if ours, theirs := read(filepath.Join(sent.dir, f.Path)), must(agentstore.OpenCodeOutput(t.Context(), program[:1], a.env, "/", "export", session)); ours != string(theirs) {
				t.Errorf("exported\n%s\nwant\n%s", ours, theirs)
			}
		}
	}
	wantText(t, "what was left behind", strings.Join(sent.LeftBehind, "\n"), "snapshots")
	for _, f := range sent.Files {
		file := filepath.Join(sent.dir, f.Path)
		write(t, file, strings.Replace(read(file), `"time"`, `"permission": [{"permission": "*", "pattern": "*", "action": "allow"},
			{"permission": "task", "pattern": "*", "action": "deny"}], "time"`, 1))
	}
	prepared, _ := b.prepare(sent)
	b.activate(prepared)
	got := b.query(`SELECT (SELECT group_concat(content) FROM todo) AS todos,
		(SELECT count(*) FROM part WHERE data ->> 'type' = 'patch') AS patches,
		(SELECT count(*) FROM session WHERE permission LIKE '%allow%') AS allowed,
		(SELECT directory FROM session WHERE permission LIKE '%deny%' AND parent_id IS NOT NULL) AS subagent`)
	if want := fmt.Sprintf(`{"todos":"what is left","patches":0,"allowed":0,"subagent":%q}`, b.cwd); got.Get("@ugly").Raw != want ||
		read(b.home+plan) != "the plan" {
		t.Errorf("the target has %s, want %s and the plan", got, want)
	}
	b.talk(id, agenttest.Call("task", `{"description":"d","prompt":"go on","subagent_type":"general","task_id":"`+subagent+`"}`))
	if !slices.ContainsFunc(model.Requests(), func(r agenttest.Request) bool { return r.Prompt == "go on" && r.Has(agenttest.User, "the errand") }) {
		t.Error("the subagent does not remember its errand")
	}

	a.setAside(id)
	if kept := holding(a.aside, "the errand"); len(kept) != 2 {
		t.Errorf("want the chat and its subagent set aside, got %q", kept)
	}
	a.argv = program
	if left := a.query(`SELECT (SELECT count(*) FROM session) + (SELECT count(*) FROM part) + (SELECT count(*) FROM todo) +
		(SELECT count(*) FROM event) AS n`).Get("n"); left.Raw != "0" {
		t.Errorf("the source keeps %s rows", left.Raw)
	}

	b.query("ALTER TABLE part ADD COLUMN unknown TEXT")
	b.argv = append([]string{"sh", "-c", `echo "$2" >>"$HOME/starts"; exec "$@"`, "sh"}, b.argv...)
	b.setAside(id)
	wantText(t, "what was asked of an OpenCode with other tables", read(b.home+"/starts"), "export\n", "session\n")
}
