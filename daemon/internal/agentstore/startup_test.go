package agentstore_test

import (
	"path/filepath"
	"testing"

	"baton/daemon/internal/agentstore"
)

func TestAStartStampChangesWithWhatTheAgentReadsAsItStarts(t *testing.T) {
	for _, c := range []struct{ family, file, want string }{
		{"claude", "shop/.claude/settings.json", "same"},
		{"codex", "shop/.codex/config.toml", "other"},
		{"codex", ".codex/auth.json", "other"},
		{"gemini", "shop/.gemini/settings.json", "other"},
		{"gemini", ".gemini/trustedFolders.json", "other"},
		{"gemini", ".gemini/projects.json", "same"},
		{"gemini", "shop/web/.git", "other"},
		{"opencode", ".config/opencode/opencode.json", "other"},
		{"opencode", ".opencode/bin/opencode", "same"},
		{"opencode", "shop/.opencode/plugin/x.ts", "none"},
		{"opencode", "shop/web/opencode.jsonc", "none"},
		{"unknown", "x", "none"},
	} {
		home := must(filepath.EvalSymlinks(t.TempDir()))
		stamp := func() string { return agentstore.StartStamp(c.family, []string{"HOME=" + home}, home+"/shop/web") }
		write(t, home+"/shop/web/main.go", "")
		before := stamp()
		write(t, filepath.Join(home, c.file), "{}")
		got := "other"
		if after := stamp(); after == "" {
			got = "none"
		} else if after == before {
			got = "same"
		}
		if got != c.want {
			t.Errorf("%s, after a change to %s: the stamp is %s, want %s", c.family, c.file, got, c.want)
		}
	}
}
