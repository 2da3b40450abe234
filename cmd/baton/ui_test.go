package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// newWrapperDesk makes a machine whose claude is a shell script.
func newWrapperDesk(t *testing.T, config, script string) *desk {
	t.Parallel()
	d, bin := newDesk(t, config), t.TempDir()
	// A file that this process wrote could still be open in another test's child, and so not be run.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(bin, "claude"))
	write.Stdin = strings.NewReader("#!/bin/sh\n" + script)
	d.check(write.Run())
	d.env = append(d.env, d.env[1]+":"+bin)
	return d
}

func TestWrapperIsTheProgramInAPipe(t *testing.T) {
	d := newWrapperDesk(t, `{"harnesses": {"claude": {"argv": ["none"], "env": {"COLOUR": "blue"}}}}`,
		`read -r line; printf '%s|' "$line" "$COLOUR" "$@"; exit 7`)
	d.env = append(d.env, "COLOUR=red")
	cmd := d.command("baton", "claude", "--json", "two words", "--help")
	cmd.Stdin = strings.NewReader("piped\n")
	if out, _ := cmd.CombinedOutput(); string(out) != "piped|blue|--json|two words|--help|" || cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("%q, %v", out, cmd.ProcessState)
	}
	if _, err := os.Stat(d.home.Daemon.Log); err == nil {
		t.Error("a daemon was started")
	}
	cmd = d.command("baton", "codex")
	if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "no codex on PATH") || cmd.ProcessState.ExitCode() != exitNoProgram {
		t.Errorf("%q, %v", out, cmd.ProcessState)
	}
}

func TestWrapperLeavesTheTerminalToItsProgram(t *testing.T) {
	d := newWrapperDesk(t, `{"broken`, `
trap 'echo interrupted' INT; trap 'echo resized' WINCH; trap 'exit 9' TERM
echo "got $3"; while :; do read -r line && echo "read $line"; done`)
	d.check(os.Mkdir(d.home.Daemon.Log, 0o700)) // no daemon can start
	w := d.window(60, 20, "claude", "hello")
	w.expect(`^got hello$`)
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() { w.press(keyCtrlC) }, `interrupted$`},
		{func() { w.resize(50, 20) }, `^resized$`},
		{func() { w.press(keyCtrlC) }, `interrupted\n(.*\n)*.*interrupted$`},
		{func() { w.press("on" + keyEnter) }, `^read on$`},
	} {
		step.do()
		w.press(keyEnter) // a shell runs a trap only once its read has returned
		w.expect(step.want)
	}
	d.check(w.cmd.Process.Signal(syscall.SIGTERM))
	if !eventually(func() bool {
		_, err := w.pty.WriteString(keyEnter)
		return err != nil || w.cmd.Process.Signal(syscall.Signal(0)) != nil
	}) ||
		w.exitCode() != 9 || strings.Contains(w.text(), "baton") {
		t.Errorf("exit code %d:\n%s", w.exitCode(), w.text())
	}
}

func TestHookBlocksOnlyTheCommandToLeaveWithoutADaemon(t *testing.T) {
	t.Parallel()
	d := newDesk(t, scriptedConfig)
	for event, want := range map[string]string{
		`{"prompt": "baton cloud"}`:                      "",
		`{"prompt": "baton is broken", "turn_id": "1"}`:  "",
		`{"prompt": "baton cloud", "turn_id": "1"}`:      "the daemon is not running",
		`{"prompt": "/baton:baton cloud"}`:               "the daemon is not running",
		`{"prompt": "/baton"}`:                           "Name one machine",
		`{"prompt": "/baton cloud", "agent_id": "sub1"}`: "",
	} {
		cmd := d.command("baton", "ui-hook")
		cmd.Stdin = strings.NewReader(event)
		if out := string(must(cmd.Output())(t)); !strings.Contains(out, want) || strings.Contains(out, `"block"`) != (want != "") {
			t.Errorf("%s: %q", event, out)
		}
	}
}

func TestOpenCutsATurnAndKeepsTheQueueForTheUI(t *testing.T) {
	d := newWrapperDesk(t, `{"harnesses": {"scripted": {"argv": ["baton", "scripted-agent"], "family": "claude"}}}`,
		`echo "in ${PWD##*/} with $3 $4: ${5%% was*}"; read -r _`)
	d.check(os.Mkdir(filepath.Join(d.dir, "shop"), 0o700))
	id := d.json("new", "--name", "work", "--cwd", "shop").Get("agentSessionId").Str
	d.run("baton", "send", "work", "/say first")
	if got := d.run("baton", "open", "work"); !strings.HasSuffix(got, "shop && claude --resume "+id+"\n") {
		t.Errorf("into a pipe: %q", got)
	}

	d.run("baton", "send", "--no-wait", "work", "/wait")
	d.await("0.status", "running")
	w := d.window(120, 20, "open", "work", "--interrupt")
	w.expect(`^in shop with --resume ` + id + `: Your previous turn$`)
	d.run("baton", "queue", "work", "drop", "all")
	d.run("baton", "send", "--no-wait", "work", "/say later")
	d.await("0.[ui,status,queued]", `[true,"idle",1]`)
	if out, err := d.command("baton", "rm", "--force", "work").CombinedOutput(); err == nil || !strings.Contains(string(out), "own UI") {
		t.Errorf("rm: %v: %s", err, out)
	}
	w.press(keyEnter)
	d.await("0.preview", "later")
}

// newStubUIDesk makes a machine with the chat "work", and a claude that shows as its status each line that it reads.
func newStubUIDesk(t *testing.T) *desk {
	d := newWrapperDesk(t, `{"harnesses": {"scripted": {"argv": ["baton", "scripted-agent"], "family": "claude"}}}`, `
status=idle
while echo "{\"sessionId\": \"$4\", \"startedAt\": 9999999999999, \"status\": \"$status\"}" >"$HOME/.claude/sessions/$$.json"; do
	echo "is $status"; read -r status
done`)
	d.check(os.MkdirAll(filepath.Join(d.dir, ".claude/sessions"), 0o700))
	d.run("baton", "new", "--name", "work")
	d.run("baton", "send", "work", "/say first")
	return d
}

func TestASuspendedUIGivesUpItsChat(t *testing.T) {
	d := newStubUIDesk(t)
	suspendIn := func(status, listed string) *window {
		w := d.window(80, 20, "open", "work")
		w.press(status + keyEnter)
		w.expect(`^is ` + status)
		d.await("0.[ui,status]", `[true,"`+listed+`"]`)
		d.check(syscall.Kill(-w.cmd.Process.Pid, syscall.SIGSTOP))
		return w
	}
	w := suspendIn("busy", "running")
	if out, err := d.command("baton", "open", "work").CombinedOutput(); err == nil || !strings.Contains(string(out), "suspended in a turn") {
		t.Errorf("without --interrupt: %v: %s", err, out)
	}
	d.run("baton", "open", "work", "--interrupt")
	w.awaitPrinted("open in another terminal")
	d.await("0.[ui,turn,queued,turnCount]", "[null,0,2]") // the cut turn was continued

	w = suspendIn("shell", "idle")
	d.run("baton", "open", "work")
	w.awaitPrinted("open in another terminal")
}

func TestATurnInAUIMakesItsChatTheLatest(t *testing.T) {
	d := newStubUIDesk(t)
	w := d.window(80, 20, "open", "work")
	w.expect(`^is idle`)
	d.run("baton", "new", "--name", "other")
	w.press("busy" + keyEnter)
	d.await(`#(name=="work").status`, "running")
	if names := d.json("ls").Get("#.name").Raw; names != `["work","other"]` {
		t.Errorf("the list is %s", names)
	}
}
