package agentstore

import (
	"runtime"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/unicode/norm"

	"baton/daemon/agent"
)

var claude = layout{
	name:    "Claude Code",
	home:    ".claude",
	rootVar: "CLAUDE_CONFIG_DIR",
	parts: []part{
		{label: "claude-project", pattern: "projects/{project}/{id}.jsonl"},
		{label: "claude-subagent", pattern: "projects/{project}/{id}", folder: true}, // and long tool output
		{label: "claude-task", pattern: "tasks/{id}", folder: true},
	},
	// The project's memory sits among the chats' folders.
	validID: func(id string) bool { return !strings.EqualFold(id, "memory") },
	project: func(s *fileStore, cwd string) (string, error) {
		if name := agent.Getenv(s.env, "CLAUDE_CODE_PROJECT_DIR_NAME"); plainID.MatchString(name) &&
			agent.Getenv(s.env, s.rootVar) != "" {
			return name, nil
		}
		return claudeProject(cwd), nil
	},
	edit: func(id string, from, to Origin) edit {
		return edit{
			oldDir: from.Dir,
			newDir: to.Dir,
			sealed: `"thinking":"`,
			// Without this record the chat is still listed under its old folder.
			trailer: `{"type":"relocated","sessionId":"` + id + `","relocatedCwd":"` + escape(to.Cwd) + "\"}\n",
		}
	},
	resume:          "claude --resume",
	announcesFolder: true,
}

// claudeProject names a folder as Claude Code does. That program is JavaScript,
// so it counts in UTF-16 code units and hashes in 32 bits.
func claudeProject(cwd string) string {
	const maxName = 200
	if runtime.GOOS == "darwin" {
		cwd = norm.NFC.String(cwd)
	}
	var name []byte
	var hash int32
	for _, u := range utf16.Encode([]rune(cwd)) {
		hash = hash*31 + int32(u)
		if 'a' <= u && u <= 'z' || 'A' <= u && u <= 'Z' || '0' <= u && u <= '9' {
			name = append(name, byte(u))
		} else {
			name = append(name, '-')
		}
	}
	if len(name) <= maxName {
		return string(name)
	}
	return string(name[:maxName]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}
