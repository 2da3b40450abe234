package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/cmd/baton/internal/terminal"
	"baton/cmd/baton/internal/wrapper"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// newWrapperCommand makes `baton claude` or `baton codex`, in whose UI the person types leave and a machine.
func newWrapperCommand(a *app, family, name, leave string) *cobra.Command {
	return &cobra.Command{
		Use:   family + " [ARGS...]",
		Short: "Run " + name + " as a chat that can move",
		Long: fmt.Sprintf(`Run %s from PATH with your arguments, as a chat that every machine lists.
Type "%s MACHINE" in it to move the chat. This terminal then follows it there,
and Ctrl-O brings it back. All arguments are the program's, --help too.`, family, leave),
		Example:            fmt.Sprintf("  baton %s\n  alias %[1]s='baton %[1]s'", family),
		DisableFlagParsing: true,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			program, err := wrapper.Find(a.fleet.Home, family, "")
			if err != nil {
				return withExit(exitNoProgram, err)
			}
			if !isTerminal(a.stdout) || !program.OpensChat(args) || slices.Contains(os.Environ(), protocol.AgentMark(a.fleet.Home.Dir)) {
				return program.Exec(args)
			}
			s := seat{app: a, options: program.Lasting(args)}
			return s.stay(ctx, s.runUI(program, wrapper.Start{Args: args}))
		}),
	}
}

func newUIHookCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    protocol.UIHookCommand,
		Short:  "Answer a hook of an agent's own UI",
		Hidden: true,
		RunE:   a.withHome(func(ctx context.Context, _ []string) error { return wrapper.Hook(ctx, a.fleet.Home, a.stdin, a.stdout) }),
	}
}

// A seat is a terminal that stays with one chat: in the agent's own UI while the chat is here, and in attach while it is away.
type seat struct {
	*app
	options []string // that the person gave the UI
}

// pollTime is the pace at which a seat asks whether a move has ended.
const pollTime = 200 * time.Millisecond

// A scene has the terminal for a while, and returns the next, or nil.
type scene func(context.Context) (scene, error)

// stay plays scenes until the last. A Ctrl-C that was meant for one does not reach the next.
func (s seat) stay(ctx context.Context, next scene) (err error) {
	for next != nil && err == nil {
		fresh, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
		next, err = next(fresh)
		stop()
	}
	return err
}

func (s seat) runUI(program wrapper.Program, start wrapper.Start) scene {
	return func(ctx context.Context) (scene, error) {
		start.Fleet = s.fleet
		ending, err := program.Run(ctx, start)
		switch asked := ending.Asked; {
		case err != nil:
			return nil, err
		case asked == nil && ending.Status != exitDone:
			return nil, programExit(ending.Status)
		case asked == nil:
			return nil, nil
		case len(asked.Commands) > 0:
			s.sayf("These commands were cut: %s.", strings.Join(asked.Commands, ", "))
		}
		if ending.Asked.Move == nil {
			s.sayf("%s is now open in another terminal.", ending.Asked.Name)
			return nil, nil
		}
		return s.seeOff(*ending.Asked, ending.Leaving), nil
	}
}

// seeOff shows the move that has ended the UI. The terminal follows a chat that its own person sent.
func (s seat) seeOff(asked protocol.UIEnd, follow bool) scene {
	const readingTime = 2 * time.Second // the UI may cover the screen
	return func(ctx context.Context) (scene, error) {
		r, err := s.awaitMove(ctx, asked)
		switch {
		case err != nil:
			return nil, err
		case r.State == move.GivenBack:
			s.sayf("%s did not move: %s.", asked.Name, r.Error)
			wait.For(ctx, readingTime)
			return s.open(asked.SessionID, false), nil
		case r.State == move.Landed && follow:
			return s.attach(asked.SessionID, terminal.AttachOptions{
				Greeting: fmt.Sprintf("The chat is on %s now. Ctrl-O brings it back into its own UI, and Ctrl-C leaves it there.", r.To),
			}), nil
		case r.State == move.Landed && asked.Move.To.Machine != "":
			s.sayf("`baton open %s` brings it back.", asked.Name)
		}
		return nil, nil
	}
}

// awaitMove tells how a move goes, unless it is given back.
func (s seat) awaitMove(ctx context.Context, asked protocol.UIEnd) (r move.Report, err error) {
	if asked.Move.To.Machine == "" {
		return s.awaitTransfer(ctx, asked)
	}
	s.sayf("%s is moving to %s.", asked.Name, asked.Move.To.Machine)
	err = s.useLink(ctx, func(l *link.Client) error {
		f := newFollower(s.app)
		if r, err = l.Watch(ctx, move.Report{MoveID: asked.Move.TransferID}); err == nil {
			r, err = f.seeThrough(ctx, l, r)
		}
		if r.Resume = nil; err != nil || r.State == move.GivenBack {
			return err
		}
		return f.tell(ctx, r, true)
	})
	return r, err
}

// awaitTransfer is awaitMove for a move between two daemons, of which no link knows.
func (s seat) awaitTransfer(ctx context.Context, asked protocol.UIEnd) (r move.Report, _ error) {
	d, err := s.fleet.Reach(ctx, "")
	if err != nil {
		return r, err
	}
	defer d.Close()
	for wait.For(ctx, pollTime) {
		switch chat, err := d.Chat(ctx, asked.SessionID); {
		case err != nil:
			return r, err
		case chat.MovedTo != nil:
			s.sayf("%s has %s.", chat.Name, terminal.State(chat.Summary))
			return move.Report{State: move.Landed}, nil
		case chat.Move == nil:
			return move.Report{State: move.GivenBack, Error: "its transfer was aborted"}, nil
		}
	}
	return r, ctx.Err()
}

// attach shows a chat wherever it is, until the person leaves or asks for the agent's own UI.
func (s seat) attach(chat string, options terminal.AttachOptions) scene {
	return func(ctx context.Context) (scene, error) {
		d, id, err := s.fleet.Follow(ctx, chat)
		if err != nil {
			return nil, err
		}
		defer d.Close()
		s.goOnline(ctx, d)
		options.Mode, options.In, options.Out, options.Color, options.Fleet = attachMode(s.voice), s.stdin, s.stdout, hasColor(s.stdout), s.fleet
		err = terminal.Attach(ctx, d, id, options)
		if open, ok := errors.AsType[*terminal.Open](err); ok {
			return s.open(open.Chat, open.Interrupt), nil
		}
		return nil, err
	}
}
