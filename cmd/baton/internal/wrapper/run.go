package wrapper

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// killAfter is how long a UI has to end in good order.
const killAfter = 5 * time.Second

// A Start says how a UI starts.
type Start struct {
	Fleet fleet.Fleet
	Args  []string
	Dir   string // the default is this process's
	// Daemon, if set, has opened a chat for the UI. [Program.Run] closes it.
	Daemon *client.Client
}

// An Ending says how a UI ended.
type Ending struct {
	Status int // as a shell would give it
	// Asked is set if the UI was ended because someone wants its chat.
	Asked *protocol.UIEnd
	// Leaving means that it was the person at this terminal.
	Leaving bool
}

// Run runs the UI on this process's terminal until it ends. The UI starts at once, and
// needs neither daemon nor link. Signals are the UI's meanwhile, so none ends the wait.
func (p Program) Run(ctx context.Context, start Start) (ending Ending, err error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	c := &contact{fleet: start.Fleet, daemon: start.Daemon, asked: make(chan protocol.UIEnd, 1)}
	defer c.hangUp()

	// In this process's group, so that Ctrl-Z and a change of size reach it as they would without a wrapper.
	cmd := exec.Command(p.path, p.withHooks(start.Args)...) //nolint:noctx // it outlives the context
	cmd.Args[0], cmd.Dir, cmd.SysProcAttr = p.family, start.Dir, endWithParent()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, p.env
	if start.Dir != "" {
		cmd.Env = append(cmd.Environ(), "PWD="+start.Dir)
	}
	restore, started := saveTerminal(os.Stdout), time.Now()
	if err := cmd.Start(); err != nil {
		return ending, fmt.Errorf("cannot run %s: %w", p.family, err)
	}

	var background sync.WaitGroup
	defer background.Wait()
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	background.Go(func() {
		defer ended()
		_ = cmd.Wait() // the outcome is in ProcessState
	})
	background.Go(func() {
		c.keep(running, protocol.UIStartedParams{Harness: p.harness, PID: cmd.Process.Pid, StartedAt: started.UnixMilli()})
	})
	var overdue <-chan time.Time
	for running.Err() == nil {
		select { // a signal fails only once the UI has ended
		case s := <-signals:
			if s == syscall.SIGTERM || s == syscall.SIGHUP { // the keyboard has sent it the others itself
				_ = cmd.Process.Signal(s)
			}
		case asked := <-c.asked:
			ending.Asked, ending.Leaving, overdue = &asked, c.leaving.Load(), time.After(killAfter)
			if asked.Suspended {
				_ = cmd.Process.Kill()
			} else {
				_ = cmd.Process.Signal(syscall.SIGTERM)
			}
		case <-overdue:
			_ = cmd.Process.Kill()
		case <-running.Done():
		}
	}
	ending.Status = cmd.ProcessState.ExitCode()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		const signalled = 128
		ending.Status = signalled + int(status.Signal())
		restore() // in the background, this stops the process until `fg`
	}
	return ending, nil
}

// saveTerminal returns what puts a terminal right after a UI that had no time to.
func saveTerminal(tty *os.File) (restore func()) {
	state, err := term.GetState(int(tty.Fd()))
	return func() {
		if err != nil {
			return
		}
		_ = term.Restore(int(tty.Fd()), state) // the terminal may be gone
		// Leaving the alternate screen restores the cursor, also in a UI that never entered it.
		fmt.Fprint(tty, ansi.ResetModeSynchronizedOutput, ansi.PopKittyKeyboard(1), ansi.SaveCursor, ansi.ResetModeAltScreenSaveCursor,
			ansi.PopKittyKeyboard(1), ansi.ResetModifyOtherKeys, ansi.ResetStyle, ansi.ShowCursor, ansi.SetCursorStyle(0),
			ansi.ResetMode(ansi.ModeBracketedPaste, ansi.ModeFocusEvent, ansi.ModeMouseNormal, ansi.ModeMouseButtonEvent,
				ansi.ModeMouseAnyEvent, ansi.ModeMouseExtSgr), "\r\n")
	}
}
