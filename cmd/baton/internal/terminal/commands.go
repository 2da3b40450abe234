package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"baton/client/offer"
	"baton/daemon/protocol"
)

const commandHelp = `/answer N      answer a request
/stop          stop the running turn
/resume        let held prompts run
/drop N|all    drop queued prompts
/accept [ID]   start an offered chat
/dismiss [ID]  turn an offer down
/quit          leave; the agent runs on
Any other /command goes to the agent.`

var errDaemonAway = errors.New("the chat is out of reach; if its daemon is not running, any baton command there, such as `baton ls`, starts it")

// A job is a call to the daemon on the person's behalf. It may have something to tell them.
type job func(context.Context) (notice string, err error)

// command returns the job that a line of input asks for, or nil if the line is a prompt.
// The job acts on the chat as the person sees it now.
func (a *attachment) command(line string) job {
	name, arg, _ := strings.Cut(strings.TrimSpace(line), " ")
	arg = strings.TrimSpace(arg)
	d, chat, q, offers := a.daemon, a.chat.Summary, a.transcript.question(), offer.Of(a.chat)
	work := map[string]job{
		"/stop":   func(ctx context.Context) (string, error) { return "", d.Cancel(ctx, chat.SessionID) },
		"/resume": func(ctx context.Context) (string, error) { return "", d.ResumeQueue(ctx, chat.SessionID) },
		"/answer": func(ctx context.Context) (string, error) {
			if q.id == "" {
				return "", errors.New("no permission request is open")
			}
			return "", q.answer(ctx, d, chat.SessionID, arg)
		},
		"/drop": func(ctx context.Context) (string, error) {
			dropped, err := d.Drop(ctx, chat, arg)
			return fmt.Sprintf("Dropped %d of %d waiting prompts.", len(dropped), len(chat.Queue)), err
		},
		"/dismiss": func(ctx context.Context) (string, error) {
			o, err := offer.Pick(offers, arg)
			if err != nil {
				return "", err
			}
			return "", offer.Dismiss(ctx, d.Client, o)
		},
		"/accept": func(ctx context.Context) (string, error) {
			o, err := offer.Pick(offers, arg)
			if err != nil {
				return "", err
			}
			child, err := a.options.Fleet.Accept(ctx, d, o)
			return fmt.Sprintf("Started it in %s. Join it with `baton attach %s`.", child.Cwd, d.Key(child.Name)), err
		},
	}[name]
	if work != nil && d.Client == nil {
		return func(context.Context) (string, error) { return "", errDaemonAway }
	}
	return work
}

// report shows how a job went.
func (a *attachment) report(notice string, err error) {
	if err != nil {
		a.transcript.note(roleError, errorText(err))
	} else {
		a.transcript.note(roleNotice, notice)
	}
}

// errorText is err without the prefix that marks a transfer's refusal on the wire.
func errorText(err error) string {
	_, text := protocol.SplitRefusal(err)
	return text
}
