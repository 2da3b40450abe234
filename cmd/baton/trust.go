package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// trustResult is the JSON of the trust command.
type trustResult struct {
	Files  []string `json:"files"`
	Folder string   `json:"folder,omitempty"` // where they can be read
	// Memory describes the changes to the agent's project memory.
	Memory       []string `json:"memory"`
	MemoryFolder string   `json:"memoryFolder,omitempty"`
	Accepted     bool     `json:"accepted"`
}

func newTrustCommand(a *app) *cobra.Command {
	var accept bool
	cmd := &cobra.Command{
		Use:   "trust CHAT [--accept]",
		Short: "Review agent configuration and memory that came from a cloud machine",
		Long: `Files such as .claude/settings.json, .mcp.json and .envrc can run programs, and an
agent's project memory steers all its chats in that project. So changes to them that
come from a cloud machine are set aside. This lists them, and --accept puts them in place.`,
		Example: `  baton trust fix
  baton trust fix --accept`,
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, args []string) error {
			chat, err := c.Chat(ctx, args[0])
			if err != nil {
				return err
			}
			if accept && !c.IsPerson() {
				return withHint(errors.New("only the person can accept them, not an agent"), "run this in a terminal of your own")
			}
			host, r := workspace.Host{Workspaces: filepath.Join(a.fleet.Home.Dir, protocol.WorkspacesDir)}, trustResult{Accepted: accept}
			if accept {
				r.Files, err = host.Accept(chat.SessionID)
			} else {
				r.Files, r.Folder, err = host.Held(chat.SessionID)
			}
			if err != nil {
				return err
			}
			memory, err := protocol.Trust.Call(ctx, c, protocol.TrustParams{SessionID: chat.SessionID, Accept: accept})
			if err != nil {
				return err
			}
			r.Files, r.Memory, r.MemoryFolder = append([]string{}, r.Files...), memory.Changes, memory.Folder
			return a.result(r, func() { describeTrust(a.voice, chat.Name, r) })
		}),
	}
	cmd.Flags().BoolVar(&accept, "accept", false, "put the changes in place")
	return cmd
}

func describeTrust(v voice, chat string, r trustResult) {
	for _, change := range slices.Concat(r.Files, r.Memory) {
		v.printf("%s", change)
	}
	folders := slices.DeleteFunc([]string{shortPath(r.Folder), shortPath(r.MemoryFolder)}, func(folder string) bool { return folder == "" })
	switch {
	case len(r.Files)+len(r.Memory) == 0:
		v.sayf("Nothing of %s is set aside.", chat)
	case r.Accepted:
		v.sayf("These are now in place.")
	default:
		v.sayf("Read them in %s. Put them in place with `baton trust %s --accept`.", strings.Join(folders, " and "), chat)
	}
}
