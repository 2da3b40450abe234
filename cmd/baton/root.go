package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
)

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "baton",
		Short: "Move a live coding-agent chat to another machine",
		Long: `Baton moves a live coding-agent chat to another machine, with its history,
queue, draft, the agent's memory and your uncommitted work.`,
		Example:       "  baton move fix --to desktop",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.PersistentFlags().Uint(personKeyFlag, 0, "read the person key, 64 hex digits, from file descriptor `N`")
	root.SetCompletionCommandGroupID("Services")
	root.SetVersionTemplate("baton {{.Version}}\n")
	useOverview(root)

	addGroup(root, dailyGroup,
		newWrapperCommand(a, "claude", "Claude Code", "/baton"),
		newOpenCommand(a),
		newMoveCommand(a),
		newAwayCommand(a),
		newBackCommand(a),
	)
	addGroup(root, "Chats",
		newWrapperCommand(a, "codex", "Codex", "baton"),
		newNewCommand(a),
		newAttachCommand(a),
		newSendCommand(a),
		newLsCommand(a),
		newQueueCommand(a),
		newPolicyCommand(a),
		newRenameCommand(a),
		newRmCommand(a),
		newAdoptCommand(a),
		newOffersCommand(a),
		newAcceptCommand(a),
		newDismissCommand(a),
	)
	addGroup(root, "Moves",
		newMovesCommand(a),
		newStandbyCommand(a),
		newReviveCommand(a),
		newCancelCommand(a),
		newTrustCommand(a),
		newMergeCommand(a),
		newGcCommand(a),
		newTransferCommand(a),
		newDemoCommand(a),
	)
	addGroup(root, "Machines",
		newJoinCommand(a),
		newInviteCommand(a),
		newCodesCommand(a),
		newMachinesCommand(a),
		newLeaveCommand(a),
		newStatusCommand(a),
		newDoctorCommand(a),
		newStopCommand(a),
	)
	addGroup(root, "Services",
		newRelayCommand(a),
		newLinkCommand(a),
		newDaemonCommand(a),
		newACPCommand(a),
		newOfferMCPCommand(a),
		newUIHookCommand(a),
		newScriptedAgentCommand(a),
	)
	readUsage(a, root.Commands())
	return root
}

// addGroup adds commands that help lists under one title, in this order.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// run runs one command line and returns its exit code.
func run(ctx context.Context, args []string) int {
	cobra.EnableCommandSorting = false
	a := &app{
		voice: voice{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr},
		fleet: fleet.Fleet{Options: client.Options{Version: version()}},
	}
	root := newRootCommand(a)
	root.SetArgs(args)
	started := false
	// Cobra's errors have no type, so this tells a faulty command line from a command that failed.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.readPersonKey(cmd))
		started = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	} else if status, ok := errors.AsType[programExit](err); ok {
		return int(status)
	}
	if !started {
		err = withExit(exitUsage, errors.New(strings.TrimSpace(err.Error())))
	}
	f := explain(err)
	switch {
	case f.exit == exitUsage && f.hint == "":
		f.hint = "see `" + cmd.CommandPath() + " --help`"
	case f.exit == 0 && ctx.Err() != nil:
		f.exit = exitInterrupted
	}
	a.fail(f)
	return cmp.Or(f.exit, exitFailed)
}

// readUsage has commands check and complete the arguments that their usage lines
// name before any flag, unless they have a way of their own.
func readUsage(a *app, commands []*cobra.Command) {
	for _, cmd := range commands {
		usage, _, _ := strings.Cut(cmd.Use, "--")
		names := strings.Fields(strings.TrimSuffix(usage, "["))[1:]
		if cmd.Args == nil {
			cmd.Args = takes(names...)
		}
		if cmd.ValidArgsFunction == nil && len(names) > 0 {
			switch strings.Trim(names[0], "[].") {
			case "CHAT", "MOVE":
				cmd.ValidArgsFunction = eachArg(a.fromDaemon(chatNames))
			case "OFFER":
				cmd.ValidArgsFunction = eachArg(a.fromDaemon(offerIDs))
			}
		}
		readUsage(a, cmd.Commands())
	}
}

// takes checks the count of arguments against their names. Optional ones are
// in brackets, and "..." after the last lets it repeat.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		repeats := len(names) > 0 && strings.Contains(names[len(names)-1], "...")
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.TrimSuffix(names[len(args)], "..."))
		case len(args) > len(names) && !repeats:
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
