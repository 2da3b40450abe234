// Package agenttest runs real coding agents in tests, with no account, no
// network and no sight of the user's home.
//
// A test file behind the build tag "agents" calls [Sandbox] first in TestMain.
// Each test then starts a stand-in [Model], gives an agent a scratch home with
// [Setup], steers the model with directives in its prompts, and asserts on what
// the model was shown:
//
//	model := agenttest.NewModel(t)
//	claude := agenttest.Setup(t, "claude", t.TempDir(), model)
//	// Start claude.Argv with claude.Env, and prompt it with agenttest.Run("pwd").
//	if !model.Last(t).Has(agenttest.Tool, dir) { ... }
package agenttest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// agentsVar names the folder that .ci/install-agents filled.
const agentsVar = "BATON_TEST_AGENTS"

// Key is the dummy API key that every agent gets.
const Key = "baton-dummy-key-opens-nothing"

// Families lists the agents that [Setup] knows.
var Families = []string{"claude", "codex", "gemini", "opencode"}

// T is the part of a test that this package needs, so that a benchmark program can stand in.
type T interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// An Agent is a real agent with a scratch home, pointed at a stand-in model.
type Agent struct {
	Family string
	Home   string
	Argv   []string // starts it as an ACP agent on stdio
	Env    []string // its whole environment, as "KEY=value"

	cli    string
	ask    []string // the CLI's arguments for one prompt, less the prompt
	resume []string // what follows ask to continue a chat, less the id
}

// Setup writes the agent's settings into home, which several families may
// share. It fails the test outside the [Sandbox].
func Setup(t T, family, home string, model *Model) Agent {
	t.Helper()
	a := Agent{Family: family, Home: home, Env: baseEnv(t, home)}
	switch family {
	case "claude":
		a.Argv = []string{Program(t, "claude-agent-acp")}
		a.cli, a.ask, a.resume = Program(t, "claude"), []string{"--allowedTools", "Bash", "-p"}, []string{"--resume"}
		a.Env = append(a.Env, "ANTHROPIC_API_KEY="+Key, "ANTHROPIC_BASE_URL="+model.URL,
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1")
	case "codex":
		a.Argv = []string{Program(t, "codex-acp")}
		a.cli, a.resume = Program(t, "codex"), []string{"resume"}
		a.ask = []string{"exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"}
		a.Env = append(a.Env, "OPENAI_API_KEY="+Key)
		write(t, filepath.Join(home, ".codex/config.toml"), fmt.Sprintf(codexConfig, model.URL))
	case "gemini":
		a.Argv = []string{Program(t, "gemini"), "--acp", "-m", geminiModel}
		a.cli, a.ask, a.resume = a.Argv[0], []string{"-m", geminiModel, "--yolo"}, []string{"--resume"}
		a.Env = append(a.Env, "GEMINI_API_KEY="+Key, "GOOGLE_GEMINI_BASE_URL="+model.URL, "GEMINI_CLI_TRUST_WORKSPACE=true")
		write(t, filepath.Join(home, ".gemini/settings.json"), geminiSettings)
	case "opencode":
		a.Argv = []string{Program(t, "opencode"), "acp"}
		a.cli, a.ask, a.resume = a.Argv[0], []string{"run", "--auto"}, []string{"--session"}
		a.Env = append(a.Env, "ANTHROPIC_API_KEY="+Key, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1")
		write(t, filepath.Join(home, ".config/opencode/opencode.json"), fmt.Sprintf(openCodeConfig, model.URL))
	default:
		t.Fatalf("agenttest: no agent family %q", family)
	}
	return a
}

const (
	codexConfig = `model = "gpt-5.4"
model_provider = "standin"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false

[model_providers.standin]
name = "Stand-in"
base_url = "%s/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
`
	geminiModel    = "gemini-2.5-flash"
	geminiSettings = `{
  "general": {"enableAutoUpdate": false},
  "privacy": {"usageStatisticsEnabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "telemetry": {"enabled": false}
}
`
	openCodeConfig = `{
  "enabled_providers": ["anthropic"],
  "model": "anthropic/claude-sonnet-4-5",
  "permission": {"bash": "ask"},
  "provider": {"anthropic": {"options": {"baseURL": "%s/v1"}}},
  "share": "disabled"
}
`
)

// baseEnv returns an environment built from nothing, for any program that a
// test runs with this home. Its PATH has git, a shell and Node, and no agent.
func baseEnv(t T, home string) []string {
	t.Helper()
	requireSandbox(t)
	if err := os.MkdirAll(home, 0o700); err != nil {
		t.Fatal(err)
	}
	return []string{"HOME=" + home, "PATH=" + sandboxBin, "LANG=C.UTF-8", "SHELL=/bin/bash"}
}

// EnvMap returns a.Env in the shape that a harness has in config.json.
func (a Agent) EnvMap() map[string]string {
	env := map[string]string{}
	for _, entry := range a.Env {
		key, value, _ := strings.Cut(entry, "=")
		env[key] = value
	}
	return env
}

// CLI returns a command, not yet started, that gives one prompt to the agent's
// own CLI in dir: `claude -p`, `codex exec`, `gemini -p` or `opencode run`.
// It continues the chat with that id, or begins one if id is empty.
func (a Agent) CLI(t T, dir, id, prompt string) *exec.Cmd {
	args := slices.Clone(a.ask)
	if id != "" {
		args = append(append(args, a.resume...), id)
	}
	if a.Family == "gemini" {
		args = append(args, "-p")
	}
	cmd := exec.CommandContext(t.Context(), a.cli, append(args, prompt)...)
	cmd.Dir, cmd.Env = dir, a.Env
	return cmd
}

// SetupUI lets the agent's terminal UI start in dir without its first-run questions.
// It returns a folder for PATH, in which the CLI is the only program.
func (a Agent) SetupUI(t T, dir string) (bin string) {
	t.Helper()
	switch a.Family {
	case "claude":
		write(t, filepath.Join(a.Home, ".claude.json"), fmt.Sprintf(claudeState, Key[len(Key)-20:], dir))
	case "codex":
		path := filepath.Join(a.Home, ".codex/config.toml")
		config, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		write(t, path, fmt.Sprintf("%s\n[projects.%q]\ntrust_level = \"trusted\"\n", config, dir))
	}
	bin = t.TempDir()
	if err := os.Symlink(a.cli, filepath.Join(bin, a.Family)); err != nil {
		t.Fatal(err)
	}
	return bin
}

const claudeState = `{"hasCompletedOnboarding": true, "theme": "dark", "customApiKeyResponses": {"approved": [%q]},
"projects": {%q: {"hasTrustDialogAccepted": true}}}`

// Ask runs [Agent.CLI] to its end, and returns what it printed.
func (a Agent) Ask(t T, dir, id, prompt string) string {
	t.Helper()
	out, err := a.CLI(t, dir, id, prompt).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(a.cli), err, out)
	}
	return string(out)
}

// Program returns the path of an installed program, such as "acpx", "claude"
// or "codex". It never looks on PATH, and fails the test outside the [Sandbox].
func Program(t T, name string) string {
	t.Helper()
	requireSandbox(t)
	path := filepath.Join(os.Getenv(agentsVar), "node_modules", ".bin", name)
	if name == "claude" { // the CLI that the adapter runs, in a package for each platform
		arch := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
		path = filepath.Join(os.Getenv(agentsVar), "node_modules/@anthropic-ai/claude-agent-sdk-linux-"+arch, name)
	}
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v\n%s", err, installHint)
	}
	return path
}

const installHint = `Install the agents, then name their folder:
	.ci/install-agents DIR
	` + agentsVar + `=DIR go test -tags agents ./...`

func requireSandbox(t T) {
	t.Helper()
	if !inSandbox() {
		t.Fatal("agenttest: real agents run only in the sandbox: call agenttest.Sandbox first in TestMain")
	}
}

func write(t T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
