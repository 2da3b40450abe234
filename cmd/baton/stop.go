package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newStopCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop this machine's link and daemon",
		Long: `Stop the link, the daemon and its agents. It first names the turns and the agents'
commands that this cuts. Chats, queues and moves are on disk, and go on when the next
command starts them again. So does a turn that was cut less than an hour before.`,
		Example: `  baton stop`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			if err := refuseAgent(ctx, a.fleet.Home, "stop the link and the daemon"); err != nil {
				return err
			}
			stopped, cut := []string{}, []cutWork{}
			await := func(s client.Service, err error) error {
				if err != nil && !errors.Is(err, protocol.ErrClosed) {
					return err
				}
				stopped = append(stopped, s.Name)
				return a.fleet.Home.AwaitStop(ctx, s)
			}
			// The link goes first, since it would start the daemon again.
			err := visitRunning(ctx, a.fleet, func(ctx context.Context, l *link.Client) error {
				return await(a.fleet.Home.Link, l.Stop(ctx))
			}, func(ctx context.Context, c *client.Client) error {
				cut = announceCuts(ctx, a.voice, c)
				_, err := protocol.Stop.Call(ctx, c, protocol.Empty{})
				return await(a.fleet.Home.Daemon, err)
			})
			if err != nil {
				return err
			}
			return a.result(struct {
				Stopped []string  `json:"stopped"`
				Cut     []cutWork `json:"cut"`
			}{stopped, cut}, func() {
				for _, name := range stopped {
					a.printf("Stopped the %s.", name)
				}
				if len(stopped) == 0 {
					a.printf("Nothing was running.")
				}
			})
		}),
	}
}

// cutWork is what a stop ends of one chat.
type cutWork struct {
	SessionID string   `json:"sessionId"`
	Name      string   `json:"name"`
	Prompt    *string  `json:"prompt"` // of its running turn
	Commands  []string `json:"commands,omitempty"`
}

// announceCuts says what a stop is about to end. A daemon that cannot tell must still be stopped.
func announceCuts(ctx context.Context, v voice, c *client.Client) []cutWork {
	commands, _ := protocol.Commands.Call(ctx, c, protocol.Empty{}) // not every daemon serves it
	chats, err := c.Chats(ctx)
	if err != nil {
		v.sayf("Cannot tell what is running: %v", err)
	}
	cuts := []cutWork{}
	for _, chat := range chats {
		cut := cutWork{SessionID: chat.SessionID, Name: chat.Name, Commands: commands[chat.SessionID]}
		if chat.Turn != nil {
			cut.Prompt = &chat.Turn.Prompt
			v.sayf("Cutting the turn of %s: %.60q. It goes on if the daemon starts within an hour.", chat.Name, terminal.OneLine(*cut.Prompt))
		}
		if len(cut.Commands) > 0 {
			v.sayf("Cutting what the agent of %s runs: %s.", chat.Name, strings.Join(cut.Commands, ", "))
		}
		if cut.Prompt != nil || len(cut.Commands) > 0 {
			cuts = append(cuts, cut)
		}
	}
	return cuts
}
