package main

import (
	"fmt"
	"os"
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

// A progressBar is one line on stderr that shows a move. Off a terminal it shows nothing.
type progressBar struct {
	stderr *os.File
	phase  move.Phase
	drawn  time.Time
}

func (b *progressBar) show(to string, p move.Progress, waiting string) {
	width := widthOf(b.stderr)
	if width == 0 || p.Phase == b.phase && waiting == "" && time.Since(b.drawn) < redrawPause {
		return
	}
	b.phase, b.drawn = p.Phase, time.Now()
	fmt.Fprint(b.stderr, "\r", ansi.Truncate(terminal.OneLine(progressText(to, p, waiting)), width-1, "…"), ansi.EraseLineRight)
}

func (b *progressBar) clear() {
	if !b.drawn.IsZero() {
		fmt.Fprint(b.stderr, "\r", ansi.EraseLineRight)
		b.drawn = time.Time{}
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
