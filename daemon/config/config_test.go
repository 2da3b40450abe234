package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func load(t *testing.T, text string, env ...string) (*Config, error) {
	t.Helper()
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, File), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(home, append(env, "HOME=/home/u"))
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	c, err := load(t,
		"\ufeff{\r\n"+`"agents": {"work.main": {"argv": ["npx", "-y", "@agentclientprotocol/claude-agent-acp@1"], "policy": "yolo"},
		"echo-2": {"argv": ["~/bin/echo"]}, "old": {"kind": "claude-stdio", "argv": ["claude"]}},
		"defaultAgent": "work.main", "roots": ["~", "/srv/",], // as acpmux has it
		"store": {"mode": "local", /* "url": */ "url": "http://x/*"},
	}`)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(c.OfFamily("claude"), c.Harnesses["echo-2"].Family,
		c.Harnesses["echo-2"].Argv, c.PolicyOf("work.main"), c.PolicyOf("echo-2"), c.Roots[:2])
	if want := "work.main echo [/home/u/bin/echo] approve-all ask [/home/u /srv]\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := c.Harness("old"); err == nil || !strings.Contains(err.Error(), "only ACP agents") {
		t.Errorf("a claude-stdio harness gave the error %v", err)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                  "line 1: the file has no settings",
		"// mine\n{\n“roots”: []}":                          `line 3: invalid character`,
		"{\"roots\": [],\n\"roots\": [\"/\"]}":              `line 2: "roots" is set twice`,
		"{\n\"roots\": [\n}":                                "line 3: invalid character '}'",
		"{\n\n\"rots\": []}":                                `line 3: unknown setting "rots"`,
		"{\n\"roots\": \"/srv\"}":                           `line 2: "roots" cannot be a JSON string`,
		"{\n\"roots\": [\"src\"]}":                          `line 2: the root "src" must be`,
		"{\n\"idleTimeout\": \"ten\"}":                      `line 2: "idleTimeout" must be a time`,
		"{\n\"idleTimeout\": \"-1s\"}":                      `line 2: "idleTimeout" must be a time`,
		"{\"notify\": {\n\"url\": \"ntfy.sh/x\"}}":          `line 2: the "url" of "notify" must`,
		"{\"notify\": {\n\"webhook\": \"x\"}}":              `line 2: unknown setting "webhook"`,
		"{\n\"notify\": \"https://ntfy.sh/x\"}":             `line 2: "notify" cannot be a JSON string`,
		"{\n\"permissionPolicy\": \"all\"}":                 `line 2: unknown policy "all"`,
		"{\"harnesses\": {\n\"a.b\": {}}}":                  `line 2: harness "a.b" needs "argv"`,
		"{\"harnesses\": {\n\"a\": {\n\"args\": []}}}":      `line 3: unknown setting "args"`,
		"{\"harnesses\": {\"a\": {\n\"argv\": [\"./x\"]}}}": `line 2: the program "./x"`,
		"{\"agents\": {\"a\": {\"argv\": [\"x\"]}},\n\"defaultHarness\": \"b\"}": `line 2: the default harness "b"`,
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want %q", text, err, want)
		}
	}
}

func TestAgentsAreFoundInPath(t *testing.T) {
	bin := t.TempDir()
	for _, name := range []string{"opencode", "gemini", "codex-acp", "claude-agent-acp"} {
		if err := os.WriteFile(filepath.Join(bin, name), nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(bin)
	for path, want := range map[string]string{bin: "[claude codex gemini opencode] claude\n", ".": "[] \n"} {
		c, err := Load(t.TempDir(), []string{"PATH=" + path})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(c.Names(), c.DefaultHarness); got != want {
			t.Errorf("with PATH=%s: got %q, want %q", path, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"harnesses":{"a":{"argv":["x"],"env":{"K":"v"}}},"roots":["~/src"],"permissionPolicy":"ask"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, fault := parse(data, "/home/u/.baton", []string{"HOME=/home/u"})
		if fault != nil {
			return
		}
		for name, h := range c.Harnesses {
			if len(h.Argv) == 0 {
				t.Errorf("harness %q has no command", name)
			}
		}
		for _, root := range c.Roots {
			if !filepath.IsAbs(root) {
				t.Errorf("the root %q is relative", root)
			}
		}
	})
}
