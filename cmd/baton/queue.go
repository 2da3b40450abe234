package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newQueueCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "queue CHAT [resume | drop [N | all]]",
		Short: "Show, resume or drop a chat's waiting prompts",
		Long: `Show the prompts that wait in a chat's queue. After a failed turn they are held
until you resume them. drop takes off number N, or all; alone, it takes off
those that are held.`,
		Example: `  baton queue docs
  baton queue docs drop 2
  baton queue docs resume`,
		Args: cobra.MatchAll(takes("CHAT", "[ACTION]", "[N]"), func(_ *cobra.Command, args []string) error {
			if action := strings.Join(args[1:], " "); action != "" && action != "resume" && args[1] != "drop" {
				return fmt.Errorf("expected resume or drop, not %q", action)
			}
			return nil
		}),
		ValidArgsFunction: eachArg(a.fromDaemon(chatNames), oneOf("resume", "drop")),
		RunE: a.withChat(func(ctx context.Context, c fleet.Daemon, args []string) error {
			chat, err := c.Chat(ctx, args[0])
			if err == nil && len(args) > 1 {
				if err = editQueue(ctx, a.voice, c.Client, chat.Summary, args[1], strings.Join(args[2:], "")); err == nil {
					chat, err = c.Chat(ctx, chat.SessionID)
				}
			}
			if err != nil {
				return err
			}
			return listQueue(a.voice, chat.Summary, c.Key(chat.Name))
		}),
	}
}

func editQueue(ctx context.Context, v voice, c *client.Client, chat protocol.Summary, action, which string) error {
	if action == "resume" {
		return c.ResumeQueue(ctx, chat.SessionID)
	}
	dropped, err := c.Drop(ctx, chat, which)
	for _, entry := range dropped {
		v.sayf("Dropped %q.", entry.Prompt)
	}
	return err
}

func listQueue(v voice, chat protocol.Summary, key string) error {
	if chat.QueuePaused && !v.json {
		defer v.sayf("`baton queue %s resume` runs the held prompts.", key)
	}
	n := 0
	return list(v, append([]protocol.QueueEntry{}, chat.Queue...), "No prompt waits.", []string{"N", "STATE", "PROMPT"},
		func(entry protocol.QueueEntry) []string {
			n++
			return []string{strconv.Itoa(n), terminal.QueueState(entry.Held), entry.Prompt}
		})
}
