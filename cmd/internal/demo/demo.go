// Package demo owns the story that `baton demo` tells. Every step is a real
// command, and what it shows is what that command printed.
package demo

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"baton/client"
	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/durable"
)

const (
	chat  = "shop"
	draft = "One more thing about the totals"
)

// A Demo is a relay and two machines in a scratch folder.
type Demo struct {
	*rig.Rig
	laptop, desktop *rig.Machine
	say             func(format string, args ...any)
	err             error // the first failure; later steps are skipped
}

// Start starts the processes and pairs the machines.
func Start(ctx context.Context, baton string, say func(format string, args ...any)) (d *Demo, err error) {
	dir, err := os.MkdirTemp("", "baton-demo-")
	if err != nil {
		return nil, err
	}
	d = &Demo{say: say}
	if d.Rig, err = rig.Start(ctx, baton, dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if d.laptop, err = d.Add(ctx, rig.Spec{Name: "laptop"}); err == nil {
		d.desktop, err = d.Add(ctx, rig.Spec{Name: "desktop"})
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	say("A relay runs at %s. Two machines have joined it, each with its own home in %s.", d.URL, dir)
	return d, nil
}

// Close ends the processes and deletes the folder.
func (d *Demo) Close() error {
	d.Rig.Close()
	return os.RemoveAll(d.Dir)
}

// Play tells the story, and returns the move that it is about.
func (d *Demo) Play(ctx context.Context) (move.Report, error) {
	d.makeProject(ctx)
	d.say("\nOn the laptop, a chat gets under way. Its agent is scripted, and obeys lines that start with a slash.")
	d.show(ctx, d.laptop, "new", "--name", chat, "--cwd", "src/shop")
	d.show(ctx, d.laptop, "send", chat, "The codeword is heron.")
	d.show(ctx, d.laptop, "send", chat, "/append TODO.md Round the totals")

	d.say("\nIt is busy with a long turn, with a prompt queued and a draft half typed, when it is time to leave.")
	d.show(ctx, d.laptop, "send", chat, "--no-wait", "/wait")
	d.show(ctx, d.laptop, "send", chat, "--no-wait", "/append TODO.md Add a test")
	d.ask(ctx, d.laptop, func(c *client.Client) error { return c.SetDraft(ctx, chat, draft) })
	d.show(ctx, d.laptop, "move", chat, "--to", "desktop", "--interrupt")
	d.show(ctx, d.laptop, "ls")

	d.say("\nOn the desktop the queue has run, the agent remembers, and the uncommitted work is there.")
	d.show(ctx, d.desktop, "send", chat, "/recall")
	d.show(ctx, d.desktop, "send", chat, "/run pwd; cat TODO.md")
	d.ask(ctx, d.desktop, func(c *client.Client) error {
		text, err := c.Draft(ctx, chat)
		if err == nil {
			d.say("  `baton attach %s` would open with the draft %q.", chat, text)
		}
		return err
	})
	if d.err != nil {
		return move.Report{}, d.err
	}
	report, err := d.laptop.LatestMove(ctx)
	if err == nil {
		d.say("\nThe relay carried %d sealed bytes, and could read none of them.", report.WireBytes)
	}
	return report, err
}

// makeProject makes a repository on the laptop. Without git, each machine gets a plain folder.
func (d *Demo) makeProject(ctx context.Context) {
	project := filepath.Join(d.laptop.UserHome, "src", chat)
	d.err = errors.Join(os.MkdirAll(project, durable.DirMode),
		os.WriteFile(filepath.Join(project, "TODO.md"), []byte("Open the shop\n"), durable.FileMode))
	if _, err := exec.LookPath("git"); err != nil {
		d.say("There is no git here, so the files in the chat's folder will stay behind.")
		d.err = errors.Join(d.err, os.MkdirAll(filepath.Join(d.desktop.UserHome, "src", chat), durable.DirMode))
		return
	}
	for _, args := range [][]string{{"init", "-b", "main"}, {"add", "."}, {"commit", "-m", "Open the shop"}} {
		if d.err == nil {
			d.err = d.laptop.Git(ctx, project, args...)
		}
	}
}

// show runs a command, and prints it with its output.
func (d *Demo) show(ctx context.Context, m *rig.Machine, args ...string) {
	if d.err != nil {
		return
	}
	words := []string{m.Name + "$", "baton"}
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			arg = strconv.Quote(arg)
		}
		words = append(words, arg)
	}
	d.say("  %s", strings.Join(words, " "))
	var out string
	out, d.err = m.Run(ctx, args...)
	for line := range strings.Lines(strings.ReplaceAll(out, m.UserHome+"/", "~/")) {
		d.say("    %s", strings.TrimRight(line, "\n"))
	}
}

// ask is a step that has no command, and so goes to a machine's daemon.
func (d *Demo) ask(ctx context.Context, m *rig.Machine, step func(*client.Client) error) {
	if d.err == nil {
		d.err = m.WithDaemon(ctx, step)
	}
}
