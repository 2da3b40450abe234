package main

import (
	"context"
	"errors"
	"fmt"

	"baton/client"
	"baton/client/link"
	"baton/daemon/protocol"
)

// Exit codes. Scripts depend on them.
const (
	exitDone        = 0
	exitFailed      = 1 // and nothing changed
	exitUsage       = 2
	exitNotFound    = 4   // no such chat or machine
	exitUndecided   = 10  // the chat is frozen, and the message says what will settle it
	exitNoProgram   = 127 // the agent's own CLI is not on PATH
	exitInterrupted = 130
)

// A programExit is the status of an agent's own CLI, which has said all there is to say.
type programExit int

func (e programExit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// A failure is an error as the person gets it. Either of its fields may be unset.
type failure struct {
	error
	exit int
	hint string // what to do next
}

func (f failure) Unwrap() error { return f.error }

// failureOf returns err, with the exit code and the hint that it has been given so far.
func failureOf(err error) failure {
	f, _ := errors.AsType[failure](err)
	return failure{err, f.exit, f.hint}
}

// withExit makes err end the program with code.
func withExit(code int, err error) error { return failure{err, code, failureOf(err).hint} }

// withHint adds what to do next, which is printed under err.
func withHint(err error, format string, args ...any) error {
	return failure{err, failureOf(err).exit, fmt.Sprintf(format, args...)}
}

// usagef is a fault in the command line that only the command can see.
func usagef(format string, args ...any) error {
	return withExit(exitUsage, fmt.Errorf(format, args...))
}

// explain puts the errors that any command can meet into a person's words. It
// leaves alone one that its command has explained.
func explain(err error) failure {
	f := failureOf(err)
	missing, noChat := client.AsNoChat(err)
	switch refusal, text := protocol.SplitRefusal(err); {
	case f.exit != 0 || f.hint != "":
	case noChat:
		f = failure{missing, exitNotFound, "`baton ls` lists the chats"}
	case link.IsNotFound(err):
		f.exit = exitNotFound
	case refusal == protocol.RefusedMoved:
		f.error, f.hint = errors.New(text), "`baton ls` shows where it went, and `baton attach` follows it there; if that machine is lost, use `baton revive`"
	case refusal != "":
		f.error = errors.New(text)
	case protocol.Data(err).Reason == protocol.ReasonPersonRequired:
		f.hint = "run this in a terminal of your own, with --person-key-fd if the daemon was given a key"
	case errors.Is(err, protocol.ErrClosed):
		f.hint = "`baton status` shows what is running"
	case errors.Is(err, context.Canceled):
		f.error = errors.New("interrupted")
	}
	return f
}
