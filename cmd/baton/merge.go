package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// mergeResult is the JSON of the merge command.
type mergeResult struct {
	Worktree  string             `json:"worktree"`
	Checkout  string             `json:"checkout"`
	Conflicts []string           `json:"conflicts"`
	Notes     []string           `json:"notes,omitempty"`
	Chats     []protocol.Summary `json:"chats"`
}

func newMergeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "merge CHAT",
		Short: "Join a chat's worktree into your checkout, and continue the chat there",
		Long: `Merge the worktree that a chat landed in into the checkout that it stands in for,
uncommitted work included. Every chat of that worktree then goes on in the
checkout. A conflict is left as git would leave it, the agents are told, and the
exit code is 1.`,
		Example: "  baton merge fix",
		RunE: a.withChat(func(ctx context.Context, d fleet.Daemon, args []string) error {
			chat, err := d.Chat(ctx, args[0])
			switch {
			case err != nil:
				return err
			case d.Machine != "":
				return withHint(fmt.Errorf("%s and its files are on %s", chat.Name, d.Machine), "run `baton merge %s` there", chat.Name)
			case chat.MovedTo != nil:
				return withHint(fmt.Errorf("%s has %s", chat.Name, terminal.State(chat.Summary)), "merge it there, or move it back first")
			}
			r, err := merge(ctx, d, chat.Summary)
			if err != nil {
				return err
			}
			if err := a.result(r, func() { describeMerge(a.voice, r) }); err != nil || len(r.Conflicts) == 0 {
				return err
			}
			return withHint(fmt.Errorf("the merge is made and %s goes on in the checkout, but conflicts are left", chat.Name),
				"see `git status` in %s, or ask the agent to resolve them", shortPath(r.Checkout))
		}),
	}
}

func merge(ctx context.Context, d fleet.Daemon, chat protocol.Summary) (r mergeResult, err error) {
	host, err := link.HostOf(ctx, d)
	if err != nil {
		return r, err
	}
	if r.Worktree, r.Checkout, err = host.StandIn(ctx, chat.Cwd); err != nil {
		return r, err
	}
	p := protocol.RelocateParams{From: r.Worktree, To: r.Checkout}
	held, err := protocol.HoldFolder.Call(ctx, d, p)
	if err != nil {
		return r, err
	}
	chats, err := d.Chats(ctx)
	if err != nil {
		return r, err
	}
	var inUse []string
	for _, other := range chats {
		if other.MovedTo == nil && !slices.ContainsFunc(held, func(h protocol.Summary) bool { return h.SessionID == other.SessionID }) {
			inUse = append(inUse, other.Cwd)
		}
	}

	ctx = context.WithoutCancel(ctx) // the files and the chats go together
	merged, err := host.Merge(ctx, chat.Cwd, inUse)
	if err != nil {
		return r, err
	}
	r.Conflicts, r.Notes = append([]string{}, merged.Conflicts...), merged.Notes
	p.Notes = slices.Clone(merged.Notes)
	if len(r.Conflicts) > 0 {
		p.Notes = append(p.Notes, "The merge left conflicts in: "+strings.Join(r.Conflicts, ", "))
	}
	if r.Chats, err = protocol.Relocate.Call(ctx, d, p); err != nil {
		return r, withHint(explain(err), "the files are merged into %s: run `baton merge` again for each chat that `baton ls` still shows in %s",
			shortPath(r.Checkout), shortPath(r.Worktree))
	}
	return r, nil
}

func describeMerge(v voice, r mergeResult) {
	v.printf("Merged %s into %s.", shortPath(r.Worktree), shortPath(r.Checkout))
	for _, chat := range r.Chats {
		v.printf("%s goes on in %s.", chat.Name, shortPath(chat.Cwd))
	}
	for _, path := range r.Conflicts {
		v.printf("Conflict: %s", terminal.OneLine(path))
	}
	for _, note := range r.Notes {
		v.sayf("Note: %s", note)
	}
}
