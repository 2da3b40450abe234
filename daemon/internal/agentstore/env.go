package agentstore

import (
	"slices"
	"strings"
)

// sessionVars are set by an agent for the commands that it runs. They describe
// that one session, and an agent that inherits them takes itself for a part of
// it: Claude Code, for one, stops saving its transcript.
var sessionVars = []string{
	"AI_AGENT",
	"BATON_UI",
	"CLAUDECODE",
	"CLAUDE_CODE_CHILD_NOTES_DIR",
	"CLAUDE_CODE_CHILD_SESSION",
	"CLAUDE_CODE_ENTRYPOINT",
	"CLAUDE_CODE_EXECPATH",
	"CLAUDE_CODE_MESSAGING_SOCKET",
	"CLAUDE_CODE_MESSAGING_TOKEN",
	"CLAUDE_CODE_SESSION_ATTENDED",
	"CLAUDE_CODE_SESSION_ID",
	"CLAUDE_CODE_SSE_PORT",
	"CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
	"CLAUDE_EFFORT",
	"CLAUDE_PID",
	"CODEX_CI",
	"CODEX_SANDBOX",
	"CODEX_SANDBOX_NETWORK_DISABLED",
	"CODEX_SESSION_ID",
	"CODEX_THREAD_ID",
	"CODEX_TOOL_CALL_ID",
	"GEMINI_CLI",
	"OPENCODE",
	"OPENCODE_CLIENT",
	"OPENCODE_PID",
}

// CleanEnv returns env without the variables that no agent may inherit. They
// are there when the daemon was started from inside an agent's session.
func CleanEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.Contains(sessionVars, key)
	})
}
