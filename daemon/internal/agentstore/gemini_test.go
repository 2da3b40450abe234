package agentstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/internal/agentstore"
)

func TestGeminisSideFilesOutliveALoad(t *testing.T) {
	for _, cut := range []bool{false, true} {
		a, b := geminiFixture.pair(t)
		project := a.home + "/.gemini/tmp/shop/"
		restore := must(agentstore.Shelter(a.store(), a.chat(chatID)))
		check(t, os.RemoveAll(project+chatID)) // as Gemini does
		check(t, os.RemoveAll(project+"tool-outputs/session-"+chatID))
		write(t, project+chatID+"/tracker/1.json", "walrus")
		if cut {
			write(t, project+"chats/session-2027-01-03T08-00-"+chatID[:8]+".jsonl",
				`{"sessionId":"`+chatID+`"}`+"\n"+geminiPrompt("<session_context>"))
		} else if check(t, restore()); read(project+chatID+"/plans/plan.md") != record("walrus") {
			t.Error("the plan is not back")
		}
		wantWarnings(t, a.moveTo(b, chatID))
		if arrived := holding(b.home, "walrus"); len(arrived) != 5 {
			t.Errorf("cut short is %v: %q arrived", cut, arrived)
		}
	}
}

func TestGeminiTakesNoFolderFromTheSender(t *testing.T) {
	a, b := geminiFixture.pair(t)
	edited := func(file string) string { return `{"resultDisplay":{"filePath":"` + file + `"}}` + "\n" }
	kept := edited(a.cwd+"2/main.go") + record(`"filePath":"`+a.cwd+`/main.go"`)
	appendTo(t, a.transcript(chatID), fmt.Sprintf(`{"$set":{"directories":[%q,"/etc"]}}`+"\n", a.cwd)+edited(a.cwd+"/main.go")+kept)
	a.moveTo(b, chatID)
	wantText(t, "the chat", b.memory(chatID), edited(b.cwd+"/main.go")+kept, `"directories":[]}}`+"\n")
}

func TestWhatGeminiLeavesBehindIsNamed(t *testing.T) {
	a, _ := geminiFixture.pair(t)
	project := a.home + "/.gemini/tmp/shop/"
	write(t, project+"checkpoints/other.json", `{"messageId": "`+otherID+`########1"}`)
	if left := a.export(chatID).LeftBehind; left != nil {
		t.Errorf("named %q", left)
	}
	appendTo(t, a.transcript(chatID), fmt.Sprintf(`{"$set":{"directories":[%q,"/srv/lib"]}}`+"\n", a.cwd)+
		record(project+"tool-outputs/read_file_1.txt"))
	write(t, project+"checkpoints/edit.json", `{"messageId": "`+chatID+`########1"}`)
	write(t, project+"tool-outputs/session-sub/1.txt", "")
	left := a.export(chatID).LeftBehind
	if wantText(t, "what was left behind", strings.Join(left, "\n"), "/srv/lib", "compressed", "/restore", "subagents"); len(left) != 4 {
		t.Errorf("named %q", left)
	}
}

func TestAnOldGeminiChatIsListedAndLeavesNoTwin(t *testing.T) {
	a, b := newMachine(t, "gemini", "shop"), newMachine(t, "gemini", "store")
	old := a.home + "/.gemini/tmp/shop/chats/session-2026-01-02T08-00-" + chatID[:8] + ".json"
	write(t, a.home+"/.gemini/tmp/shop/.project_root", a.cwd)
	write(t, old, fmt.Sprintf("{\n  \"sessionId\": %q,\n  \"messages\": [\n    {\"type\": \"user\", \"content\": \"walrus\"}\n  ]\n}", chatID))
	write(t, filepath.Dir(old)+"/session-2027-01-02T08-00-"+otherID[:8]+".jsonl",
		`{"sessionId":"`+otherID+`"}`+"\n"+geminiPrompt("<session_context>"))
	if found := must(a.catalog().List(t.Context(), a.cwd)); len(found) != 1 || found[0].ID != chatID || found[0].Title != "walrus" {
		t.Errorf("listed %+v", found)
	}
	a.adopt(chatID)
	geminiFixture.add(a, chatID, "walrus") // as loading it does
	a.moveTo(b, chatID)
	if twins := holding(a.home, "walrus"); twins != nil {
		t.Errorf("the source keeps %q", twins)
	}
}
