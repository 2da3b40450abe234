package agentstore_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// The two ids share their first eight characters, as Gemini's file names do.
const (
	chatID  = "0a1b2c3d-0000-4000-8000-00000000000a"
	otherID = "0a1b2c3d-0000-4000-8000-00000000000b"
)

// A fixture writes a store as one agent does.
type fixture struct {
	family  string
	root    string // under the home
	rootVar string
	varRoot string // under that variable's folder
	// plant writes a chat that says text, and returns its transcript and side files.
	plant func(m *machine, root, id, text string) (transcript string, sides []string)
	// secrets are the files under the home that must never travel.
	secrets []string
}

var fixtures = []fixture{
	{
		family: "claude", root: ".claude", rootVar: "CLAUDE_CONFIG_DIR",
		plant: func(m *machine, root, id, text string) (string, []string) {
			dir := root + "/projects/" + regexp.MustCompile(`[^A-Za-z0-9]`).ReplaceAllString(m.cwd, "-")
			output := dir + "/" + id + "/tool-results/b1.txt"
			write(m.t, dir+"/"+id+".jsonl", claudePrompt(m.cwd, text)+record("Full output saved to: "+output))
			return dir + "/" + id + ".jsonl", []string{
				output, dir + "/" + id + "/subagents/agent-1.jsonl", root + "/tasks/" + id + "/1.json",
			}
		},
		secrets: []string{".claude.json", ".claude/backups/.claude.json.backup.1", ".claude/.credentials.json", ".claude/history.jsonl",
			".claude/session-env/" + chatID + "/hook.sh", ".cache/claude-cli-nodejs/p/mcp-logs/" + chatID + ".jsonl"},
	},
	{
		family: "codex", root: ".codex", rootVar: "CODEX_HOME",
		plant: func(m *machine, root, id, text string) (string, []string) {
			file := root + "/sessions/2027/01/02/rollout-2027-01-02T08-00-00-" + id + ".jsonl"
			write(m.t, file, fmt.Sprintf(`{"type":"session_meta","payload":{"id":%q,"cwd":%q,"base_instructions":{"text":%q}}}`+"\n"+
				`{"type":"event_msg","payload":{"type":"user_message","message":%s}}`+"\n",
				id, m.cwd, strings.Repeat("Be brief. ", 2000), quote(text)))
			return file, nil
		},
		secrets: []string{".codex/shell_snapshots/" + chatID +
			".1.sh", ".codex/state_5.sqlite", ".codex/config.toml", ".codex/installation_id",
			".codex/auth.json", ".codex/.credentials.json", ".codex/session_index.jsonl"},
	},
	{
		family: "gemini", root: ".gemini", rootVar: "GEMINI_CLI_HOME", varRoot: ".gemini",
		plant: func(m *machine, root, id, text string) (string, []string) {
			dir := root + "/tmp/" + filepath.Base(m.cwd)
			file, output := dir+"/chats/session-2027-01-02T08-0"+id[35:]+"-"+id[:8]+".jsonl", dir+"/tool-outputs/session-"+id+"/b1.txt"
			write(m.t, dir+"/.project_root", m.cwd)
			write(m.t, file, fmt.Sprintf(`{"sessionId":%q,"lastUpdated":"2020-01-01T00:00:00.000Z"}`+"\n", id)+geminiPrompt(text)+
				record("Full output available at: "+output))
			return file, []string{output, dir + "/chats/" + id + "/sub.jsonl", dir + "/" + id + "/plans/plan.md"}
		},
		secrets: []string{".gemini/projects.json", ".gemini/settings.json", ".gemini/oauth_creds.json", ".gemini/gemini-credentials.json",
			".gemini/google_accounts.json", ".gemini/mcp-oauth-tokens.json", ".gemini/tmp/shop/shell_history"},
	},
	{
		family: "opencode", root: ".local/share/opencode", rootVar: "XDG_DATA_HOME", varRoot: "opencode",
		plant: func(m *machine, root, id, text string) (string, []string) {
			file, output := root+"/rows/"+id, root+"/tool-output/tool_0123456789012345678901234"+id[35:]
			write(m.t, file, fmt.Sprintf(`{"info":{"id":%q,"directory":%q},"messages":[{"text":%s},{"outputPath":%q}]}`, id,
				m.cwd, quote(text), output))
			return file, []string{output}
		},
		secrets: []string{".local/share/opencode/opencode.db", ".local/share/opencode/log/opencode.log", ".local/share/opencode/auth.json",
			".local/share/opencode/mcp-auth.json"},
	},
}

var (
	claudeFixture, codexFixture, geminiFixture, openCodeFixture = fixtures[0], fixtures[1], fixtures[2], fixtures[3]

	// journals are the agents that append to a file of JSON lines.
	journals = fixtures[:3]
)

func each(t *testing.T, agents []fixture, test func(t *testing.T, f fixture)) {
	for _, f := range agents {
		t.Run(f.family, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// pair returns two machines, the first with a chat whose codeword is "walrus".
func (f fixture) pair(t testing.TB) (a, b *machine) {
	a, b = newMachine(t, f.family, "shop"), newMachine(t, f.family, "other/store")
	f.add(a, chatID, "walrus")
	return a, b
}

// add writes a chat whose files all hold text, and returns how many there are.
func (f fixture) add(m *machine, id, text string) int {
	return f.addAt(m, filepath.Join(m.home, f.root), id, text)
}

func (f fixture) addAt(m *machine, root, id, text string) int {
	_, sides := f.plant(m, root, id, text)
	for _, side := range sides {
		write(m.t, side, record(text))
	}
	return 1 + len(sides)
}

func quote(s string) []byte { return must(json.Marshal(s)) }

func record(text string) string { return fmt.Sprintf(`{"type":"note","text":%s}`+"\n", quote(text)) }

func claudePrompt(cwd, text string) string {
	return fmt.Sprintf(`{"isSidechain":false,"type":"user","message":{"role":"user","content":%s},"cwd":%q}`+"\n", quote(text), cwd)
}

func geminiPrompt(text string) string {
	return fmt.Sprintf(`{"id":"1","type":"user","content":[{"text":%s}]}`+"\n", quote(text))
}

const fakeOpenCodeArg = "fake-opencode"

// fakeOpenCode behaves as the real one does in the tests behind the tag
// "agents": an import takes the last "info", and leaves an existing chat as it is.
func fakeOpenCode(args []string) int {
	rows := os.Getenv("HOME") + "/.local/share/opencode/rows/"
	if data := os.Getenv("XDG_DATA_HOME"); data != "" {
		rows = data + "/opencode/rows/"
	}
	type export struct {
		Info     json.RawMessage `json:"info"`
		Messages json.RawMessage `json:"messages"`
	}
	load := func(file string) (e export, err error) {
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &e)
		}
		return e, err
	}
	var err error
	switch last := args[len(args)-1]; args[0] {
	case "export":
		var e export
		if e, err = load(rows + last); err == nil {
			fmt.Println(string(must(json.MarshalIndent(e, "", "  "))))
		}
	case "import":
		var e export
		if e, err = load(last); err != nil {
			break
		}
		id := gjson.GetBytes(e.Info, "id").Str
		e.Info = fmt.Appendf(e.Info[:len(e.Info)-1], `,"directory":%s}`, quote(must(os.Getwd())))
		if _, missing := os.Stat(rows + id); missing != nil && os.MkdirAll(rows, 0o700) == nil {
			err = os.WriteFile(rows+id, must(json.Marshal(e)), 0o600)
		}
		fmt.Println("Imported session:", id)
	case "db":
		quoted := strings.Split(last, "'") // the id that is asked for comes last
		id := quoted[len(quoted)-2]
		if strings.Contains(last, "session_message") {
			id = quoted[1]
		}
		if _, missing := os.Stat(rows + id); missing != nil {
			fmt.Println("[]")
		} else {
			fmt.Printf(`[{"id":%q}]`, id)
		}
	case "session":
		err = os.Remove(rows + last)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
