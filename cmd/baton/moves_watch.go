package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const watchPause = 250 * time.Millisecond

// watchMoves shows the moves until the person interrupts: as a screen on a
// terminal, and otherwise as a line for each step of a move.
func watchMoves(ctx context.Context, a *app, l *link.Client) error {
	show := moveLog{a.voice, map[string]string{}}.show
	if isTerminal(a.stdout) && !a.json {
		fmt.Fprint(a.stdout, ansi.SetModeAltScreenSaveCursor, ansi.ResetModeAutoWrap)
		defer fmt.Fprint(a.stdout, ansi.SetModeAutoWrap, ansi.ResetModeAltScreenSaveCursor)
		show = moveScreen{a.voice, map[string]rate{}}.show
	}
	defer func() { l.Close() }()
	for {
		reports, err := l.Moves(ctx)
		if errors.Is(err, protocol.ErrClosed) {
			// Starting the link would undo `baton stop`.
			if socket, err := a.fleet.Home.Link.Dial(ctx); err == nil {
				l = link.NewClient(socket)
			}
		} else if err != nil && ctx.Err() == nil {
			return err
		}
		if err := show(reports, err == nil); err != nil {
			return err
		}
		if !wait.For(ctx, watchPause) {
			return nil // which is how a watch is meant to end
		}
	}
}

// A moveLog prints a move whenever its state, its phase or what it waits for changes.
type moveLog struct {
	voice
	seen map[string]string
}

func (w moveLog) show(reports []move.Report, _ bool) (err error) {
	for _, r := range slices.Backward(reports) {
		if step := fmt.Sprintln(r.State, r.Progress.Phase, r.Waiting); step != w.seen[r.MoveID] && err == nil {
			w.seen[r.MoveID] = step
			err = w.result(r, func() {
				w.printf("%s %s from %s to %s: %s, %s", client.ShortID(r.MoveID), r.Name, r.From, r.To, r.State, moveDetail(r))
			})
		}
	}
	return err
}

// A moveScreen fills the terminal with the moves, those that have not ended first.
type moveScreen struct {
	voice
	rates map[string]rate
}

// A rate is how fast a move's wire bytes grew until they were last read.
type rate struct {
	read      time.Time
	wire      int64
	perSecond float64
}

func (r rate) next(wire int64) rate {
	switch since := time.Since(r.read); {
	case r.read.IsZero():
		return rate{read: time.Now(), wire: wire}
	case since >= time.Second:
		return rate{time.Now(), wire, float64(max(wire-r.wire, 0)) / since.Seconds()}
	}
	return r
}

func (s moveScreen) show(reports []move.Report, running bool) error {
	fmt.Fprint(s.stdout, ansi.SetModeSynchronizedOutput, ansi.CursorHomePosition, ansi.EraseScreenBelow)
	defer fmt.Fprint(s.stdout, ansi.ResetModeSynchronizedOutput)
	if !running {
		s.printf("The link is not running, so nothing moves. `baton moves` starts it.")
		return nil
	}
	order, counts := []move.State{move.Moving, move.Parked}, map[move.State]int{}
	for _, r := range reports {
		counts[r.State]++
	}
	s.printf("%d moving, %d parked, %d landed, %d given back. Ctrl-C ends the watch.\n",
		counts[move.Moving], counts[move.Parked], counts[move.Landed], counts[move.GivenBack])
	place := func(r move.Report) uint { return uint(slices.Index(order, r.State)) } // -1 wraps to last
	slices.SortStableFunc(reports, func(a, b move.Report) int { return cmp.Compare(place(a), place(b)) })

	const frame = 4 // the counts, a gap, the header and the cursor's line
	if _, height, err := term.GetSize(int(s.stdout.Fd())); err == nil && height > frame {
		reports = reports[:min(len(reports), height-frame)]
	}
	return listMoves(s.voice, reports, func(r move.Report) string {
		s.rates[r.MoveID] = s.rates[r.MoveID].next(r.Progress.Wire)
		return liveDetail(r, s.rates[r.MoveID])
	})
}

// liveDetail puts first what a narrow terminal should not cut off.
func liveDetail(r move.Report, rate rate) string {
	switch {
	case r.State == move.Landed:
		return fmt.Sprintf("%s in %s, frozen for %s", byteSize(r.Bytes), millis(r.TotalMs), millis(r.FrozenMs))
	case r.State == move.Moving && r.Waiting != "" && r.FrozenAt != 0:
		return fmt.Sprintf("Frozen for %s, waiting for %s", time.Since(time.UnixMilli(r.FrozenAt)).Round(time.Second), r.Waiting)
	case r.State == move.Moving && r.Waiting == "" && r.Progress.Total > 0:
		share := shareDone(r.Progress)
		return fmt.Sprintf("%s %.0f%%, %s/s %s", r.Progress.Phase, 100*share, byteSize(int64(rate.perSecond)), blocks(share))
	}
	return moveDetail(r)
}
