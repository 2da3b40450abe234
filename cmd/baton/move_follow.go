package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/daemon/protocol"
)

// stallTime is how long a command waits for a move that cannot go on.
const stallTime = time.Minute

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

// seeThrough follows a move until it has ended or is parked. If the person
// interrupts, or it stalls, the chat is given back while that is still possible.
func (a *app) seeThrough(ctx context.Context, l *link.Client, r move.Report) (move.Report, error) {
	bar := a.newProgressBar()
	r, err := a.follow(ctx, l, r, bar, func(r move.Report) bool {
		if r.State == move.Moving && !a.json {
			a.tellLeftBehind(r, bar.clear)
		}
		return r.State != move.Moving
	})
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
func (a *app) follow(
	ctx context.Context, l *link.Client, r move.Report, bar *progressBar, done func(move.Report) bool,
) (move.Report, error) {
	defer bar.clear()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallTime, cancel)
	defer stalled.Stop()
	for stalling, toldDelay := true, false; !done(r); {
		if stalling && r.Waiting == "" {
			stalled.Stop()
		} else if !stalling && r.Waiting != "" {
			stalled.Reset(stallTime)
		}
		stalling = r.Waiting != ""
		if r.Delay != "" && !toldDelay {
			toldDelay = true
			bar.clear()
			a.sayf("%s", r.Delay)
		}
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
		return withHint(errors.New("too late to stop: "+r.Name+" is on its way to "+r.To+", and the move goes on without this command"),
			"see `baton moves`, or ask for it back with `baton cancel %s`", id)
	}
	return withExit(exitUndecided, withHint(errors.New(r.Name+" is frozen, and its move is waiting for "+r.Waiting),
		"the move goes on by itself: see `baton moves`"))
}

func (a *app) describeMove(r move.Report, waited bool) {
	switch r.State {
	case move.Landed:
		a.printf("Moved %s to %s, in %s (%s in %s, frozen for %s).",
			r.Name, r.To, r.Cwd, byteSize(r.Bytes), millis(r.TotalMs), millis(r.FrozenMs))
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
	a.tellLeftBehind(r, func() {})
	if len(r.Resume) > 0 {
		a.sayf("On %s: `baton attach %s`, or with the agent's own CLI: %s",
			r.To, r.Name, shellWords("cd", r.Cwd)+" && "+shellWords(r.Resume...))
	}
}

// A leftBehind is one thing that one move does not carry.
type leftBehind struct{ moveID, what string }

// tellLeftBehind says what it has not said yet, each line after a call of makeRoom.
// Heard before the freeze, that lets the person stop the move.
func (a *app) tellLeftBehind(r move.Report, makeRoom func()) {
	if a.toldLeft == nil {
		a.toldLeft = map[leftBehind]bool{}
	}
	for _, what := range r.LeftBehind {
		if left := (leftBehind{r.MoveID, what}); !a.toldLeft[left] {
			a.toldLeft[left] = true
			makeRoom()
			a.sayf("Left behind: %s", what)
		}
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
