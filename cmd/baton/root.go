package main

import (
	"cmp"
	"context"
	"errors"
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
queue, draft, the agent's memory and your uncommitted work.

CHAT is a chat's name or id, or a unique prefix of either. Put MACHINE: in
front for a chat on another machine.

Exit codes: 0 done, 1 failed, 2 usage, 4 no such chat or machine,
10 move undecided and the chat frozen, 130 interrupted.`,
		Example: `  baton new --name docs "Bring the README up to date"
  baton attach docs
  baton move docs --to cloud`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.SetVersionTemplate("baton {{.Version}}\n")

	addGroup(root, "Chats",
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
		newMoveCommand(a),
		newMovesCommand(a),
		newStandbyCommand(a),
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
		newMachinesCommand(a),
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
		newScriptedAgentCommand(a),
	)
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
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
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

// onStart calls f when a command begins its work. Cobra's errors have no type,
// so this is what tells a faulty command line from a command that failed.
func onStart(cmd *cobra.Command, f func()) {
	if work := cmd.RunE; work != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			f()
			return work(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, f)
	}
}
