package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"baton/cmd/internal/rig"
	"baton/daemon/durable"
	"baton/daemon/wait"
	"baton/relay/operator"
)

const (
	shuttle      = "shuttle"
	shuttlePause = 5 * time.Second
	// shuttleTrips keeps a demo that was forgotten from filling the disk.
	shuttleTrips = 720
)

// Linger keeps the demo up until ctx ends, with a chat that gives its dashboard something to show.
func (d *Demo) Linger(ctx context.Context) error {
	admin, err := operator.Local(d.RelayData())
	if err != nil {
		return err
	}
	link, err := admin.Dashboard(ctx)
	if err != nil {
		return err
	}
	d.say("\nThe dashboard is at\n\n  %s\n", link)
	d.say("A second chat goes back and forth, so that there is something to see. To move the first one yourself, in another terminal:\n")
	d.say("  BATON_HOME=%s baton move %s --to laptop\n", d.desktop.Home.Dir, chat)
	d.say("Ctrl-C ends the demo and deletes its folder.")
	if err := d.runShuttle(ctx); ctx.Err() == nil && err != nil {
		d.say("The second chat has stopped: %v", err)
	}
	<-ctx.Done()
	return nil
}

func (d *Demo) runShuttle(ctx context.Context) error {
	from, to := d.laptop, d.desktop
	folder := func(m *rig.Machine) string { return filepath.Join(m.UserHome, shuttle) }
	if err := errors.Join(os.Mkdir(folder(from), durable.DirMode), os.Mkdir(folder(to), durable.DirMode)); err != nil {
		return err
	}
	if _, err := from.Run(ctx, "new", "--name", shuttle, "--cwd", folder(from)); err != nil {
		return err
	}
	for range shuttleTrips {
		if _, err := from.Run(ctx, "send", shuttle, "/stream 50"); err != nil {
			return err
		}
		if _, err := from.Run(ctx, "move", shuttle, "--to", to.Name, "--cwd", folder(to)); err != nil {
			return err
		}
		from, to = to, from
		if !wait.For(ctx, shuttlePause) {
			return ctx.Err()
		}
	}
	return nil
}
