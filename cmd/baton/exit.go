package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"baton/client"
	"baton/client/link"
	"baton/daemon/protocol"
)

// Exit codes. Scripts depend on them.
const (
	exitDone        = 0
	exitFailed      = 1 // and nothing changed
	exitUsage       = 2
	exitNotFound    = 4  // no such chat or machine
	exitUndecided   = 10 // the chat is frozen, and the message says what will settle it
	exitInterrupted = 130
)

func exitCode(ctx context.Context, err error) int {
	chosen, ok := errors.AsType[exitError](err)
	switch {
	case ok:
		return chosen.code
	case ctx.Err() != nil:
		return exitInterrupted
	}
	return exitFailed
}

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// withExit makes err end the program with code, whatever it wraps.
func withExit(code int, err error) error { return exitError{err, code} }

// usagef is a fault in the command line that only the command can see.
func usagef(format string, args ...any) error {
	return withExit(exitUsage, fmt.Errorf(format, args...))
}

type hintError struct {
	error
	hint string
}

func (e hintError) Unwrap() error { return e.error }

// withHint adds what to do next, which is printed under err.
func withHint(err error, format string, args ...any) error {
	return hintError{err, fmt.Sprintf(format, args...)}
}

func hintOf(err error) string {
	e, _ := errors.AsType[hintError](err)
	return e.hint
}

// explain puts the failures that any command can meet into a person's words.
// It leaves alone an error that its command has explained.
func explain(err error) error {
	if _, chosen := errors.AsType[exitError](err); chosen || hintOf(err) != "" {
		return err
	}
	reworded := func(from, to string) error { return errors.New(strings.Replace(err.Error(), from, to, 1)) }
	switch refusal, _ := protocol.SplitRefusal(err); {
	case client.IsNoChat(err):
		return withHint(withExit(exitNotFound, reworded("no session", "no chat")), "`baton ls` lists the chats")
	case link.IsNotFound(err):
		return withExit(exitNotFound, err)
	case refusal == protocol.RefusedMoved:
		return withHint(reworded("transfer.moved: ", ""), "`baton ls` shows where it went, and `baton attach` follows it there")
	case refusal != "":
		return reworded("transfer."+string(refusal)+": ", "")
	case protocol.Data(err).Reason == protocol.ReasonPersonRequired:
		return withHint(err, "run this in a terminal of your own, with --person-key-fd if the daemon was given a key")
	case errors.Is(err, protocol.ErrClosed):
		return withHint(err, "`baton status` shows what is running")
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	}
	return err
}
