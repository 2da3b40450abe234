package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// stallTime is how long a command waits for a move that cannot go on.
const stallTime = time.Minute

// orderMove starts a move with order, sees it through if wait is set, and tells how it stands.
func orderMove(ctx context.Context, a *app, wait bool, order func(*link.Client) (move.Report, error)) error {
	return a.useLink(ctx, func(l *link.Client) error {
		f := newFollower(a)
		report, err := order(l)
		if err == nil && wait {
			report, err = f.seeThrough(ctx, l, report)
		}
		if err != nil {
			return err
		}
		return f.tell(ctx, report, wait)
	})
}

// A follower shows the person the moves of one command.
type follower struct {
	voice
	fleet fleet.Fleet

	mu   sync.Mutex // guards the rest, and stderr
	told map[string]bool
	bar  bar
}

func newFollower(a *app) *follower {
	return &follower{voice: a.voice, fleet: a.fleet, told: map[string]bool{}}
}

// seeThrough follows a move until it has ended or is parked. If the person
// interrupts, or it stalls, the chat is given back while that is still possible.
func (f *follower) seeThrough(ctx context.Context, l *link.Client, r move.Report) (move.Report, error) {
	r, err := f.follow(ctx, l, r, func(r move.Report) bool {
		if r.State == move.Moving && !f.json {
			f.tellLeftBehind(r)
		}
		return r.State != move.Moving
	})
	if err == nil {
		return r, nil
	}
	ctx = context.WithoutCancel(ctx)
	if l, err = f.fleet.Link(ctx); err != nil {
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
func (f *follower) follow(ctx context.Context, l *link.Client, r move.Report, done func(move.Report) bool) (move.Report, error) {
	defer func() { f.record(r) }()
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
		if r.NeedsForce {
			return r, errors.New("waiting for " + r.Waiting)
		}
		if r.Delay != "" {
			f.sayOnce(r.Delay)
		}
		f.showBar(r)

		next, err := l.Watch(ctx, r)
		if errors.Is(err, protocol.ErrClosed) {
			if l, err = f.fleet.Link(ctx); err == nil {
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

// tell prints how a move stands, and returns the error that its exit code needs.
func (f *follower) tell(ctx context.Context, r move.Report, waited bool) error {
	if err := f.result(r, func() { f.describe(r, waited) }); err != nil {
		return err
	}
	id := client.ShortID(r.MoveID)
	switch {
	case r.State == move.GivenBack && r.Reason == move.ReasonBusy: // another move may have it frozen
		return withHint(errors.New(r.Name+" did not move: "+r.Error), "the chat is still on %s", r.From)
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

func (f *follower) describe(r move.Report, waited bool) {
	switch r.State {
	case move.Landed:
		f.printf("Moved %s to %s, in %s (%s in %s, frozen for %s).",
			r.Name, r.To, r.Cwd, byteSize(r.Bytes), millis(r.TotalMs), millis(r.FrozenMs))
	case move.Parked:
		f.printf("Parked %s on the relay. It is safe to close the lid.", r.Name)
	case move.Moving:
		if !waited {
			f.printf("Moving %s to %s as %s: see `baton moves`.", r.Name, r.To, client.ShortID(r.MoveID))
		}
		return
	case move.GivenBack:
		return
	}
	f.tellExtras(r)
	if len(r.Resume) > 0 {
		f.sayf("On %s, `baton open %s` resumes it in its own UI, and `baton attach %[2]s` looks in.", r.To, r.Name)
	}
}

// tellExtras gives a move's notes, what stayed behind, and what the order added, which may have been remembered.
func (f *follower) tellExtras(r move.Report) {
	if r.State == move.Parked {
		f.sayOnce(r.To + " is offline, so it has not been checked. The chat lands when it comes online within 7 days,\n" +
			"or later once both are online. If it cannot take the chat, the chat comes back here.")
	}
	for _, note := range r.Notes {
		f.sayOnce("Note: " + note)
	}
	f.tellLeftBehind(r)
	if len(r.Include) > 0 {
		f.sayOnce("Included: " + shellWords(r.Include...))
	}
	if r.Setup != "" {
		f.sayOnce("Set-up command, which `baton attach` shows and can stop: " + r.Setup)
	}
}

// tellLeftBehind names each thing once, as soon as it is known: before the freeze, the person can still stop the move.
func (f *follower) tellLeftBehind(r move.Report) {
	for _, what := range r.LeftBehind {
		f.sayOnce("Left behind: " + what)
	}
}

func (f *follower) sayOnce(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.told[text] {
		f.told[text] = true
		f.clearBarLocked()
		f.sayf("%s", text)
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
