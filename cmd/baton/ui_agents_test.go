//go:build agents

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/client"
	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
)

// A uiChat is begun in a wrapped UI on the laptop, and visits the desktop.
type uiChat struct {
	*sharedChat
	*window         // the laptop's newest
	t               *testing.T
	family          string
	laptop, desktop agentMachine
	here, there     *desk
}

// What each UI shows when it takes a prompt, and what the person types before a machine's name.
var (
	uiReady = map[string]string{
		"claude": `^❯\pZ*(Try.*)?\n─`, "codex": `Ask Codex to do anything\n(.*\n)*.*gpt-5.4 `, "gemini": `Type your message`, "opencode": `ctrl\+p`,
	}
	uiLeave = map[string]string{"claude": "/baton ", "codex": "baton "}
)

func newUIChat(t *testing.T, family string) *uiChat {
	t.Parallel()
	s, model := newSite(t), agenttest.NewModel(t)
	c := &uiChat{t: t, family: family}
	c.laptop, c.desktop = s.addAgent(rig.Spec{Name: "laptop"}, family, model), s.addAgent(rig.Spec{Name: "desktop"}, family, model)
	c.sharedChat = &sharedChat{site: s, model: model, at: c.laptop, dir: s.repository(c.laptop.Machine, "work", "notes")}
	c.here, c.there = s.desk(c.laptop.Machine), s.desk(c.desktop.Machine)
	c.here.dir = c.dir
	// The emulator takes a byte in Claude Code's title for the title's end.
	c.here.env = append(c.here.env, "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1", "PATH="+c.laptop.agent.SetupUI(t, c.here.dir)+":"+os.Getenv("PATH"))
	return c
}

// begin runs the wrapper, whose chat gets the folder's name.
func (c *uiChat) begin(args ...string) {
	if c.family == "claude" {
		args = append(args, "--permission-mode", "manual")
	}
	c.window = c.here.window(120, 40, append([]string{c.family}, args...)...)
	if c.family == "codex" {
		c.expect(`2 hooks are new(.*\n)*.*enter confirm`)
		c.pressUntil(keyDown, func() bool { return strings.Contains(c.text(), "› 2. Trust all") })
		c.press(keyEnter)
	}
	c.awaitUI()
}

func (c *uiChat) open(args ...string) {
	c.t.Helper()
	c.window, c.at = c.here.window(120, 40, append([]string{"open"}, args...)...), c.laptop
	c.awaitUI()
}

func (c *uiChat) awaitUI() {
	c.t.Helper()
	c.here.await(`#(ui==true).ui`, "true") // a wait of its own, since a move may come first
	c.expect(uiReady[c.family])
	c.here.await(`#(ui==true)#.status`, `["idle"]`)
}

// enter types a line into the UI. A key that comes with the text would count as pasted.
func (c *uiChat) enter(line string) {
	c.t.Helper()
	word := line[:min(len(line), 24)]
	before := strings.Count(c.text(), word)
	c.pressUntil(pasted(line), func() bool { return strings.Count(c.text(), word) > before })
	c.press(keyEnter)
}

// pressUntil presses keys again when they have had no effect: a UI may drop what comes as it opens a screen.
func (c *uiChat) pressUntil(keys string, shown func() bool) {
	c.t.Helper()
	var pressed time.Time
	if !eventually(func() bool {
		if shown() {
			return true
		} else if time.Since(pressed) > 10*time.Second {
			pressed = time.Now()
			c.press(keys)
		}
		return false
	}) {
		c.t.Fatalf("%q has no effect on:\n%s", keys, c.text())
	}
}

func (c *uiChat) inUI() {
	c.t.Helper()
	c.enter(c.nextPrompt())
	c.expect(fmt.Sprintf(`say-%d$`, c.turns))
	c.modelHasEveryTurn()
	c.here.await(`#(ui==true).status`, "idle")
}

// holdTurn starts a turn in the UI, which runs until the gate is released.
func (c *uiChat) holdTurn(prompt func(directives ...string) string) *agenttest.Gate {
	c.t.Helper()
	gate := c.model.Hold()
	c.enter(prompt(gate.Directive))
	gate.Await(c.t)
	c.there.await(`#(ui==true).status`, "running")
	return gate
}

// pull starts a move from the desktop. Its function waits for the end, and returns what was said.
func (c *uiChat) pull(flags ...string) func() string {
	var said bytes.Buffer
	cmd := c.there.command("baton", append([]string{"move", "laptop:work", "--to", "here"}, flags...)...)
	cmd.Stdout, cmd.Stderr = &said, &said
	c.here.check(cmd.Start())
	return func() string {
		c.t.Helper()
		if err := cmd.Wait(); err != nil {
			c.t.Fatalf("%v\n%s\n%s", err, &said, c.text())
		}
		c.at = c.desktop
		return said.String()
	}
}

// awaitClaim waits until a move has the chat. One that no turn holds up may have ended by then.
func (c *uiChat) awaitClaim() {
	c.t.Helper()
	c.here.await(`0.[move.to.machine,movedTo.machine,machine].0`, "desktop")
}

// awaitContinued waits for the desktop to finish the cut turn whose prompt began with word.
func (c *uiChat) awaitContinued(word string) {
	c.t.Helper()
	c.model.Await(c.t, "> "+word)
	c.there.await(`0.[turn,queued]`, "[null,0]")
	if n := c.model.Count("> " + word); n != 1 {
		c.t.Fatalf("the turn was continued %d times:\n%s", n, c.model.Last(c.t))
	}
}

// awaitReply waits for a machine's daemon to finish the newest turn.
func (c *uiChat) awaitReply(d *desk) {
	c.t.Helper()
	d.await(fmt.Sprintf(`#(preview%%"*say-%d").[turn,queued]`, c.turns), "[null,0]")
}

func (c *uiChat) awaitHolder(d *desk) { d.await(`0.[name,machine,movedTo,move]`, `["work"]`) }

func (c *uiChat) kill() {
	c.here.check(c.cmd.Process.Kill())
	c.exitCode()
}

func aside(word string) func(...string) string {
	return func(directives ...string) string { return word + " " + strings.Join(directives, "") }
}

func forWrappers(t *testing.T, test func(*testing.T, *uiChat)) {
	t.Parallel()
	for _, family := range []string{"claude", "codex"} {
		t.Run(family, func(t *testing.T) { test(t, newUIChat(t, family)) })
	}
}

func TestAChatLeavesItsUIAndComesBack(t *testing.T) {
	forWrappers(t, func(t *testing.T, c *uiChat) {
		c.begin()
		c.inUI()
		c.enter(uiLeave[c.family] + "nowhere")
		c.expect(`The chat stays here: .*nowhere`)
		c.here.await(`0.status`, "idle")

		c.enter(uiLeave[c.family] + "desktop")
		c.expect(`The chat is on desktop now`)
		c.press(pasted(c.nextPrompt()) + keyEnter)
		c.expect(`^  say-2$`)
		c.modelHasEveryTurn()
		c.press("\x0f") // Ctrl-O
		c.expect(`Moved work to laptop|` + uiReady[c.family])
		c.awaitUI()
		c.inUI()
		if last := c.model.Last(t); !last.Contains(`You are now on the machine \"laptop\"`) && !last.Contains(`You are now on the machine "laptop"`) {
			t.Errorf("the model was not told of its arrival:\n%s", last)
		}

		// A pull waits for the turn, and a prompt for the pull.
		gate := c.holdTurn(c.nextPrompt)
		c.there.run("baton", "send", "--no-wait", "laptop:work", c.nextPrompt())
		pulled := c.pull()
		c.awaitClaim()
		gate.Release()
		if said := pulled(); !strings.Contains(said, "own UI, which ends with the move") {
			t.Errorf("the pull said:\n%s", said)
		}
		if c.expect(`Moved work to desktop(.*\n)*.*baton open work`); c.exitCode() != 0 {
			t.Errorf("exit code %d", c.exitCode())
		}
		c.awaitReply(c.there)
		c.modelHasEveryTurn()
		if shown := c.attachHasEveryTurn(); !strings.Contains(shown, "waits in the queue") || c.model.Count("baton desktop") > 0 {
			t.Errorf("the sender was not told, or the model heard the command:\n%s", shown)
		}

		c.open("work")
		gate = c.holdTurn(aside("heron"))
		pulled = c.pull("--interrupt")
		c.exitCode()
		gate.Release()
		pulled()
		c.awaitContinued("heron")
		c.inBaton()
		c.modelHasEveryTurn()
	})
}

func TestAWrapperMayBeKilledAtEachStep(t *testing.T) {
	forWrappers(t, func(t *testing.T, c *uiChat) {
		c.begin()
		c.inUI()
		c.here.run("baton", "send", "--no-wait", "work", c.nextPrompt())
		c.kill() // between turns: the daemon takes over
		c.awaitReply(c.here)

		c.open("work")
		c.enter(uiLeave[c.family] + "desktop")
		c.awaitClaim()
		c.kill() // as the chat leaves
		c.awaitHolder(c.there)
		c.at = c.desktop
		c.inBaton()

		c.window = c.here.window(120, 40, "open", "work")
		if !eventually(func() bool { return c.here.json("moves").Get("#").Int() == 2 }) {
			t.Fatalf("no move began:\n%s", c.text())
		}
		c.kill() // as it comes back
		c.awaitHolder(c.here)

		c.open("work")
		gate := c.holdTurn(aside("walrus"))
		pulled := c.pull()
		c.awaitClaim()
		c.kill() // in a turn that a pull waits for
		gate.Release()
		pulled()
		c.awaitContinued("walrus")
		c.inBaton()
		c.modelHasEveryTurn()
		if shown := c.attachHasEveryTurn(); strings.Contains(shown, "forked") {
			t.Errorf("the chat had two drivers:\n%s", shown)
		}
	})
}

func TestAUIReturnsWhenItsMoveIsGivenBack(t *testing.T) {
	c := newUIChat(t, "claude")
	c.begin()
	gate, folder := c.holdTurn(c.nextPrompt), c.folder(c.desktop.Machine, "vanishing")
	c.there.run("baton", "move", "laptop:work", "--to", "here", "--no-workspace", "--cwd", folder, "--no-wait")
	if !eventually(func() bool { return c.here.json("moves").Get("0.progress.phase").Str == string(move.PhaseWait) }) {
		t.Fatalf("the move does not wait for the turn: %s", c.here.json("moves"))
	}
	c.here.check(os.Remove(folder))
	gate.Release()
	c.awaitPrinted("work did not move")
	c.awaitUI()
	c.inUI()
}

func TestCodexGoesOnWithATurnThatItLeftIn(t *testing.T) {
	c := newUIChat(t, "codex")
	c.begin()
	gate := c.holdTurn(aside("otter"))
	c.enter("baton desktop")
	c.awaitClaim()
	gate.Release()
	c.awaitContinued("otter")
}

func TestAWrappedAgentCannotMoveItsChat(t *testing.T) {
	c := newUIChat(t, "claude")
	c.begin("--allowedTools", "Bash")
	baton, id := must(exec.LookPath("baton"))(t), c.here.json("ls").Get("0.agentSessionId").Str
	event := fmt.Sprintf(`{"hook_event_name": "UserPromptSubmit", "session_id": %q, "prompt": "/baton desktop"}`, id)
	c.here.check(os.WriteFile(filepath.Join(c.here.dir, "event"), []byte(event), 0o600))
	c.enter("try " + agenttest.Run(baton+" move work --to desktop") + agenttest.Run("exec "+baton+" ui-hook <event") +
		agenttest.Call("Skill", `{"skill": "baton:baton", "args": "desktop"}`) +
		agenttest.Call("Bash", `{"command": "sleep 600", "run_in_background": true}`))
	c.expect(agenttest.Done + `$`)
	last := c.model.Last(t)
	if !last.Has(agenttest.Tool, "only the person") || !last.Has(agenttest.Tool, "that you typed this") || c.here.json("moves").Get("#").Int() > 0 {
		t.Errorf("not all was refused:\n%s", last)
	}

	daemon := must(client.Dial(t.Context(), c.here.home.Daemon.Socket, client.Options{}))(t)
	defer daemon.Close()
	if !eventually(func() bool { return slices.Contains(must(daemon.Chat(t.Context(), "work"))(t).UICommands, "sleep 600") }) {
		t.Fatal("the background command did not start")
	}
	if said := c.pull()(); !regexp.MustCompile(`(?s)cuts these commands .*sleep 600.*Moved`).MatchString(said) {
		t.Errorf("the pull said:\n%s", said)
	}
	c.expect(`These commands were cut: sleep 600`)
}

func TestTheListFollowsAUIFromChatToChat(t *testing.T) {
	forWrappers(t, func(t *testing.T, c *uiChat) {
		c.begin()
		c.inUI()
		if c.family == "codex" && !eventually(func() bool { // it first names the chat itself
			index, _ := os.ReadFile(filepath.Join(c.laptop.UserHome, ".codex/session_index.jsonl"))
			return len(index) > 0
		}) {
			t.Fatal("Codex gave the chat no name")
		}
		c.enter("/rename cents and totals")
		c.there.await(`0.name`, "cents-and-totals")
		first := c.here.json("ls").Get("0")
		c.enter("/clear")
		c.here.await(`#`, "2")
		c.here.await(`#(name=="cents-and-totals").ui`, "")
		c.awaitUI()
		c.enter("/resume " + first.Get("agentSessionId").Str)
		c.here.await(`#.name`, `["cents-and-totals"]`) // the blank one is gone
		c.here.await(`0.ui`, "true")
		c.expect(`say-1$`)
		c.inUI()

		c.laptop.Daemon.Stop()
		c.here.await(`0.ui`, "true") // the next daemon is told
		c.enter("ask " + agenttest.Run("rm -r "+c.here.dir+"/../absent"))
		c.there.await(`0.status`, "waiting")
	})
}

func TestOpenOffersAnUnadoptedChat(t *testing.T) {
	t.Parallel()
	for _, family := range []string{"gemini", "opencode"} {
		t.Run(family, func(t *testing.T) {
			c := newUIChat(t, family)
			from, listed := c.desktop, `desktop:\S+`
			if family == "opencode" { // which is slow to move
				from, listed = c.laptop, `ses_\S+`
			}
			from.agent.Ask(t, c.repository(from.Machine, "shop", "notes"), "", c.nextPrompt())
			c.window = c.here.window(120, 40, "open")
			c.expect(`^1  ` + listed + ` +` + family + ` +not adopted(.*\n)*Open which`)
			c.press("1" + keyEnter)
			c.awaitUI()
			c.expect(`say-1 *$`) // Gemini takes a prompt before it has resumed
			c.enter(c.nextPrompt())
			if !eventually(func() bool { c.press(keyEnter); return c.model.Count("ask-2") > 0 }) { // Gemini ignores one soon after a paste
				t.Fatalf("the prompt was not sent:\n%s", c.text())
			}
			c.modelHasEveryTurn()
		})
	}
}
