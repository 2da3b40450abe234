package terminal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"baton/daemon/protocol"
)

// piped is an attachment that reads and writes lines.
type piped struct {
	*attachment
	out     *plain
	waiting map[string]bool // the prompts sent from here whose turns have not ended
	failed  error           // set once one of them has failed or is held
	asked   step            // whose choices were shown last
}

func (a *attachment) runLines(ctx context.Context, first change) error {
	p := &piped{attachment: a, out: &plain{reply: a.options.Out, notes: a.options.Out}, waiting: map[string]bool{}}
	if a.options.Mode == Events {
		p.out = &plain{reply: io.Discard, notes: io.Discard}
	}
	a.transcript.display = p.out
	defer p.out.end()
	p.show(first)

	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input, ended := make(chan string), make(chan error, 1)
	reading.Go(func() { ended <- readLines(ctx, a.options.In, func(line string) { deliver(ctx, input, line) }) })

	for current := first.head == 0; p.out.err == nil && (ended != nil || len(p.waiting) > 0 || !current); {
		lines := input
		if a.daemon.Client == nil {
			if ended == nil { // nobody is there to start it
				return fmt.Errorf("lost the daemon, which has the prompts on disk: %w", protocol.ErrClosed)
			}
			lines = nil // input waits for the daemon
		}
		select {
		case c := <-a.changes:
			if c.err != nil {
				return c.err
			}
			p.show(c)
			current = current || len(c.events) > 0 && c.events[len(c.events)-1].Seq >= first.head
		case line := <-lines:
			if strings.TrimSpace(line) == "/quit" {
				return nil
			}
			if err := p.obey(ctx, line); err != nil {
				return err
			}
		case err := <-ended:
			ended = nil
			if err != nil {
				return fmt.Errorf("read the input: %w", err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return cmp.Or(p.out.err, p.failed)
}

func (p *piped) show(c change) {
	p.apply(c)
	for _, e := range c.events {
		if p.options.Mode == Events {
			text, _ := json.Marshal(e) // it was decoded from JSON
			p.out.write(p.options.Out, HarmlessJSON(text)+"\n")
		}
		if e.Dir == protocol.DirMux {
			p.track(e)
		}
	}
	p.ask()
}

func (p *piped) ask() {
	if q := p.transcript.question(); q.step() != p.asked && q.id != "" {
		p.asked = q.step()
		how := "N"
		if q.form {
			how = "and your answer"
		}
		p.out.note(roleDetail, q.prompt()+"\nAnswer with /answer "+how+", here or in another `baton attach`.")
	}
}

// track stops waiting for prompts that have run, or that will not run without help.
func (p *piped) track(e protocol.Event) {
	switch e.Kind {
	case protocol.KindTurnResult:
		result := decode[protocol.TurnResult](e.Msg)
		if p.waiting[result.PromptID] && result.Status == protocol.TurnFailed {
			p.failed = errors.New("a turn failed: " + result.Error)
		}
		delete(p.waiting, result.PromptID)
	case protocol.KindQueueRemoved:
		delete(p.waiting, decode[protocol.LeftQueue](e.Msg).PromptID)
	case protocol.KindQueuePaused:
		for _, id := range decode[protocol.QueuePaused](e.Msg).Held {
			if p.waiting[id] && p.failed == nil {
				p.failed = fmt.Errorf("a prompt is held in the queue; `baton attach %s` shows why", p.daemon.Key(p.chat.Name))
			}
			delete(p.waiting, id)
		}
	case protocol.KindTransferred:
		clear(p.waiting)
	}
}

func (p *piped) obey(ctx context.Context, line string) error {
	switch work := p.command(line); {
	case strings.TrimSpace(line) == "/help":
		p.out.note(roleDetail, help(commands))
	case work != nil:
		notice, err := work(ctx)
		if err != nil {
			return err
		}
		p.out.note(roleNotice, notice)
		p.ask()
	case strings.TrimSpace(line) != "":
		prompt, err := p.daemon.Send(ctx, p.chat.SessionID, line)
		if err != nil {
			return err
		}
		p.waiting[prompt.PromptID] = true
	}
	return nil
}
