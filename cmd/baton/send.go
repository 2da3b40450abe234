package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// sendResult is the JSON of the send command.
type sendResult struct {
	terminal.Outcome
	Reply string `json:"reply"`
}

func newSendCommand(a *app) *cobra.Command {
	var noWait bool
	cmd := &cobra.Command{
		Use:   "send CHAT TEXT",
		Short: "Send a prompt and print the reply",
		Long: `Send a prompt and print the reply as it comes. TEXT "-" reads stdin. A prompt
waits in the queue while another turn runs, and runs on if you interrupt this.`,
		Example: `  baton send docs "List the open TODOs"
  git diff | baton send review - --no-wait`,
		Args: takes("CHAT", "TEXT..."),
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			text, err := a.promptText(ctx, args[1:])
			if err != nil {
				return err
			}
			if noWait {
				return a.useChat(ctx, args[0], func(d fleet.Daemon, chat string) error { return sendAndLeave(ctx, a.voice, d.Client, chat, text) })
			}
			var feed *client.Feed
			machine, chat := link.SplitChat(args[0])
			d, unreached := a.reachAnd(ctx, machine, func(d fleet.Daemon) { feed, err = terminal.Listen(ctx, d, chat) })
			if unreached != nil {
				return unreached
			}
			defer d.Close()
			if err != nil {
				return err
			}
			return sendAndWait(ctx, a.voice, d, feed, chat, text)
		}),
	}
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as the prompt is recorded")
	return cmd
}

func sendAndLeave(ctx context.Context, v voice, c *client.Client, chat, text string) error {
	prompt, err := c.Send(ctx, chat, text)
	if err != nil {
		return err
	}
	return v.result(sendResult{Outcome: terminal.OutcomeOf(prompt)}, func() {
		if prompt.Queued {
			v.sayf("Queued as number %d.", prompt.Position)
		} else {
			v.sayf("Sent.")
		}
	})
}

func sendAndWait(ctx context.Context, v voice, d fleet.Daemon, feed *client.Feed, chat, text string) error {
	var reply strings.Builder
	options := terminal.SendOptions{Reply: v.stdout, Notes: v.stderr}
	if v.json {
		options.Reply = &reply
	}
	if isTerminal(v.stdin) && isTerminal(v.stderr) {
		options.Keyboard = v.stdin
	}
	outcome, err := terminal.Send(ctx, d, feed, text, options)
	if outcome.Status != "" && v.json {
		err = errors.Join(err, v.printJSON(sendResult{outcome, strings.TrimSuffix(reply.String(), "\n")}))
	}
	switch outcome.Status {
	case terminal.Accepted:
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return withHint(err, "the prompt is recorded, so do not send it again; `baton attach %s` shows how it goes", d.Key(chat))
	case terminal.Held:
		return withHint(errors.Join(errors.New("the prompt is held in the queue"), err), "`baton queue %s resume` runs it", d.Key(chat))
	case terminal.Withdrawn:
		return errors.New("the prompt was taken off the queue before it ran")
	case terminal.Moved:
		v.sayf("The chat moved to %s, and the prompt went with it.", outcome.MovedTo)
	case terminal.Fate(protocol.TurnCancelled):
		return errors.New("the turn was stopped")
	case terminal.Fate(protocol.TurnFailed):
		return fmt.Errorf("the turn failed: %w", err)
	}
	return err
}
