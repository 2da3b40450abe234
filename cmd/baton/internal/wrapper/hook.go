package wrapper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"baton/client"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// The events for which a UI runs the hook. Claude Code and Codex share their form.
const (
	eventPrompt     = "UserPromptSubmit"
	eventPermission = "PermissionRequest"
)

// hookPatience is how long a daemon that hangs can hold up a prompt.
const hookPatience = 5 * time.Second

type hookInput struct {
	Event     string `json:"hook_event_name"`
	SessionID string `json:"session_id"`
	Cwd       string `json:"cwd"`
	Prompt    string `json:"prompt"`
	AgentID   string `json:"agent_id"` // of a subagent
	TurnID    string `json:"turn_id"`  // only Codex has one
}

type hookOutput struct {
	Decision string      `json:"decision,omitempty"`
	Reason   string      `json:"reason,omitempty"`
	Specific hookContext `json:"hookSpecificOutput,omitzero"`
}

type hookContext struct {
	Event   string `json:"hookEventName"`
	Context string `json:"additionalContext"`
}

// Hook answers one event of a UI. Without a daemon, every prompt but the command to leave goes on.
func Hook(ctx context.Context, home client.Home, in io.Reader, out io.Writer) error {
	var event hookInput
	if err := json.NewDecoder(in).Decode(&event); err != nil {
		return fmt.Errorf("this command is for the hooks of `baton claude` and `baton codex`: %w", err)
	}
	p := protocol.UIHookParams{
		AgentSessionID: event.SessionID, Cwd: event.Cwd, Prompt: event.Prompt, TurnID: event.TurnID, Asking: event.Event == eventPermission,
	}
	if event.AgentID != "" && !p.Asking {
		return nil
	}
	machines, isLeave := event.leaveCommand()
	var verdict protocol.UIVerdict
	var err error
	switch {
	case !isLeave:
		patient, cancel := context.WithTimeout(ctx, hookPatience)
		defer cancel()
		verdict, _ = ask(patient, home, p)
	case len(machines) != 1:
		verdict.Block = "Name one machine, as in /baton desktop or /baton cloud. `baton machines` lists them."
	default:
		p.LeaveTo = machines[0]
		if verdict, err = ask(ctx, home, p); err != nil {
			verdict.Block = stays(err) + " `baton doctor` may say more."
		}
	}
	switch {
	case verdict.Block != "":
		return json.NewEncoder(out).Encode(hookOutput{Decision: "block", Reason: terminal.Harmless(verdict.Block)})
	case verdict.Briefing != "":
		return json.NewEncoder(out).Encode(hookOutput{Specific: hookContext{eventPrompt, verdict.Briefing}})
	}
	return nil
}

// leaveCommand returns the words after the command to leave. Codex refuses a slash
// command that it does not know, so there it is a prompt of two words.
func (in hookInput) leaveCommand() (machines []string, ok bool) {
	switch words := strings.Fields(in.Prompt); {
	case len(words) == 0:
		return nil, false
	case in.TurnID != "":
		return words[1:], words[0] == "baton" && len(words) == 2
	default:
		return words[1:], words[0] == "/baton" || words[0] == "/baton:baton"
	}
}

func ask(ctx context.Context, home client.Home, p protocol.UIHookParams) (none protocol.UIVerdict, _ error) {
	socket, err := home.Daemon.Dial(ctx)
	if err != nil {
		return none, err
	}
	c, err := client.New(ctx, socket, client.Options{})
	if err != nil {
		return none, err
	}
	defer c.Close()
	verdict, err := protocol.UIHook.Call(ctx, c, p)
	if errors.Is(err, protocol.ErrClosed) {
		err = errors.New("the daemon has stopped")
	}
	return verdict, err
}

func stays(cause error) string {
	_, text := protocol.SplitRefusal(cause)
	return "The chat stays here: " + text + "."
}
