package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// An app is what every command is given: a voice, and the way to this machine
// and the others. Its with... methods make a RunE that has what a command needs.
type app struct {
	voice
	fleet fleet.Fleet // has no home until findHome
}

// A runE is the work of a command, as cobra takes it.
type runE func(*cobra.Command, []string) error

// findHome is left to the commands that need a home, since a relay may run with none.
func (a *app) findHome() (err error) {
	a.fleet.Home, err = client.FindHome()
	a.fleet.Progress = func(text string) { a.sayf("%s", text) }
	return err
}

func (a *app) withHome(work func(ctx context.Context, args []string) error) runE {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.findHome(); err != nil {
			return err
		}
		return work(cmd.Context(), args)
	}
}

// withDaemon connects to this machine's daemon.
func (a *app) withDaemon(work func(ctx context.Context, c *client.Client, args []string) error) runE {
	return a.withHome(func(ctx context.Context, args []string) error {
		return a.useChat(ctx, "", func(d fleet.Daemon, _ string) error { return work(ctx, d.Client, args) })
	})
}

// withChat is for a first argument that may have "MACHINE:" in front. It connects
// to that machine's daemon, and passes the argument on without the prefix.
func (a *app) withChat(work func(ctx context.Context, d fleet.Daemon, args []string) error) runE {
	return a.withHome(func(ctx context.Context, args []string) error {
		return a.useChat(ctx, args[0], func(d fleet.Daemon, chat string) error { return work(ctx, d, append([]string{chat}, args[1:]...)) })
	})
}

// withHolder is withChat for the daemon that holds the chat now, wherever it has moved.
func (a *app) withHolder(work func(ctx context.Context, d fleet.Daemon, args []string) error) runE {
	return a.withHome(func(ctx context.Context, args []string) error {
		d, id, err := a.fleet.Follow(ctx, args[0])
		if err != nil {
			return err
		}
		defer d.Close()
		a.goOnline(ctx, d)
		return work(ctx, d, append([]string{id}, args[1:]...))
	})
}

// withLink connects to this machine's link.
func (a *app) withLink(work func(ctx context.Context, l *link.Client, args []string) error) runE {
	return a.withHome(func(ctx context.Context, args []string) error {
		return a.useLink(ctx, func(l *link.Client) error { return work(ctx, l, args) })
	})
}

func (a *app) useChat(ctx context.Context, key string, work func(d fleet.Daemon, chat string) error) error {
	machine, chat := link.SplitChat(key)
	d, err := a.reach(ctx, machine)
	if err != nil {
		return err
	}
	defer d.Close()
	return work(d, chat)
}

func (a *app) useLink(ctx context.Context, work func(*link.Client) error) error {
	l, err := a.fleet.Link(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	defer a.announce(ctx, l)
	return work(l)
}

// reach connects to a machine's daemon. The empty name is this machine, whose
// daemon and link it starts if need be.
func (a *app) reach(ctx context.Context, machine string) (fleet.Daemon, error) {
	return a.reachAnd(ctx, machine, func(fleet.Daemon) {})
}

// reachAnd is reach with first calls, as for [fleet.Fleet.ReachAnd].
func (a *app) reachAnd(ctx context.Context, machine string, first func(fleet.Daemon)) (fleet.Daemon, error) {
	d, err := a.fleet.ReachAnd(ctx, machine, first)
	if err == nil {
		a.noteVersion(d)
		a.goOnline(ctx, d)
	}
	return d, err
}

// goOnline starts the link of a machine that has joined a relay, so that chats can arrive
// wherever a person is at work, or that sends notices. An agent's command may not start it.
func (a *app) goOnline(ctx context.Context, d fleet.Daemon) {
	if d.Machine != "" || !d.IsPerson() || !link.Joined(a.fleet.Home) && !d.Notifies(ctx) {
		return
	}
	if l, err := a.fleet.Link(ctx); err == nil {
		l.Close()
	} else if ctx.Err() == nil {
		a.sayf("This machine is offline: %v", err)
	}
}

// noteVersion tells of a daemon that an earlier baton started and an upgrade left running.
func (a *app) noteVersion(d fleet.Daemon) {
	if d.Machine == "" && d.Has(protocol.FeatureLink) && d.Version() != version() {
		a.sayf("The daemon is still baton %s, and this is %s. Your chats are safe: run `baton stop` when no turn is running, and the next command starts the new one.",
			d.Version(), version())
	}
}

// announce tells the person of changes to the account that they have not seen.
func (a *app) announce(ctx context.Context, l *link.Client) {
	news, _ := l.News(ctx) // what is not shown now is shown by the next command
	for _, change := range news {
		a.sayf("Account change: %s.", change)
	}
}

// survey shows what [fleet.Survey] finds, and says which machines it left out.
func survey[T any](
	ctx context.Context, a *app, onlyHere bool,
	ask func(context.Context, fleet.Daemon) ([]T, error), show func([]T, []fleet.Absence) error,
) error {
	found, absent, err := fleet.Survey(ctx, a.fleet, onlyHere, func(ctx context.Context, d fleet.Daemon) ([]T, error) {
		a.noteVersion(d)
		return ask(ctx, d)
	})
	if err != nil {
		return err
	}
	err = show(found, absent)
	for _, machine := range absent {
		a.sayf("%s", machine)
	}
	return err
}

// refuseAgent fails if one of the home's agents ran this command.
func refuseAgent(ctx context.Context, home client.Home, what string) error {
	const patience = 2 * time.Second // a daemon that hangs must not keep the person out
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fromAgent := slices.Contains(os.Environ(), protocol.AgentMark(home.Dir))
	if c, err := client.Dial(ctx, home.Daemon.Socket, client.Options{}); err == nil {
		defer c.Close()
		caller, err := protocol.PersonCheck.Call(ctx, c, protocol.PersonCheckParams{PID: os.Getpid()})
		fromAgent = fromAgent || err == nil && !caller.Person
	}
	if fromAgent {
		return fmt.Errorf("an agent's command cannot %s: run it in a terminal of your own", what)
	}
	return nil
}
