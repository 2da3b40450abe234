package terminal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"baton/client/link"
	"baton/client/move"
)

const interruptFlag = "--interrupt"

// move orders the chat to another machine. The person can go on answering, or leave, while it goes.
func (s *screen) move(args []string) {
	p := link.OrderParams{Chat: s.daemon.Key(s.chat.SessionID), Interrupt: slices.Contains(args, interruptFlag)}
	if args = slices.DeleteFunc(args, func(arg string) bool { return arg == interruptFlag || arg == "--to" }); len(args) != 1 {
		s.report("", errors.New("name one machine: /move MACHINE [--interrupt]"))
		return
	}
	p.To = args[0]
	if s.daemon.Client != nil {
		s.putDraft() // or this command would travel as the draft
	}
	var l *link.Client
	var report move.Report
	machines, waking := s.options.Fleet, make(chan string, 1)
	machines.Progress = func(text string) {
		select {
		case waking <- text:
		default: // the screen has gone
		}
	}
	s.reportEach(waking)
	s.do(func(ctx context.Context) (_ string, err error) {
		defer close(waking)
		if l, err = machines.Link(ctx); err != nil {
			return "", err
		}
		if report, err = l.Order(ctx, p); err != nil {
			return "", errors.Join(err, l.Close())
		}
		return "", nil
	}, func(_ string, err error) {
		if err != nil {
			s.report("", err)
			return
		}
		if s.chat.Turn != nil && !p.Interrupt {
			s.report(fmt.Sprintf("It moves to %s when this turn ends. `/move %s --interrupt` does not wait.", report.To, p.To), nil)
		}
		s.watchMove(l, report, map[string]bool{})
	})
}

// reportEach shows what comes on news, until that is closed.
func (s *screen) reportEach(news <-chan string) {
	s.start(func() action {
		text, open := <-news
		return func() {
			if open {
				s.report(text, nil)
				s.reportEach(news)
			}
		}
	})
}

// watchMove tells what the chat's own log does not, until the move has ended or is parked. It closes l.
func (s *screen) watchMove(l *link.Client, r move.Report, told map[string]bool) {
	news := slices.Concat([]string{r.Delay}, r.Notes, prefixed("Left behind: ", slices.Clone(r.LeftBehind)))
	if r.State == move.Parked {
		news = append(news, r.To+" is offline, so the relay keeps the chat until it wakes.")
	}
	for _, text := range news {
		if !told[text] {
			told[text] = true
			s.report(text, nil)
		}
	}
	if r.State == move.GivenBack {
		s.report("", errors.New("the chat did not move: "+r.Error))
	}
	if r.State != move.Moving {
		_ = l.Close() // nothing is under way on it
		return
	}
	s.start(func() action {
		next, err := l.Watch(s.ctx, r)
		if err != nil {
			_ = l.Close() // err is the one to report
			return func() { s.report("", fmt.Errorf("lost sight of the move, which `baton moves` shows: %w", err)) }
		}
		return func() { s.watchMove(l, next, told) }
	})
}

func (s *screen) open(interrupt bool) {
	s.err = &Open{Chat: s.daemon.Key(s.chat.SessionID), Interrupt: interrupt}
	s.leave()
}
