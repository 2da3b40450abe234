package main

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"baton/client"
)

const (
	keyEnter   = "\r"
	keyNewline = "\n"
	keyEsc     = "\x1b"
	keyUp      = "\x1b[A"
	keyDown    = "\x1b[B"
	keyCtrlC   = "\x03"
	keyCtrlU   = "\x15"
)

func pasted(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

func newChatDesk(t *testing.T) *desk {
	t.Parallel()
	d := newDesk(t, scriptedConfig)
	d.run("baton", "new", "--name", "work")
	return d
}

func (d *desk) attach(width, height int) *window {
	w := d.window(width, height, "attach", "work")
	w.expect(` · /help|Esc stops`)
	return w
}

func (d *desk) awaitDraft(want string) {
	d.t.Helper()
	c, err := client.Dial(d.t.Context(), d.home.Daemon.Socket, client.Options{})
	d.check(err)
	defer c.Close()
	var got string
	if !eventually(func() bool { got, err = c.Draft(d.t.Context(), "work"); return got == want }) {
		d.t.Fatalf("the draft is %q, not %q: %v", got, want, err)
	}
}

func TestAttachKeepsEveryLineInTheScrollbackOnce(t *testing.T) {
	d := newChatDesk(t)
	count := func(from, to int) string {
		return fmt.Sprintf("/run i=%d; while [ $i -lt %d ]; do echo row $i; i=$((i+1)); done", from, to)
	}
	d.run("baton", "send", "work", count(0, 150))
	w := d.attach(40, 12)
	w.press(count(150, 300) + keyEnter)
	w.expect(`row 299\n(.*\n)*  ready`)
	w.resize(24, 12)
	w.expect(`^  ready · /help · work$`)
	w.press("/say one two three four five six" + keyEnter)
	w.expect(`^  one two three four\n  five six$`)
	w.press(keyCtrlC)
	if code := w.exitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}

	text := w.text()
	rows := 0
	for line := range strings.Lines(text) {
		if line == fmt.Sprintf("  row %d\n", rows) {
			rows++
		} else if strings.HasPrefix(line, "  row ") && !strings.Contains(line, "$") || strings.Contains(line, "/help") {
			t.Fatalf("stray %q in:\n%s", line, text)
		}
	}
	if rows != 300 {
		t.Errorf("%d rows in order:\n%s", rows, text)
	}
}

func TestAttachKeepsUnsentTextAsTheDraft(t *testing.T) {
	d := newChatDesk(t)
	w := d.attach(60, 20)
	w.press("/wait" + keyEnter + "first" + keyNewline + pasted("all:\r\tmake"))
	d.awaitDraft("first\nall:\n\tmake")
	w.press("!" + keyCtrlC)
	w.exitCode()
	d.awaitDraft("first\nall:\n\tmake!")
	d.await("0.status", "running")

	w = d.attach(60, 20)
	w.expect(`^> first\n  all:\n  ␉make!$`)
	w.press(keyUp + keyUp + keyUp)
	w.expect(`^> /wait\n  running`)
	w.press(keyDown + keyEnter)
	w.expect(`^\+ queued 1: first all: make!$`)
	d.awaitDraft("")
	w.press(keyEsc)
	w.expect(`The turn was stopped(.*\n)*> first\n  all:\n      make!$`)
}

func TestAttachAnswersAPermissionRequestOnlyOnPurpose(t *testing.T) {
	d := newChatDesk(t)
	w := d.attach(60, 20)
	w.press("/ask" + keyEnter)
	text := w.expect(`^  \d  Reject.*\n(.*\n)*  press a number to answer`)
	reject := text[strings.LastIndex(text, "  Reject")-1:][:1]

	for _, typing := range []string{"1. first of all", pasted("1"), "step 1"} {
		w.press(typing)
		w.expect(`^> ` + regexp.QuoteMeta(ansi.Strip(typing)) + `\n  Tab, then a number`)
		w.press(keyCtrlU)
		w.expect(`^>\n  press a number to answer`)
	}
	// A lone digit answers after a pause. Had any 1 above counted, its pause would have ended first.
	w.press(reject)
	w.expect(`^  rejected$`)

	w.press("/ask" + keyEnter + "half a thought")
	w.expect(`^> half a thought\n  Tab, then a number`)
	w.press("\t1" + keyEnter)
	w.expect(`^  allowed\n(.*\n)*> half a thought$`)
}

func TestAttachOutlivesTheDaemon(t *testing.T) {
	d := newChatDesk(t)
	w := d.attach(80, 20)
	w.press("/say before" + keyEnter)
	w.expect(`^  before\n(.*\n)*  ready`)
	d.check(halt(d.home.Daemon, syscall.SIGKILL))
	w.expect(`^  the daemon is not running`)
	w.press("/say typed meanwhile" + keyEnter)
	w.expect(`^! the chat is out of reach`)

	d.run("baton", "send", "work", "/say after")
	w.expect(`^  after$`)
	d.awaitDraft("/say typed meanwhile")
	w.press(keyEnter)
	if text := w.expect(`^  typed meanwhile$`); strings.Count(text, "\n  before\n") != 1 {
		t.Errorf("history was repeated:\n%s", text)
	}

	d.run("baton", "rm", "--force", "work")
	w.expect(`the chat was deleted`)
	if code := w.exitCode(); code != exitFailed {
		t.Errorf("exit code %d", code)
	}
}

func TestSendAsksAtATerminal(t *testing.T) {
	d := newChatDesk(t)
	w := d.window(60, 20, "send", "work", "/ask")
	w.expect(`Type a number`)
	w.press("yes" + keyEnter)
	w.expect(`answer with a number from 1 to`)
	w.press("1" + keyEnter)
	w.expect(`^allowed$`)
	if code := w.exitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}

	w = d.window(60, 20, "send", "work", "/wait")
	w.expect(`waiting`)
	w.press(keyCtrlC)
	if code := w.exitCode(); code != exitInterrupted {
		t.Errorf("exit code %d", code)
	}
}

func TestAttachSeesItsChatLeaveAndReturn(t *testing.T) {
	d, other := newChatDesk(t), newDesk(t, scriptedConfig)
	other.run("baton", "ls")
	w := d.attach(200, 20)
	w.press("/say here" + keyEnter + "half a thought")
	w.expect(`^  here\n(.*\n)*  ready`)
	d.awaitDraft("half a thought")

	d.run("baton", "transfer", "work", "--to", other.home.Daemon.Socket, "--cwd", other.dir)
	w.expect(`^• Moved to .*\n+>\n  moved to `)
	other.awaitDraft("half a thought")
	other.run("baton", "send", "work", "/say there")
	other.run("baton", "transfer", "work", "--to", d.home.Daemon.Socket, "--cwd", d.dir)

	text := w.expect(`^  there\n(.*\n)*• Arrived from (.*\n)*> half a thought$`)
	if strings.Count(text, "\n  here\n") != 1 || strings.Count(text, "\n  there\n") != 1 {
		t.Errorf("history was repeated:\n%s", text)
	}
}
