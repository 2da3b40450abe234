package wrapper

import (
	"strings"
	"testing"
)

func TestArgumentsAreReadAsTheProgramReadsThem(t *testing.T) {
	const noUI = "(no UI)"
	for line, want := range map[string]string{
		"claude":                               "",
		"claude -p hello":                      noUI,
		"claude hello --print":                 noUI,
		"claude --model opus mcp list":         noUI,
		"claude --name mcp":                    "",
		"claude -- -p":                         "",
		"claude --verbose hello -c":            "--verbose",
		"claude --resume abc --model=opus":     "--model=opus",
		"claude hello --add-dir a b -w --bare": "--add-dir a b --bare",
		"claude --new value --newer --ide":     "--newer --ide",
		"codex -p work hello":                  "-p work",
		"codex -c model=x exec hello":          noUI,
		"codex resume --last -s read-only":     "-s read-only",
		"codex --yolo fork abc -C /elsewhere":  "--yolo",
		"codex --remote=ws://localhost":        noUI,
	} {
		words := strings.Fields(line)
		p, got := Program{family: words[0]}, noUI
		if p.OpensChat(words[1:]) {
			got = strings.Join(p.Lasting(words[1:]), " ")
		}
		if got != want {
			t.Errorf("%s: %q, not %q", line, got, want)
		}
	}
}
