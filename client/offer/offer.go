// Package offer is the client's half of offers: the tool through which an agent
// suggests a separate chat, and the person's answer. The daemon only records
// both; accepting is what makes the worktree and the chat.
package offer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"baton/client"
	"baton/daemon/protocol"
)

// An Open is an offer that has no answer yet.
type Open struct {
	protocol.Offer
	SessionID string `json:"sessionId"`         // of the chat that made it
	Chat      string `json:"chat"`              // that chat's name
	Machine   string `json:"machine,omitempty"` // that has it, if that is another
}

// Describe says all that accepting p would start.
func Describe(p protocol.Proposal) string {
	where := "in " + p.Cwd
	if p.Worktree {
		where = "in a new worktree of " + p.Cwd
	}
	if agent := strings.TrimSpace(p.Harness + " " + p.Model); agent != "" {
		where += ", with " + agent
	}
	return where + "\n" + p.Prompt
}

// Of returns the open offers of one chat.
func Of(chat protocol.Detail) []Open {
	offers := make([]Open, len(chat.Offers))
	for i, o := range chat.Offers {
		offers[i] = Open{Offer: o, SessionID: chat.SessionID, Chat: chat.Name}
	}
	return offers
}

// List returns the open offers of every chat that is on this machine.
func List(ctx context.Context, c *client.Client) ([]Open, error) {
	chats, err := c.Chats(ctx)
	if err != nil {
		return nil, err
	}
	offers := []Open{}
	for _, chat := range chats {
		if chat.OpenOffers == 0 || chat.MovedTo != nil {
			continue
		}
		detail, err := c.Chat(ctx, chat.SessionID)
		if err != nil && !client.IsNoChat(err) {
			return nil, err
		}
		offers = append(offers, Of(detail)...)
	}
	return offers, nil
}

// Pick returns the one offer whose id starts with prefix.
func Pick(offers []Open, prefix string) (Open, error) {
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	offers = slices.DeleteFunc(slices.Clone(offers), func(o Open) bool { return !strings.HasPrefix(o.OfferID, prefix) })
	switch {
	case len(offers) == 1:
		return offers[0], nil
	case len(offers) > 1:
		return Open{}, fmt.Errorf("%d open offers match: give more of the id", len(offers))
	case prefix == "":
		return Open{}, errors.New("no offer is open")
	}
	return Open{}, fmt.Errorf("no open offer matches %q", prefix)
}

// Dismiss turns an offer down.
func Dismiss(ctx context.Context, c *client.Client, o Open) error {
	return respond(ctx, c, o, protocol.OfferDismissed, "")
}

func respond(ctx context.Context, c *client.Client, o Open, outcome, child string) error {
	_, err := protocol.OfferRespond.Call(ctx, c, protocol.RespondParams{
		SessionID:     o.SessionID,
		OfferDecision: protocol.OfferDecision{OfferID: o.OfferID, Outcome: outcome, ChildSessionID: child},
	})
	return err
}

// Accept starts the offered chat and sends its prompt. If the offer asks for a
// git worktree, that is made under the folder worktrees, on a new branch.
//
// Until the daemon has recorded the answer, a failure undoes everything and
// leaves the offer open.
func Accept(ctx context.Context, c *client.Client, o Open, worktrees string) (protocol.Summary, error) {
	child, err := start(ctx, c, o, worktrees)
	if err != nil {
		return protocol.Summary{}, err
	}
	ctx = context.WithoutCancel(ctx) // the offer is answered, so its prompt is owed
	if _, err := c.Send(ctx, child.SessionID, o.Prompt); err != nil {
		if c.SetDraft(ctx, child.SessionID, o.Prompt) == nil {
			err = fmt.Errorf("%w; it is kept as that chat's draft", err)
		}
		return child, fmt.Errorf("started the chat %s, but its prompt was not sent: %w", child.Name, err)
	}
	detail, err := c.Chat(ctx, child.SessionID)
	return detail.Summary, err
}

// Prepare is [Accept], but leaves the prompt as the new chat's draft.
func Prepare(ctx context.Context, c *client.Client, o Open, worktrees string) (protocol.Summary, error) {
	child, err := start(ctx, c, o, worktrees)
	if err != nil {
		return child, err
	}
	return child, c.SetDraft(context.WithoutCancel(ctx), child.SessionID, o.Prompt)
}

// start makes the child, and answers the offer with it.
func start(ctx context.Context, c *client.Client, o Open, worktrees string) (child protocol.Summary, err error) {
	if !c.IsPerson() {
		return child, protocol.Errorf(protocol.CodeRefused, "only the person can accept an offer, not an agent").
			With(protocol.ErrorData{Reason: protocol.ReasonPersonRequired})
	}
	options, err := childOptions(ctx, c, o)
	if err != nil {
		return child, err
	}
	// No step is cut short, so that what it made is known and can be undone.
	steady := context.WithoutCancel(ctx)
	cwd, removeTree := o.Cwd, func() error { return nil }
	if o.Worktree {
		daemon, err := protocol.Status.Call(ctx, c, protocol.Empty{})
		if err != nil {
			return child, err
		}
		repo := repository{o.Cwd, protocol.AgentMark(daemon.Home)}
		if cwd, removeTree, err = repo.addWorktree(steady, worktrees, options.Name); err != nil {
			return child, err
		}
	}
	if child, err = c.NewChat(steady, cwd, options); err != nil {
		return child, errors.Join(err, removeTree())
	}
	if err = ctx.Err(); err == nil {
		err = respond(steady, c, o, protocol.OfferAccepted, child.SessionID)
	}
	if err == nil {
		return child, nil
	}
	if undoErr := c.Delete(steady, child.SessionID); undoErr != nil {
		return child, fmt.Errorf("%w; the chat %s remains in %s", err, child.Name, cwd)
	}
	return child, errors.Join(err, removeTree())
}

// childOptions gives the child its parent's agent unless the offer names one. A
// parent's wide policy is not passed on, but a narrow one is.
func childOptions(ctx context.Context, c *client.Client, o Open) (protocol.NewOptions, error) {
	chats, err := c.Chats(ctx)
	if err != nil {
		return protocol.NewOptions{}, err
	}
	options := protocol.NewOptions{Harness: o.Harness, Model: o.Model}
	taken := map[string]bool{}
	for _, chat := range chats {
		taken[chat.Name] = true
		if chat.SessionID != o.SessionID {
			continue
		}
		options.Harness = cmp.Or(o.Harness, chat.Harness)
		if p := chat.Policy; p != nil && !p.WiderThan(protocol.PolicyAsk) {
			options.Policy = *p
		}
	}
	options.Name = freeName(slug(o.Title), func(name string) bool { return taken[name] })
	return options, nil
}
