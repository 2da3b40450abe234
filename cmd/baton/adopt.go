package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/daemon/protocol"
)

func newAdoptCommand(a *app) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "adopt [ID]",
		Short: "List, or take over, chats begun in an agent's own CLI",
		Long: `List the chats that were begun in this folder with plain claude, codex, gemini
or opencode. With ID, or the start of one, take that chat over with its history.
Quit the agent's own CLI first. "baton move" takes such an id too.`,
		Example: `  baton adopt
  baton adopt 3f2a9c1e --name docs`,
		ValidArgsFunction: eachArg(a.fromDaemon(adoptableIDs)),
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 0 {
				chats, err := adoptableHere(ctx, c)
				if err != nil {
					return err
				}
				return list(a.voice, chats, "No chat was begun in this folder with an agent's own CLI, apart from any in `baton ls`.",
					[]string{"ID", "AGENT", "UPDATED", "TITLE"}, func(chat protocol.AgentChat) []string {
						return []string{chat.ID, chat.Harness, ago(time.UnixMilli(chat.UpdatedAt)), chat.Title}
					})
			}
			chat, found, err := adopt(ctx, c, args[0], name)
			if err != nil {
				return err
			} else if !found {
				err := fmt.Errorf("no chat of an agent's own CLI matches %q, or it is adopted already", args[0])
				return withHint(withExit(exitNotFound, err), "`baton adopt` lists those of this folder, and `baton ls` the adopted ones")
			}
			return tellStarted(a.voice, chat, "")
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "the chat's `NAME` in Baton")
	return cmd
}

// adopt takes over the agent's own chat whose id starts with prefix, if there is one.
func adopt(ctx context.Context, c *client.Client, prefix, name string) (chat protocol.Summary, found bool, err error) {
	prefix = strings.TrimSpace(prefix)
	if prefix == "" {
		return chat, false, nil
	}
	matches, err := protocol.Adoptable.Call(ctx, c, protocol.AdoptableParams{ID: prefix})
	switch {
	case err != nil || len(matches) == 0:
		return chat, false, err
	case len(matches) > 1:
		return chat, true, fmt.Errorf("%d chats match %q: give more of the id", len(matches), prefix)
	}
	m := matches[0]
	chat, err = protocol.Adopt.Call(ctx, c, protocol.AdoptParams{Harness: m.Harness, AgentSessionID: m.ID, Cwd: m.Cwd, Name: name})
	return chat, true, err
}

func adoptableHere(ctx context.Context, c *client.Client) ([]protocol.AgentChat, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	return protocol.Adoptable.Call(ctx, c, protocol.AdoptableParams{Cwd: cwd})
}
