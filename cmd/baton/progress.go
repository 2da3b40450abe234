package main

import (
	"fmt"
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

// showBar draws a move on one line of stderr. Off a terminal it shows nothing.
func (f *follower) showBar(to string, p move.Progress, waiting string) {
	width := widthOf(f.stderr)
	if width == 0 || p.Phase == f.phase && waiting == "" && time.Since(f.drawn) < redrawPause {
		return
	}
	f.phase, f.drawn = p.Phase, time.Now()
	fmt.Fprint(f.stderr, "\r", ansi.Truncate(terminal.OneLine(progressText(to, p, waiting)), width-1, "…"), ansi.EraseLineRight)
}

func (f *follower) clearBar() {
	if !f.drawn.IsZero() {
		fmt.Fprint(f.stderr, "\r", ansi.EraseLineRight)
		f.drawn = time.Time{}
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
