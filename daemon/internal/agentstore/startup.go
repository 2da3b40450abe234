package agentstore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"baton/daemon/internal/agent"
)

// startFiles are those that an agent reads as it starts, and not again when it loads a chat.
type startFiles struct {
	project []string // in the chat's folder, or one above it
	store   []string // in its store
	// acted are like project, but the agent runs or rewrites them as it starts.
	acted []string
}

var startFilesOf = map[string]startFiles{
	"claude": {},
	"codex":  {project: []string{".codex/config.toml"}, store: []string{"config.toml", "auth.json"}},
	"gemini": {
		project: []string{".gemini/settings.json", ".gemini/.env"},
		store:   []string{"settings.json", ".env", "trustedFolders.json"},
	},
	"opencode": {
		project: []string{".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"},
		store:   []string{"auth.json"},
		acted:   []string{"opencode.json", "opencode.jsonc", ".opencode"},
	},
}

// environmentFiles are read by agents' runtimes, and by the wrappers that people start agents with.
var environmentFiles = []string{".env", ".envrc", ".tool-versions", "mise.toml", ".mise.toml", "flake.nix", "flake.lock", "shell.nix"}

// StartStamp sums up what an agent that starts in cwd takes from the disk. While
// it stays the same, one that was started earlier is as good as a new one. It is empty
// if that is unknown, or if a start may change the folder.
func StartStamp(family string, env []string, cwd string) string {
	s, err := openFiles(family, env)
	if err != nil {
		return ""
	}
	files, home := startFilesOf[family], resolved(agent.Getenv(env, "HOME"))
	var stamp strings.Builder
	add := func(dir string, names []string) (found bool) {
		for _, name := range names {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
				fmt.Fprintln(&stamp, dir, name, info.Sys().(*syscall.Stat_t).Ino, changeTime(filepath.Join(dir, name)))
				found = true
			}
		}
		return found
	}
	project := slices.Concat(files.project, environmentFiles)
	add(s.root, files.store)
	add(home, project)
	for dir, below := cwd, ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if add(dir, project); dir != home && add(dir, files.acted) {
			return ""
		}
	}
	return stampFolder(cwd) + stamp.String()
}

// stampFolder tells a folder from one that has taken its place, or has become a checkout.
func stampFolder(dir string) (stamp string) {
	for _, path := range []string{dir, filepath.Join(dir, ".git")} {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(resolved(path), info.Sys().(*syscall.Stat_t).Ino)
		}
	}
	return stamp
}
