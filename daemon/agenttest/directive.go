package agenttest

import (
	"crypto/rand"
	"encoding/json"
	"regexp"
	"strings"
)

// A directive is ⟦verb argument⟧, anywhere in the newest prompt. The model obeys
// all that it finds there, so several tool calls run in parallel. To a prompt
// with none, and to a tool's result, it answers [Done].
var directive = regexp.MustCompile(`(?s)⟦(say|run|call|hold) (.*?)⟧`)

// Done is the model's answer when nothing steers it.
const Done = "done"

// Say returns a directive that makes the model answer with text.
func Say(text string) string { return "⟦say " + text + "⟧" }

// Run returns a directive that makes the model run a shell command.
func Run(command string) string { return "⟦run " + command + "⟧" }

// Call returns a directive that makes the model call the tool whose name ends
// in tool, with a JSON object as its arguments. Each agent puts its own prefix
// on the tools of an MCP server.
func Call(tool, arguments string) string { return "⟦call " + tool + " " + arguments + "⟧" }

// A reply is what the model does in answer to one request.
type reply struct {
	text  string
	gate  string // the name of a gate to wait at, before the text
	calls []toolCall
}

type toolCall struct {
	tool
	id        string
	arguments json.RawMessage
}

// A tool is one that the agent offers to the model.
type tool struct{ namespace, name string }

func plan(r Request) reply {
	var re reply
	for _, m := range directive.FindAllStringSubmatch(r.Prompt, -1) {
		switch verb, arg := m[1], m[2]; verb {
		case "say":
			re.text += arg
		case "hold":
			re.gate = arg
		case "run":
			re.call(r.tools, "shell", func(name string) json.RawMessage { return shellArguments(r, name, arg) })
		case "call":
			suffix, arguments, _ := strings.Cut(arg, " ")
			re.call(r.tools, suffix, func(name string) json.RawMessage {
				if !strings.HasSuffix(name, suffix) {
					return nil
				}
				return json.RawMessage(arguments)
			})
		}
	}
	if re.text == "" && re.calls == nil {
		re.text = Done
	}
	return re
}

// call calls the first tool that there are arguments for.
func (re *reply) call(tools []tool, wanted string, arguments func(name string) json.RawMessage) {
	for _, t := range tools {
		if args := arguments(t.name); args != nil {
			re.calls = append(re.calls, toolCall{t, newID("toolu_"), args})
			return
		}
	}
	re.text += "the agent offers no " + wanted + " tool"
}

func shellArguments(r Request, tool, command string) json.RawMessage {
	switch tool {
	case "Bash", "bash", "run_shell_command":
		return jsonf(`{"command":%s,"description":"Run a command"}`, command)
	case "exec_command":
		if r.fromCodexExec { // it runs unsandboxed, and rejects any request to be
			return jsonf(`{"cmd":%s}`, command)
		}
		// Codex's own sandbox needs bubblewrap, so ask to leave it.
		return jsonf(`{"cmd":%s,"sandbox_permissions":"require_escalated","justification":"Run a command"}`, command)
	}
	return nil
}

func newID(prefix string) string { return prefix + rand.Text() }
