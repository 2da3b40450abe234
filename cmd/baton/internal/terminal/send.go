package terminal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muesli/cancelreader"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
	"baton/daemon/wait"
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

// Listen returns the feed of a chat that [Send] needs.
func Listen(ctx context.Context, d fleet.Daemon, chat string) (*client.Feed, error) {
	return d.Follow(ctx, protocol.EventsParams{SessionID: chat, Limit: new(1), Kinds: shownKinds})
}

// Send gives the feed's chat one prompt and shows its turn to the end. The outcome is
// valid beside an error too. If ctx ends first, the turn runs on.
func Send(ctx context.Context, d fleet.Daemon, feed *client.Feed, text string, options SendOptions) (Outcome, error) {
	defer feed.Stop()
	prompt, err := d.Send(ctx, feed.Session.SessionID, text)
	if err != nil {
		return Outcome{}, err
	}
	out := &plain{reply: options.Reply, notes: options.Notes}
	defer out.end()
	s := &sending{daemon: d, feed: feed, prompt: prompt, out: out, transcript: transcript{display: out}, outcome: OutcomeOf(prompt)}
	if prompt.Queued && feed.Session.Turn != nil {
		out.note(roleNotice, fmt.Sprintf("Queued as number %d, behind the running turn.", prompt.Position))
	}
	s.transcript.settle(feed.Session.Pending)

	var background sync.WaitGroup
	defer background.Wait()
	unanswered, answered := context.WithCancel(ctx)
	defer answered()
	background.Go(func() {
		defer answered()
		s.result, s.failure = prompt.Wait(unanswered)
	})
	if options.Keyboard != nil && d.IsPerson() {
		// The keyboard is left alone until there is a question, so that typing ahead still reaches the shell.
		s.listen = sync.OnceFunc(func() { background.Go(func() { s.takeAnswers(unanswered, options) }) })
	}
	// A prompt that is held gets no answer.
	for err == nil && s.outcome.Status != Held {
		err = s.showNext(unanswered)
	}
	if err != nil && !errors.Is(err, unanswered.Err()) {
		return s.outcome, err
	}
	answered()
	background.Wait()
	err = s.conclude(ctx)
	return s.outcome, err
}

// sending is one prompt on its way through the queue and its turn.
type sending struct {
	daemon     fleet.Daemon
	feed       *client.Feed
	prompt     *client.Prompt
	out        *plain
	transcript transcript

	listen func()                   // to the keyboard; nil without one
	shown  string                   // the id of the question that was shown last
	asked  atomic.Pointer[question] // the one that the keyboard answers

	running bool // the prompt's own turn is under way
	ended   bool // and has been shown to its end
	result  protocol.PromptResult
	failure error
	outcome Outcome
}

// showNext asks the question that is open, and then waits for events and shows them.
func (s *sending) showNext(ctx context.Context) error {
	if q := s.transcript.question(); q.id != s.shown {
		s.shown = q.id
		s.ask(ctx, q)
	}
	events, err := s.feed.Next(ctx)
	for _, e := range events {
		s.show(e)
	}
	return cmp.Or(s.out.err, err)
}

// ask shows the choices, or says where to answer.
func (s *sending) ask(ctx context.Context, q question) {
	s.asked.Store(nil)
	switch {
	case q.id == "":
	case s.listen == nil, slices.ContainsFunc(q.fields, field.secret): // the terminal would echo a secret
		s.out.note(roleNotice, fmt.Sprintf("The turn waits for your answer. Give it in `baton attach %s`.", s.daemon.Key(s.feed.Session.Name)))
	default:
		s.out.note(roleDetail, q.prompt())
		s.listen()
		if wait.For(ctx, readingTime) {
			s.asked.Store(new(q))
			s.out.note(roleQuestion, instruction(q))
		}
	}
}

func instruction(q question) string {
	if q.form {
		return "T" + strings.TrimPrefix(q.field().how(), "t") + ". /skip gives no answers."
	}
	return "Type a number, then Enter."
}

func (s *sending) takeAnswers(ctx context.Context, options SendOptions) {
	_ = readLines(ctx, options.Keyboard, func(line string) { // without the keyboard, attach can still answer
		q, out := s.asked.Load(), &plain{notes: options.Notes}
		if q == nil {
			return
		}
		reply, err := q.take(line)
		if reply != nil {
			err = respond(ctx, s.daemon, s.prompt.SessionID, *reply)
		} else if err == nil {
			out.note(roleDetail, q.prompt())
			out.note(roleQuestion, instruction(*q))
		}
		if err != nil && ctx.Err() == nil {
			out.note(roleError, err.Error())
		}
	})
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
		s.ended, s.running, s.transcript.questions = s.ended || s.running, false, nil
	case protocol.KindQueuePaused:
		if slices.Contains(decode[protocol.QueuePaused](e.Msg).Held, s.prompt.PromptID) {
			s.outcome.Status = Held
		}
	case protocol.KindPermissionRequest, protocol.KindPermissionDecision, protocol.KindOffer, protocol.KindNotice:
		s.transcript.add(e)
	}
}

// conclude shows what the daemon's answer has overtaken, and settles the outcome.
func (s *sending) conclude(ctx context.Context) error {
	var head int64
	if !s.ended {
		head, _ = s.feed.Head(ctx) // without it there is no more to wait for
	}
	for s.feed.Seq() < head {
		if err := s.showNext(ctx); err != nil {
			return err
		}
	}
	_, refused := errors.AsType[*protocol.Error](s.failure)
	switch {
	case s.outcome.Status == Held:
		return nil
	case refused:
		s.outcome.Status = Fate(protocol.TurnFailed)
	case s.failure != nil:
	case s.result.StopReason != "cancelled":
		s.outcome.Status = Fate(protocol.TurnCompleted)
	default:
		s.outcome.Status = Fate(protocol.TurnCancelled)
		if chat, err := s.daemon.Chat(ctx, s.prompt.SessionID); err == nil && (chat.Moving || movedAway(chat.Summary)) {
			s.outcome.Status, s.outcome.MovedTo = Moved, destination(chat.Summary)
		} else if s.result.Meta.Acpmux.Withdrawn {
			s.outcome.Status = Withdrawn
		}
	}
	s.outcome.StopReason = s.result.StopReason
	return s.failure
}

// readLines passes on the lines of r until it or ctx ends.
func readLines(ctx context.Context, r io.Reader, take func(line string)) error {
	// A regular file cannot be watched, and never keeps its reader waiting.
	if cancellable, err := cancelreader.NewReader(r); err == nil {
		defer cancellable.Close()
		defer context.AfterFunc(ctx, func() { cancellable.Cancel() })()
		r = cancellable
	}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, MaxPrompt)
	for ctx.Err() == nil && scanner.Scan() {
		take(scanner.Text())
	}
	return cmp.Or(ctx.Err(), scanner.Err())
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
