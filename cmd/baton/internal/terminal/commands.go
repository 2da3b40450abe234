package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"baton/client/offer"
	"baton/daemon/protocol"
)

// A usage describes one of attach's own commands.
type usage struct{ name, args, about string }

var commands = []usage{
	{"/mode", "[MODE]", "show or change the agent's mode"},
	{"/model", "[MODEL]", "show or change its model"},
	{"/answer", "N", "answer a request, or a question"},
	{"/skip", "", "leave the questions unanswered"},
	{"/stop", "", "stop the running turn"},
	{"/resume", "", "let held prompts run"},
	{"/drop", "N|all", "drop queued prompts"},
	{"/accept", "[ID]", "start an offered chat"},
	{"/dismiss", "[ID]", "turn an offer down"},
	{"/help", "", "list keys and commands"},
	{"/quit", "", "leave; the agent runs on"},
}

// screenCommands are for a terminal only.
var screenCommands = []usage{
	{"/move", "MACHINE", "move the chat, and follow it"},
	{"/open", "", "go on in the agent's own UI"},
	{"/steer", "TEXT", "send into the running turn"},
}

func help(commands []usage) string {
	var text strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&text, "%-14s %s\n", c.name+" "+c.args, c.about)
	}
	return text.String() + "Any other /command goes to the agent."
}

func splitCommand(line string) (name, arg string) {
	name, arg, _ = strings.Cut(strings.TrimSpace(line), " ")
	return name, strings.TrimSpace(arg)
}

var errDaemonAway = errors.New("the chat is out of reach; if its daemon is not running, any baton command there, such as `baton ls`, starts it")

// A job is a call to the daemon on the person's behalf. It may have something to tell them.
type job func(context.Context) (notice string, err error)

// command returns the job that a line of input asks for, or nil if the line is a prompt.
// The job acts on the chat as the person sees it now.
func (a *attachment) command(line string) job {
	name, arg := splitCommand(line)
	d, chat, offers := a.daemon, a.chat, offer.Of(a.chat)
	work := map[string]job{
		"/stop":   func(ctx context.Context) (string, error) { return "", d.Cancel(ctx, chat.SessionID) },
		"/resume": func(ctx context.Context) (string, error) { return "", d.ResumeQueue(ctx, chat.SessionID) },
		"/mode": func(ctx context.Context) (string, error) {
			return modeOf(chat).change(arg, func(id string) error {
				_, err := protocol.SessionSetMode.Call(ctx, d, protocol.ModeParams{SessionID: chat.SessionID, ModeID: id})
				return err
			})
		},
		"/model": func(ctx context.Context) (string, error) {
			return modelOf(chat).change(arg, func(id string) error {
				_, err := protocol.SessionSetModel.Call(ctx, d, protocol.ModelParams{SessionID: chat.SessionID, ModelID: id})
				return err
			})
		},
		"/drop": func(ctx context.Context) (string, error) {
			dropped, err := d.Drop(ctx, chat.Summary, arg)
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
	if name == "/answer" {
		work = a.answering(arg)
	} else if name == "/skip" && a.transcript.question().form {
		work = a.answering(name)
	}
	if work != nil && d.Client == nil {
		return func(context.Context) (string, error) { return "", errDaemonAway }
	}
	return work
}

// answering takes an answer at once, and returns the job that sends it if it was the last.
func (a *attachment) answering(text string) job {
	d, chat := a.daemon, a.chat.SessionID
	reply, err := a.transcript.answer(text)
	return func(ctx context.Context) (string, error) {
		if reply == nil {
			return "", err
		}
		return "", respond(ctx, d, chat, *reply)
	}
}

func respond(ctx context.Context, c protocol.Caller, chat string, reply protocol.PermissionAnswer) error {
	reply.SessionID = chat
	_, err := protocol.PermissionRespond.Call(ctx, c, reply)
	return err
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
