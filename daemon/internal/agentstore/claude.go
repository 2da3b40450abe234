package agentstore

import (
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/unicode/norm"

	"baton/daemon/internal/agent"
)

var claude = layout{
	name:    "Claude Code",
	home:    ".claude",
	rootVar: "CLAUDE_CONFIG_DIR",
	parts: []part{
		{label: "claude-project", pattern: "projects/{project}/{id}.jsonl"},
		{label: "claude-subagent", pattern: "projects/{project}/{id}", folder: true}, // and long tool output
		{label: "claude-task", pattern: "tasks/{id}", folder: true},
		claudeCheckpoints,
	},
	// The project's memory sits among the chats' folders.
	validID: func(id string) bool { return !strings.EqualFold(id, "memory") },
	project: func(s *fileStore, cwd string) (string, error) {
		if name := agent.Getenv(s.env, "CLAUDE_CODE_PROJECT_DIR_NAME"); plainID.MatchString(name) &&
			agent.Getenv(s.env, s.layout.rootVar) != "" {
			return name, nil
		}
		return claudeProject(cwd), nil
	},
	// All the folders and worktrees of a repository share one memory.
	memory: func(s *fileStore, cwd string) string {
		return filepath.Join(s.root, "projects", s.likelyProject(checkoutOf(cwd).main), "memory")
	},
	plans:           claudePlansOf,
	folder:          claudeFolder,
	screen:          screenClaudeChat,
	refile:          refileSubagents,
	disarm:          dropCheckpoints,
	edit:            claudeEdit,
	resume:          "claude --resume",
	announcesFolder: true,
}

const claudePlans = "plans"

func claudeEdit(id string, from, to Origin) edit {
	plans := func(o Origin) string { return path.Join(o.Dir, "../..", claudePlans) }
	r, moveFiles := &relocation{id: id, cwd: to.Cwd}, fileMover(from, to)
	e := edit{sealed: `"thinking":"`, trailer: r.records, record: func(record []byte) []byte {
		if isCheckpoint(record) {
			return moveCheckpoint(record, to.Cwd)
		}
		r.read(record)
		return moveFiles(record)
	}}
	if from.Dir != "" {
		e.dirs = []dirChange{{from.Memory, to.Memory}, {from.Dir, to.Dir}, {plans(from), plans(to)}}
	}
	return e
}

// claudePlansOf goes by the chat's slug, which each message has from the first
// plan on. A subagent's plan has the agent's id after that.
func claudePlansOf(transcript string) (isOurs func(name string) bool, err error) {
	tail, err := searchTail(transcript, `"cwd":"`)
	slug := lastString(tail, "slug")
	return func(name string) bool {
		return slug != "" && planName.MatchString(name) && (name == slug+".md" || strings.HasPrefix(name, slug+"-agent-"))
	}, err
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
