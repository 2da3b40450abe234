package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muesli/cancelreader"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// SendOptions say where [Send] shows a turn.
type SendOptions struct {
	Reply io.Writer // takes the agent's words
	Notes io.Writer // takes tool calls, questions and notices
	// Keyboard is the terminal at which the person answers permission requests.
	// Without one, they are told how else to answer.
	Keyboard io.Reader
}

// A Fate is what became of a prompt: the [protocol.TurnStatus] of its turn, or
// one of the constants.
type Fate string

// The fates of a prompt whose turn has not ended here.
const (
	Accepted  Fate = "accepted"  // it is recorded, and nobody saw its end
	Held      Fate = "held"      // it waits until the queue is resumed
	Withdrawn Fate = "withdrawn" // it was taken off the queue
	Moved     Fate = "moved"     // it left with the chat, and goes on there
)

// An Outcome is the result of [Send].
type Outcome struct {
	SessionID  string `json:"sessionId"`
	PromptID   string `json:"promptId"`
	TurnID     string `json:"turnId"`
	Status     Fate   `json:"status"` // empty if the daemon did not take the prompt
	StopReason string `json:"stopReason,omitempty"`
	MovedTo    string `json:"movedTo,omitempty"`
}

// OutcomeOf is the outcome of a prompt that nobody waits for.
func OutcomeOf(p *client.Prompt) Outcome {
	return Outcome{SessionID: p.SessionID, PromptID: p.PromptID, TurnID: p.TurnID, Status: Accepted}
}

// Send gives a chat one prompt and shows its turn to the end. The outcome is
// valid beside an error too. If ctx ends first, the turn runs on.
func Send(ctx context.Context, d fleet.Daemon, chat, text string, options SendOptions) (Outcome, error) {
	feed, err := d.Follow(ctx, protocol.EventsParams{SessionID: chat, Limit: new(1), Kinds: shownKinds})
	if err != nil {
		return Outcome{}, err
	}
	defer feed.Stop()
	prompt, err := d.Send(ctx, feed.Session.SessionID, text)
	if err != nil {
		return Outcome{}, err
	}
	out := &plain{reply: options.Reply, notes: options.Notes}
	defer out.end()
	s := &sending{
		daemon: d, feed: feed, prompt: prompt, out: out, transcript: transcript{display: out},
		keyboard: options.Keyboard, outcome: OutcomeOf(prompt),
	}
	if prompt.Queued && feed.Session.Turn != nil {
		out.note(roleNotice, fmt.Sprintf("Queued as number %d, behind the running turn.", prompt.Position))
	}
	s.transcript.settle(feed.Session.Pending)
	err = s.watch(ctx)
	return s.outcome, err
}

// sending is one prompt on its way through the queue and its turn.
type sending struct {
	daemon     fleet.Daemon
	feed       *client.Feed
	prompt     *client.Prompt
	out        *plain
	transcript transcript
	keyboard   io.Reader

	running bool // the prompt's own turn is under way
	outcome Outcome
}

// A reply is the daemon's answer to the prompt, and how far the log had got by then.
type reply struct {
	result protocol.PromptResult
	err    error
	head   int64
}

func (s *sending) watch(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	batches, replies, typed := make(chan []protocol.Event), make(chan reply, 1), make(chan string)
	background.Go(func() {
		for {
			events, err := s.feed.Next(ctx)
			if err != nil || !deliver(ctx, batches, events) {
				cancel(err)
				return
			}
		}
	})
	background.Go(func() {
		var r reply
		r.result, r.err = s.prompt.Wait(ctx)
		r.head, _ = s.feed.Head(ctx) // without it there is no more to wait for
		replies <- r
	})
	// The keyboard is left alone until there is a question, so that typing ahead still reaches the shell.
	listen := sync.OnceFunc(func() { background.Go(func() { _ = readLines(ctx, s.keyboard, typed) }) })

	var (
		seen    = s.feed.LastSeq
		replied *reply
		asked   question
		reading <-chan time.Time // nil once the question has stood for readingTime
	)
	for (replied == nil || seen < replied.head) && s.out.err == nil {
		if q := s.transcript.question(); q.id != asked.id {
			asked, reading = q, nil
			if q.id != "" && s.ask(q) {
				reading = time.After(readingTime)
				listen()
			}
		}
		select {
		case events := <-batches:
			for _, e := range events {
				s.show(e)
				seen = e.Seq
			}
			if s.outcome.Status == Held && replied == nil {
				// No reply will come, but the reason may still be on its way.
				head, err := s.feed.Head(ctx)
				replied = &reply{err: err, head: head}
			}
		case r := <-replies:
			replied = &r
		case <-reading:
			reading = nil
			s.out.note(roleQuestion, "Type a number, then Enter.")
		case line := <-typed:
			if asked.id != "" && reading == nil {
				if err := asked.answer(ctx, s.daemon, s.prompt.SessionID, line); err != nil {
					s.out.note(roleError, err.Error())
				}
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if s.out.err != nil {
		return s.out.err
	}
	return s.conclude(ctx, *replied)
}

// ask shows the choices or says where to answer, and reports whether that is at the keyboard.
func (s *sending) ask(q question) bool {
	if s.keyboard == nil || !s.daemon.IsPerson() {
		s.out.note(roleNotice, fmt.Sprintf("The turn waits for your answer. Give it in `baton attach %s`.", s.daemon.Key(s.feed.Session.Name)))
		return false
	}
	s.out.note(roleDetail, strings.Join(q.choices(), "\n"))
	return true
}

// show shows the prompt's own turn, and of other turns only the questions that hold it up.
func (s *sending) show(e protocol.Event) {
	if e.Dir != protocol.DirMux {
		if s.running {
			s.transcript.add(e)
		}
		return
	}
	switch e.Kind {
	case protocol.KindUserMessage:
		s.running = s.running || decode[protocol.PromptRecord](e.Msg).PromptID == s.prompt.PromptID
	case protocol.KindTurnResult:
		s.out.end()
		s.running, s.transcript.questions = false, nil
	case protocol.KindQueuePaused:
		if slices.Contains(decode[protocol.QueuePaused](e.Msg).Held, s.prompt.PromptID) {
			s.outcome.Status = Held
		}
	case protocol.KindPermissionRequest, protocol.KindPermissionDecision, protocol.KindOffer, protocol.KindNotice:
		s.transcript.add(e)
	}
}

func (s *sending) conclude(ctx context.Context, r reply) error {
	if s.outcome.Status == Held {
		return r.err
	}
	if r.err != nil {
		if _, refused := errors.AsType[*protocol.Error](r.err); refused {
			s.outcome.Status = Fate(protocol.TurnFailed)
		}
		return r.err
	}
	s.outcome.Status, s.outcome.StopReason = Fate(protocol.TurnCompleted), r.result.StopReason
	if r.result.StopReason != "cancelled" {
		return nil
	}
	s.outcome.Status = Fate(protocol.TurnCancelled)
	chat, err := s.daemon.Chat(ctx, s.prompt.SessionID)
	switch {
	case err == nil && (chat.Moving || movedAway(chat.Summary)):
		s.outcome.Status, s.outcome.MovedTo = Moved, destination(chat.Summary)
	case r.result.Meta.Acpmux.Withdrawn:
		s.outcome.Status = Withdrawn
	}
	return nil
}

// readLines delivers the lines of r until it or ctx ends, and says which.
func readLines(ctx context.Context, r io.Reader, lines chan<- string) error {
	// A regular file cannot be watched, and never keeps its reader waiting.
	if cancellable, err := cancelreader.NewReader(r); err == nil {
		defer cancellable.Close()
		defer context.AfterFunc(ctx, func() { cancellable.Cancel() })()
		r = cancellable
	}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, MaxPrompt)
	for scanner.Scan() {
		if !deliver(ctx, lines, scanner.Text()) {
			return ctx.Err()
		}
	}
	return scanner.Err()
}

// deliver reports whether v was taken before ctx ended.
func deliver[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}
