package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// stallTime is how long a command waits for a move that cannot go on.
const stallTime = time.Minute

func newMoveCommand(a *app) *cobra.Command {
	var p link.OrderParams
	var noWait bool
	cmd := &cobra.Command{
		Use:   "move CHAT --to MACHINE",
		Short: "Move a chat to another machine",
		Long: `Move a chat with its history, queue, draft, the agent's memory and the
uncommitted work in its folder. A running turn ends here first, unless you
pass --interrupt; queued prompts run there.

If MACHINE is offline, the relay keeps the sealed chat until it wakes.`,
		Example: `  baton move docs --to desktop
  baton move fix --to cloud --interrupt
  baton move cloud:fix --to here`,
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkFolderOn(p.To, p.Cwd); err != nil {
				if !strings.EqualFold(p.To, trust.Here) {
					return err
				}
				if p.Cwd, err = filepath.Abs(p.Cwd); err != nil {
					return err
				}
			}
			p.Chat = args[0]
			// Not cut short: only the answer tells which move to cancel.
			ctx := context.WithoutCancel(cmd.Context())
			return a.orderMove(cmd.Context(), !noWait, func(l *link.Client) (move.Report, error) { return a.orderOrAdopt(ctx, l, p) })
		},
	}
	flags := cmd.Flags()
	a.takeMachine(cmd, &p.To, "to", "the `MACHINE` to move it to, \"cloud\" for any cloud machine, or \"here\"")
	flags.StringVar(&p.Cwd, "cwd", "", "its `DIR` there (default: found from its folder here)")
	flags.StringVar(&p.Name, "name", "", "its `NAME` there")
	flags.BoolVar(&p.Interrupt, "interrupt", false, "cut the running turn, and continue it there")
	flags.BoolVar(&p.NoWorkspace, "no-workspace", false, "leave the folder's files and commits behind")
	flags.BoolVar(&noWait, "no-wait", false, "return once the move has started")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

// minAdoptPrefix keeps a misspelt chat name from adopting something.
const minAdoptPrefix = 8

// orderOrAdopt orders a move. A chat that is unknown may be one that was begun in an agent's own CLI.
func (a *app) orderOrAdopt(ctx context.Context, l *link.Client, p link.OrderParams) (move.Report, error) {
	report, unknown := l.Order(ctx, p)
	if !client.IsNoChat(unknown) || len(p.Chat) < minAdoptPrefix {
		return report, unknown
	}
	if err := l.CheckTarget(ctx, p.To); err != nil {
		return report, err
	}
	c, err := a.daemon(ctx)
	if err != nil {
		return report, err
	}
	defer c.Close()
	chat, found, err := adopt(ctx, c, p.Chat, p.Name)
	if err != nil || !found {
		return report, cmp.Or(err, unknown)
	}
	a.sayf("Adopted it as %s.", chat.Name)
	p.Chat = chat.SessionID
	return l.Order(ctx, p)
}

// orderMove starts a move with order, sees it through if wait is set, and tells how it stands.
func (a *app) orderMove(ctx context.Context, wait bool, order func(*link.Client) (move.Report, error)) error {
	l, err := a.link(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	defer a.announce(ctx, l)
	report, err := order(l)
	if err == nil && wait {
		report, err = a.seeThrough(ctx, l, report)
	}
	if err != nil {
		return err
	}
	return a.tellMove(ctx, report, wait)
}

// checkFolderOn refuses a --cwd that has a meaning only on this machine.
func checkFolderOn(machine, cwd string) error {
	if cwd != "" && !filepath.IsAbs(cwd) && cwd != "~" && !strings.HasPrefix(cwd, "~/") {
		return usagef("--cwd is a folder on %s, so it must start with / or ~/", machine)
	}
	return nil
}

// seeThrough follows a move until it has ended or is parked. If the person
// interrupts, or it stalls, the chat is given back while that is still possible.
func (a *app) seeThrough(ctx context.Context, l *link.Client, r move.Report) (move.Report, error) {
	r, err := a.follow(ctx, l, r, func(r move.Report) bool { return r.State != move.Moving })
	if err == nil {
		return r, nil
	}
	ctx = context.WithoutCancel(ctx)
	if l, err = a.link(ctx); err != nil {
		return r, withExit(exitUndecided, withHint(err, "the move goes on when the link runs again: see `baton moves`"))
	}
	defer l.Close()
	now, err := l.Cancel(ctx, link.CancelParams{Move: r.MoveID, IfUnreleased: true})
	if err != nil {
		return r, withExit(exitUndecided, withHint(err, "see `baton moves`"))
	}
	if now.Reason == move.ReasonCancelled && r.Waiting != "" {
		now.Error = "gave up waiting for " + r.Waiting
	}
	return now, nil
}

// follow shows a move's progress until done, and outlasts a link that restarts.
func (a *app) follow(ctx context.Context, l *link.Client, r move.Report, done func(move.Report) bool) (move.Report, error) {
	bar := a.newProgressBar()
	defer bar.clear()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallTime, cancel)
	defer stalled.Stop()
	for stalling := true; !done(r); {
		if stalling && r.Waiting == "" {
			stalled.Stop()
		} else if !stalling && r.Waiting != "" {
			stalled.Reset(stallTime)
		}
		stalling = r.Waiting != ""
		bar.show(r.To, r.Progress, r.Waiting)

		next, err := l.Watch(ctx, r)
		if errors.Is(err, protocol.ErrClosed) {
			if l, err = a.link(ctx); err == nil {
				defer l.Close()
				continue
			}
		}
		if err != nil {
			return r, err
		}
		r = next
	}
	return r, nil
}

// tellMove prints how a move stands, and returns the error that its exit code needs.
func (a *app) tellMove(ctx context.Context, r move.Report, waited bool) error {
	if err := a.result(r, func() { a.describeMove(r, waited) }); err != nil {
		return err
	}
	id := client.ShortID(r.MoveID)
	switch {
	case r.State == move.GivenBack:
		return withHint(errors.New(r.Name+" did not move: "+r.Error), "the chat is still on %s, and usable", r.From)
	case r.State != move.Moving || !waited:
		return nil
	case ctx.Err() != nil:
		return withHint(errors.New("too late to stop: "+r.Name+" is on its way to "+r.To+", and the move goes on without this command"), "see `baton moves`, or ask for it back with `baton cancel %s`", id)
	}
	return withExit(exitUndecided, withHint(errors.New(r.Name+" is frozen, and its move is waiting for "+r.Waiting), "the move goes on by itself: see `baton moves`"))
}

func (a *app) describeMove(r move.Report, waited bool) {
	switch r.State {
	case move.Landed:
		a.printf("Moved %s to %s, in %s (%s in %s, frozen for %s).", r.Name, r.To, r.Cwd, byteSize(r.Bytes), millis(r.TotalMs), millis(r.FrozenMs))
	case move.Parked:
		a.printf("Parked %s on the relay. It is safe to close the lid.", r.Name)
		a.sayf("%s is offline, so it has not been checked. The chat lands when it comes online within 7 days,\nor later once both are online. If it cannot take the chat, the chat comes back here.", r.To)
	case move.Moving:
		if !waited {
			a.printf("Moving %s to %s as %s: see `baton moves`.", r.Name, r.To, client.ShortID(r.MoveID))
		}
		return
	case move.GivenBack:
		return
	}
	for _, note := range r.Notes {
		a.sayf("Note: %s", note)
	}
	for _, left := range r.LeftBehind {
		a.sayf("Left behind: %s", left)
	}
	if len(r.Resume) > 0 {
		a.sayf("On %s: `baton attach %s`, or with the agent's own CLI: %s", r.To, r.Name, shellWords("cd", r.Cwd)+" && "+shellWords(r.Resume...))
	}
}

// shellWords quotes words for a person to paste into a shell.
func shellWords(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=:@"
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
