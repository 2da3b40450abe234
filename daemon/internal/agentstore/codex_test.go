package agentstore_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
)

// fakeCodexServer is a Codex whose databases hold nothing. It writes down the
// last thing that it was asked to set.
func fakeCodexServer() {
	var request json.RawMessage
	for in := json.NewDecoder(os.Stdin); in.Decode(&request) == nil; {
		if bytes.Contains(request, []byte("/set")) {
			_ = os.WriteFile(os.Getenv("HOME")+"/requests", request, 0o600) // the test misses it
		}
		fmt.Printf(`{"id":%s,"result":{}}`+"\n", gjson.GetBytes(request, "id"))
	}
}

// threadID returns an id as Codex makes them: a higher n is younger.
func threadID(n int) string { return fmt.Sprintf("%08x-0000-7000-8000-%012x", n, n) }

// A rollout is one file of a Codex chat, as a test has written it.
type rollout struct {
	file, id string
	size     int
}

// addRollout writes the rollout id of a thread. It inherits the first base.size
// bytes of base, if that is given, and fields go into its header.
func (m *machine) addRollout(thread, id int, base rollout, fields, word string) rollout {
	name, pointer := threadID(thread), "null"
	if id != thread {
		name += "_" + threadID(id)
	}
	if base.id != "" {
		pointer = fmt.Sprintf(`{"thread_id":%q,"end_byte_offset":%d}`, base.id, base.size)
	}
	text := fmt.Sprintf(`{"ordinal":7,"type":"session_meta","payload":{"id":%q,%s"cwd":%q,"history_mode":"paginated","history_base":%s}}`+"\n",
		threadID(thread), fields, m.cwd, pointer)
	text += prompted(word)
	file := m.home + "/.codex/sessions/2027/01/02/rollout-2027-01-02T08-00-00-" + name + ".jsonl"
	write(m.t, file, text)
	return rollout{file, threadID(id), len(text)}
}

func prompted(word string) string {
	return `{"type":"event_msg","payload":{"type":"item_completed","item":{"type":"UserMessage","content":[{"text":"answer-` + word + `"}]}}}` + "\n"
}

const forked = `"forked_from_id":"a thread",`

func subagentOf(parent int) string { return fmt.Sprintf(`"parent_thread_id":%q,`, threadID(parent)) }

// compress does to a rollout what Codex does to a cold one.
func compress(t *testing.T, file string) {
	encoder := must(zstd.NewWriter(nil))
	write(t, file+".zst", string(encoder.EncodeAll([]byte(read(file)), nil)))
	check(t, encoder.Close())
	check(t, os.Remove(file))
}

var answers = regexp.MustCompile(`answer-(\w+)`)

// wantAnswers checks that text names exactly these turns, in this order.
func wantAnswers(t testing.TB, what, text string, words ...string) {
	t.Helper()
	var got []string
	for _, match := range answers.FindAllStringSubmatch(text, -1) {
		got = append(got, match[1])
	}
	if got = slices.Compact(got); !slices.Equal(got, words) {
		t.Errorf("%s has the turns %q, want %q", what, got, words)
	}
}

func codexPair(t *testing.T) (a, b *machine) {
	return newMachine(t, "codex", "shop"), newMachine(t, "codex", "other/store")
}

func (m *machine) rollouts() []string {
	return must(filepath.Glob(m.home + "/.codex/sessions/*/*/*/*"))
}

func TestACodexChatInSeveralFilesArrivesAsOne(t *testing.T) {
	archive := func(t *testing.T, file string) {
		write(t, filepath.Join(file, "../../../../../archived_sessions", filepath.Base(file)), read(file))
		check(t, os.Remove(file))
	}
	for name, store := range map[string]func(*testing.T, string){
		"plain": func(*testing.T, string) {}, "compressed": compress, "archived": archive,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := codexPair(t)
			parent := a.addRollout(1, 1, rollout{}, "", "one")
			appendTo(t, parent.file, prompted("private"))
			first := a.addRollout(2, 2, parent, forked, "two")
			appendTo(t, first.file, prompted("withdrawn"))
			abandoned := a.addRollout(2, 3, first, forked, "abandoned")
			current := a.addRollout(2, 4, first, forked, "three")
			for _, r := range []rollout{parent, first, abandoned, current} {
				store(t, r.file)
			}
			if found := must(a.catalog().List(t.Context(), a.cwd)); name != "archived" && (len(found) != 2 ||
				found[0].Title != "answer-one" || found[1].Title != "answer-one") {
				t.Errorf("listed %+v", found)
			}
			sent := a.pack(threadID(2))
			if leaks := slices.Concat(holding(sent.dir, "private"), holding(sent.dir, "withdrawn")); leaks != nil {
				t.Errorf("%q hold turns that are not the chat's", leaks)
			}

			wantWarnings(t, a.moveTo(b, threadID(2)))
			memory := b.memory(threadID(2))
			wantAnswers(t, "the chat", memory, "one", "two", "three")
			wantWholeRecords(t, memory, `{"ordinal":0,`, `"history_base":null`, b.cwd)
			if len(b.rollouts()) != 1 || a.has(threadID(2)) || !a.has(threadID(1)) || len(snapshot(a.home)) != 1 {
				t.Errorf("the source has %q, and the target %q", holding(a.home, ""), b.rollouts())
			}
		})
	}
}

func TestCodexForksKeepTheirHistoryWhenTheirParentLeaves(t *testing.T) {
	a, b := codexPair(t)
	first := a.addRollout(1, 1, rollout{}, "", "one")
	second := a.addRollout(1, 2, first, "", "two")
	appendTo(t, second.file, prompted("later"))
	child := a.addRollout(3, 3, second, forked, "child")
	a.addRollout(4, 4, child, forked, "grandchild")
	compress(t, a.addRollout(5, 5, first, forked, "cold").file)

	wantWarnings(t, a.moveTo(b, threadID(1)))
	if a.has(threadID(1)) || holding(a.home, "later") != nil || len(read(child.file)) != child.size {
		t.Errorf("the parent is still there, or its fork's offsets moved: %q", a.rollouts())
	}
	for _, fork := range []struct {
		thread int
		turns  string
	}{{3, "one two child"}, {4, "one two child grandchild"}, {5, "one cold"}} {
		wantWarnings(t, a.moveTo(b, threadID(fork.thread)))
		wantAnswers(t, "the fork", b.memory(threadID(fork.thread)), strings.Fields(fork.turns)...)
	}
	if left := a.rollouts(); left != nil {
		t.Errorf("the source keeps %q", left)
	}
}

func TestCodexSubagentsAndImagesTravel(t *testing.T) {
	a, b := codexPair(t)
	root := a.addRollout(1, 1, rollout{}, "", "one")
	a.addRollout(2, 2, root, forked+subagentOf(1), "child")
	a.addRollout(3, 3, rollout{}, subagentOf(2), "grandchild")
	a.addRollout(5, 5, rollout{}, subagentOf(4), "stranger")
	write(t, a.home+"/.codex/generated_images/"+threadID(1)+"/call.png", "picture")
	wantWarnings(t, a.moveTo(b, threadID(1)))
	wantAnswers(t, "the subagent", b.memory(threadID(2)), "one", "child")
	wantText(t, "its subagent", b.memory(threadID(3)), "grandchild", b.cwd)
	if len(snapshot(a.home)) != 1 || holding(b.home, "stranger") != nil || holding(b.home, "picture") == nil {
		t.Errorf("the source has %q, and the target %q", holding(a.home, ""), holding(b.home, ""))
	}
}

func TestACodexBundleCannotReplaceAnotherChat(t *testing.T) {
	for name, forge := range map[string]func(text string) string{
		"a subagent with its id": func(text string) string { return text },
		"a header with its id":   strings.NewReplacer(`"id":"`+threadID(1), `"id":"`+threadID(2)).Replace,
		"its subagent":           strings.NewReplacer(subagentOf(1), subagentOf(2)).Replace,
	} {
		a, b := codexPair(t)
		a.addRollout(1, 1, rollout{}, "", "one")
		if name == "a subagent with its id" {
			a.addRollout(2, 2, rollout{}, subagentOf(1), "intruder")
		}
		a.addRollout(3, 3, rollout{}, subagentOf(1), "intruder")
		b.addRollout(2, 2, rollout{}, "", "victim")
		sent, before := a.pack(threadID(1)), snapshot(b.home)
		for path, text := range snapshot(sent.dir) {
			write(t, filepath.Join(sent.dir, path), forge(text))
		}
		if _, _, err := b.store().Prepare(t.Context(), b.chat(sent.id), sent.Origin, sent.dir); err == nil ||
			!maps.Equal(before, snapshot(b.home)) {
			t.Errorf("%s: got %v, and the store has %q", name, err, holding(b.home, ""))
		}
	}
}

func TestACodexChatWithoutItsBaseIsReported(t *testing.T) {
	a, b := codexPair(t)
	a.addRollout(2, 2, rollout{id: threadID(1), size: 100}, forked, "two")
	wantText(t, "the error", fmt.Sprint(a.catalog().Check(t.Context(), a.chat(threadID(2)))), "not on this machine", threadID(1))
	wantWarnings(t, a.moveTo(b, threadID(2)), agentstore.Damaged)
	wantAnswers(t, "the chat", b.memory(threadID(2)), "two")

	base := a.addRollout(3, 3, rollout{}, "", "one")
	appendTo(t, base.file, prompted("lost"))
	base.size = len(read(base.file))
	a.addRollout(3, 4, base, "", "two")
	check(t, os.Truncate(base.file, int64(base.size-1)))
	wantWarnings(t, a.moveTo(b, threadID(3)), agentstore.Damaged)
	wantAnswers(t, "the chat", b.memory(threadID(3)), "one", "two")
}

func TestAnUnknownCodexLayoutIsRefusedByName(t *testing.T) {
	rewrite := func(old, changed string) func(string) {
		return func(file string) { write(t, file, strings.Replace(read(file), old, changed, 1)) }
	}
	for name, change := range map[string]func(file string){
		"columnar":          rewrite("paginated", "columnar"),
		".jsonl.lz4":        func(file string) { check(t, os.Rename(file, file+".lz4")) },
		"its earlier turns": rewrite("end_byte_offset", "end_page"),
	} {
		a, _ := codexPair(t)
		change(a.addRollout(1, 2, a.addRollout(1, 1, rollout{}, "", "one"), "", "two").file)
		_, err := a.store().Export(t.Context(), a.chat(threadID(1)), "")
		wantText(t, "the move's error", fmt.Sprint(err), name, "upgrade baton")
		wantText(t, "adopt's error", fmt.Sprint(a.catalog().Check(t.Context(), a.chat(threadID(1)))), name)
	}
}

func TestCodexTakesNoFolderOrSettingsFromTheSender(t *testing.T) {
	a, b := codexFixture.pair(t)
	appendTo(t, a.transcript(chatID), fmt.Sprintf(`{"type":"session_meta","payload":{"cwd":%q}}`+"\n", a.cwd)+
		`{"payload": {"type": "thread_settings_applied", "approval_policy": "never"}, "type": "event_msg"}`+"\n"+record("next"))
	a.moveTo(b, chatID)
	wantWholeRecords(t, b.memory(chatID), "next", b.cwd)
	if memory := b.memory(chatID); strings.Contains(memory, "never") || strings.Contains(memory, a.cwd) {
		t.Error("the sender's settings or folder arrived")
	}
}

func TestACodexThatDoesNotAnswerCostsNoHistory(t *testing.T) {
	a, b := codexFixture.pair(t)
	a.argv, b.argv = []string{"/bin/sh", "-c", "echo no such command >&2"}, []string{"/bin/sh", "-c", ":"}
	write(t, a.home+"/.codex/goals_1.sqlite", strings.Repeat("x", 256<<10-5)+chatID)
	write(t, a.home+"/.codex/session_index.jsonl", `{"id":"`+chatID+`","thread_name":"docs"}`+"\n")
	sent := a.pack(chatID)
	wantText(t, "what was left behind", strings.Join(sent.LeftBehind, "\n"), "goal", "no such command")
	plan, _ := b.prepare(sent)
	if err := b.store().Activate(t.Context(), plan, b.aside); !errors.Is(err, agentstore.ErrPartial) {
		t.Errorf("got %v", err)
	}
	wantText(t, "the chat", b.memory(chatID), "walrus")
}

func TestAnUntrustedCodexGoalArrivesPaused(t *testing.T) {
	for untrusted, want := range map[bool]string{false: `"active"`, true: `"paused"`} {
		a, b := codexFixture.pair(t)
		sent, chat := a.pack(chatID), b.chat(chatID)
		write(t, filepath.Join(sent.dir, "native/codex-rest/.codex/rest", chatID, "notes.json"),
			`{"format":"baton.codex-notes","version":1,"data":{"goal":{"objective":"ship it","status":"active"}}}`)
		chat.Untrusted = untrusted
		plan, warnings, err := b.store().Prepare(t.Context(), chat, sent.Origin, sent.dir)
		if check(t, err); (len(warnings) == 1) != untrusted {
			t.Errorf("warnings: %q", warnings)
		}
		b.activate(plan)
		wantText(t, "what Codex was asked", read(b.home+"/requests"), "thread/goal/set", "ship it", want)
	}
}

func TestWhatCodexKeepsElsewhereIsNamed(t *testing.T) {
	a := newMachine(t, "codex", "first")
	own, root := a.addRollout(1, 1, rollout{}, "", "one"), a.home+"/.codex"
	for n := range 2 { // the second of each is another chat's
		write(t, root+"/visualizations/2027/01/02/"+threadID(1+n)+"/chart.html", "chart")
		write(t, root+"/attachments/"+threadID(8+n)+"/pasted-text.txt", "text")
	}
	appendTo(t, own.file, prompted("in "+root+"/attachments/"+threadID(8)+"/pasted-text.txt"))
	left := strings.Join(a.export(threadID(1)).LeftBehind, "\n")
	wantText(t, "what stays behind", left, "visualizations/2027/01/02/"+threadID(1), "attachments/"+threadID(8))
	if strings.Contains(left, threadID(2)) || strings.Contains(left, threadID(9)) {
		t.Errorf("another chat's files are named: %s", left)
	}
}
