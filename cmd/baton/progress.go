package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"baton/client/move"
	"baton/cmd/baton/internal/terminal"
)

const (
	barWidth    = 24
	redrawPause = 50 * time.Millisecond
)

// A bar is the one line of stderr that shows all of a command's moves.
type bar struct {
	chats  int             // if there are several
	moves  []move.Report   // that are being followed
	passed map[string]bool // the chats that have landed or are parked
	phase  move.Phase
	drawn  time.Time
}

// expect has the bar count so many chats.
func (f *follower) expect(chats int) { f.bar.chats, f.bar.passed = chats, map[string]bool{} }

// showBar draws a move. Off a terminal it shows nothing.
func (f *follower) showBar(r move.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.bar.moves, func(m move.Report) bool { return m.MoveID == r.MoveID }); i >= 0 {
		f.bar.moves[i] = r
	} else {
		f.bar.moves = append(f.bar.moves, r)
	}
	f.drawLocked()
}

// record takes a move that is no longer followed off the bar.
func (f *follower) record(r move.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bar.moves = slices.DeleteFunc(f.bar.moves, func(m move.Report) bool { return m.MoveID == r.MoveID })
	if f.bar.chats > 1 && (r.State == move.Landed || r.State == move.Parked) {
		f.bar.passed[r.SessionID] = true
	}
	f.clearBarLocked()
	f.drawLocked()
}

// drawLocked shows the move that the others most likely wait for.
func (f *follower) drawLocked() {
	b, width := &f.bar, widthOf(f.stderr)
	if width == 0 || len(b.moves) == 0 {
		return
	}
	stuck := slices.IndexFunc(b.moves, func(r move.Report) bool { return r.Waiting != "" })
	lead := slices.IndexFunc(b.moves, func(r move.Report) bool { return r.With == "" })
	r := b.moves[max(lead, 0)]
	if stuck >= 0 {
		r = b.moves[stuck]
	} else if r.Progress.Phase == b.phase && time.Since(b.drawn) < redrawPause {
		return
	}
	text := progressText(r.To, r.Progress, r.Waiting)
	if b.chats > 1 {
		text = fmt.Sprintf("%d of %d chats sent · %s", len(b.passed), b.chats, text)
	}
	b.phase, b.drawn = r.Progress.Phase, time.Now()
	fmt.Fprint(f.stderr, "\r", ansi.Truncate(terminal.OneLine(text), width-1, "…"), ansi.EraseLineRight)
}

func (f *follower) clearBarLocked() {
	if !f.bar.drawn.IsZero() {
		fmt.Fprint(f.stderr, "\r", ansi.EraseLineRight)
		f.bar.drawn = time.Time{}
	}
}

func progressText(to string, p move.Progress, waiting string) string {
	if waiting != "" {
		return "Waiting for " + waiting
	}
	switch p.Phase {
	case move.PhaseCopy:
		return "Copying " + meter(p)
	case move.PhaseWait:
		return "Waiting for the turn to end (--interrupt cuts it)"
	case move.PhaseFreeze:
		return "Frozen, sending the rest " + meter(p)
	case move.PhaseFinish:
		return "Landing on " + to
	case move.PhaseCommit:
		return "Closing the chat here"
	}
	return "Checking " + to
}

// shareDone trusts neither number, since a relay supplies them.
func shareDone(p move.Progress) float64 {
	if p.Total <= 0 {
		return 0
	}
	return min(max(float64(p.Done)/float64(p.Total), 0), 1)
}

func meter(p move.Progress) string {
	return fmt.Sprintf("%s %.0f%% of %s", blocks(shareDone(p)), 100*shareDone(p), byteSize(p.Total))
}

func blocks(share float64) string {
	full := int(share * barWidth)
	return strings.Repeat("█", full) + strings.Repeat("░", barWidth-full)
}

func byteSize(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

func millis(ms int64) time.Duration {
	d := time.Duration(ms) * time.Millisecond
	if d > 10*time.Second {
		return d.Round(time.Second)
	}
	return d
}
