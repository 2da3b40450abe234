package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/daemon/wait"
)

// standbyRetry is how often --wait tries a machine that is offline.
const standbyRetry = 2 * time.Second

func newStandbyCommand(a *app) *cobra.Command {
	var p link.StandbyParams
	cmd := &cobra.Command{
		Use:   "standby [CHAT --on MACHINE]",
		Short: "Keep a copy of a chat ready on another machine",
		Long: `Keep a copy of a chat and its uncommitted work on MACHINE, brought up to date
after each turn, so that a move there sends only the tail. The copy never runs.
It goes with --off, with the chat's deletion, and when the chat moves.

With no arguments, list the standbys of this machine's chats.`,
		Example: `  baton standby docs --on cloud
  baton standby docs --on cloud --off`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && p == link.StandbyParams{}:
				return nil
			case len(args) == 1 && p.On == "":
				return usagef("say where with --on MACHINE")
			}
			if err := checkFolderOn(p.On, p.Cwd); err != nil {
				return err
			}
			return takes("CHAT")(cmd, args)
		},
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			if len(args) == 0 {
				return listStandbys(ctx, a.voice, l)
			}
			p.Chat = args[0]
			return standBy(ctx, a.voice, l, p)
		}),
	}
	flags := cmd.Flags()
	a.takeMachine(cmd, &p.On, "on", "the `MACHINE` that keeps the copy")
	flags.StringVar(&p.Cwd, "cwd", "", "the chat's `DIR` there (default: found from its folder here)")
	flags.BoolVar(&p.Off, "off", false, "remove the copy")
	flags.BoolVar(&p.Wait, "wait", false, "return once the copy is up to date")
	return cmd
}

func standBy(ctx context.Context, v voice, l *link.Client, p link.StandbyParams) error {
	s, err := l.Standby(ctx, p)
	if err == nil && p.Wait && s.State == move.StandbyWaiting {
		v.sayf("Waiting: %s.", s.Problem)
	}
	for err == nil && p.Wait && s.State == move.StandbyWaiting {
		wait.For(ctx, standbyRetry)
		s, err = l.Standby(ctx, p)
	}
	if err != nil {
		return err
	} else if s.State == move.StandbyRefused {
		return withHint(fmt.Errorf("the copy of %s on %s is out of date: %s", s.Name, s.On, s.Problem),
			"it is tried again after each turn")
	}
	return v.result(s, func() {
		switch {
		case s.State == move.StandbyWarm:
			v.printf("%s is on standby on %s, and up to date.", s.Name, s.On)
		case s.State == move.StandbyCopying:
			v.printf("Copying %s to %s, and again after each turn.", s.Name, s.On)
		case s.State == move.StandbyWaiting:
			v.printf("%s will be copied to %s when it can be: %s.", s.Name, s.On, s.Problem)
		case s.Problem != "":
			v.printf("%s is off standby. Its copy on %s will be removed when it can be: %s.", s.Name, s.On, s.Problem)
		default:
			v.printf("%s is off standby on %s.", s.Name, s.On)
		}
	})
}

func listStandbys(ctx context.Context, v voice, l *link.Client) error {
	standbys, err := l.Standbys(ctx)
	if err != nil {
		return err
	}
	return list(v, standbys, "No chat is on standby. Start with `baton standby CHAT --on MACHINE`.",
		[]string{"CHAT", "ON", "STATE", "NOTE"}, func(s move.Standby) []string { return []string{s.Name, s.On, string(s.State), s.Problem} })
}
