package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

const personKeySize = 32

// An app is what every command is given.
type app struct {
	voice
	personKey []byte
	toldLeft  map[leftBehind]bool
}

func (a *app) clientOptions() client.Options {
	return client.Options{Version: version(), PersonKey: a.personKey}
}

func (a *app) fleet() (fleet.Fleet, error) {
	home, err := client.FindHome()
	return fleet.Fleet{Home: home, Options: a.clientOptions()}, err
}

// reach connects to a machine's daemon. The empty name is this machine, whose
// daemon it starts if need be.
func (a *app) reach(ctx context.Context, machine string) (fleet.Daemon, error) {
	f, err := a.fleet()
	if err != nil {
		return fleet.Daemon{}, err
	}
	d, err := f.Reach(ctx, machine)
	if err == nil {
		a.noteVersion(d)
	}
	return d, err
}

// noteVersion tells of a daemon that an earlier baton started and an upgrade left running.
func (a *app) noteVersion(d fleet.Daemon) {
	if d.Machine == "" && d.Has(protocol.FeatureLink) && d.Version() != version() {
		a.sayf("The daemon is still baton %s, and this is %s. Your chats are safe: run `baton stop` when no turn is running, and the next command starts the new one.",
			d.Version(), version())
	}
}

// daemon connects to this machine's daemon.
func (a *app) daemon(ctx context.Context) (*client.Client, error) {
	d, err := a.reach(ctx, "")
	return d.Client, err
}

// withChat makes a RunE of a function whose first argument may have "MACHINE:" in
// front. It gets that machine's daemon, and the argument without the prefix.
func (a *app) withChat(work func(ctx context.Context, d fleet.Daemon, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		machine, chat := link.SplitChat(args[0])
		d, err := a.reach(cmd.Context(), machine)
		if err != nil {
			return err
		}
		defer d.Close()
		return work(cmd.Context(), d, append([]string{chat}, args[1:]...))
	}
}

// survey prints what [fleet.Survey] finds, after sift if there is one, and says which machines it left out.
func survey[T any](
	ctx context.Context, a *app, onlyHere bool,
	ask func(context.Context, fleet.Daemon) ([]T, error), sift func([]T, []fleet.Absence) []T, show func([]T),
) error {
	f, err := a.fleet()
	if err != nil {
		return err
	}
	found, absent, err := fleet.Survey(ctx, f, onlyHere, func(ctx context.Context, d fleet.Daemon) ([]T, error) {
		a.noteVersion(d)
		return ask(ctx, d)
	})
	if err != nil {
		return err
	}
	if sift != nil {
		found = sift(found, absent)
	}
	err = a.result(found, func() { show(found) })
	for _, machine := range absent {
		a.sayf("%s", machine)
	}
	return err
}

// withDaemon makes a RunE of a function that needs this machine's daemon.
func (a *app) withDaemon(work func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.daemon(cmd.Context())
		if err != nil {
			return err
		}
		defer c.Close()
		return work(cmd.Context(), c, args)
	}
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

// takePersonKey gives cmd the flag that fills a.personKey.
func (a *app) takePersonKey(cmd *cobra.Command) {
	const flag = "person-key-fd"
	fd := cmd.Flags().Uint(flag, 0, "read the person key, 64 hex digits, from file descriptor `N`")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed(flag) {
			return nil
		}
		f := os.NewFile(uintptr(*fd), fmt.Sprint("descriptor ", *fd))
		defer f.Close() // no agent may inherit it
		line, err := bufio.NewReader(io.LimitReader(f, 4*personKeySize)).ReadString('\n')
		if err != nil && line == "" {
			return fmt.Errorf("--%s: no key on descriptor %d: %w", flag, *fd, err)
		}
		if a.personKey, err = hex.DecodeString(strings.TrimSpace(line)); err != nil || len(a.personKey) != personKeySize {
			return fmt.Errorf("--%s: the key must be %d hex digits", flag, 2*personKeySize)
		}
		return nil
	}
}
