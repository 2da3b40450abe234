package terminal

import (
	"context"
	"io"
	"math"
	"sync"

	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// MaxPrompt is the most text that is taken for one prompt. JSON makes at most
// six bytes of one, so the daemon has room for it.
const MaxPrompt = protocol.MaxPrompt / 6

// A Mode is the way in which [Attach] talks to the person.
type Mode int

// The modes. In all but Screen, each line of input is a prompt or a command.
const (
	Lines  Mode = iota // plain text, for pipes
	Events             // one JSON event a line
	Screen             // for a terminal: an editor under the transcript
)

// AttachOptions say where and how [Attach] shows a chat.
type AttachOptions struct {
	Mode  Mode
	In    io.Reader
	Out   io.Writer
	Color bool
	All   bool // show the whole history, not only its last page
	// Greeting is a notice under the history.
	Greeting string

	// Fleet reaches the chat again after a lost connection, and after a move.
	Fleet fleet.Fleet
}

// Open is how [Attach] ends when the person asks for the chat in its agent's own UI.
type Open struct {
	Chat      string // its id, with "MACHINE:" in front if it is elsewhere
	Interrupt bool   // cut the running turn
}

func (o *Open) Error() string { return "continue with `baton open " + o.Chat + "`" }

// Attach shows a chat and takes prompts until the person leaves, or, from a
// pipe, until the input and the turns it started have ended. The agent runs on.
// Attach closes d.
func Attach(ctx context.Context, d fleet.Daemon, chat string, options AttachOptions) error {
	var following sync.WaitGroup
	defer following.Wait()
	// The connection outlasts ctx, so that the draft can be saved on the way out.
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	f := &follower{chat: chat, fleet: options.Fleet, leftAt: math.MaxInt64, changes: make(chan change)}
	if options.All {
		f.after = new(int64)
	}
	following.Go(func() { f.run(connected, d) })

	var first change
	select {
	case first = <-f.changes:
	case <-ctx.Done():
		return ctx.Err()
	}
	if first.err != nil {
		return first.err
	}
	a := &attachment{options: options, changes: f.changes}
	if options.Mode == Screen {
		return a.runScreen(ctx, first)
	}
	return a.runLines(ctx, first)
}

// An attachment is what every mode knows of its chat.
type attachment struct {
	options    AttachOptions
	changes    <-chan change
	transcript transcript
	daemon     fleet.Daemon // that holds the chat; without a client while it is away
	chat       protocol.Detail
}

func (a *attachment) apply(c change) {
	if c.cut {
		a.transcript.note(roleNotice, "Earlier history is left out; --all shows it.")
	}
	if c.detail != nil {
		a.chat, a.transcript.folder = *c.detail, c.detail.Cwd
	}
	for _, e := range c.events {
		a.transcript.add(e)
	}
	switch {
	case c.lost:
		a.daemon.Client = nil
		a.transcript.note(roleNotice, c.notice)
	case c.daemon.Client != nil:
		a.daemon = c.daemon
		if c.head == 0 {
			a.transcript.settle(a.chat.Pending)
		}
	}
}
