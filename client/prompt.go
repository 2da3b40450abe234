package client

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Prompt is a prompt that the daemon has on disk.
type Prompt struct {
	protocol.PromptAccepted

	done   chan struct{} // closed once result and err are set
	result protocol.PromptResult
	err    error
}

// Send gives the chat a prompt and returns once the daemon has recorded it. The
// prompt then runs, now or from the queue, whether or not anyone waits.
func (c *Client) Send(ctx context.Context, chat, text string) (*Prompt, error) {
	return c.SendPrompt(ctx, protocol.PromptParams{SessionID: chat, Text: text})
}

// SendPrompt is [Client.Send] for content blocks, steering, or a prompt id of
// the caller's choice, which makes it safe to repeat.
func (c *Client) SendPrompt(ctx context.Context, params protocol.PromptParams) (*Prompt, error) {
	options := &params.Meta.Acpmux
	if options.PromptID == "" {
		options.PromptID = rand.Text()
	}
	accepted := make(chan protocol.PromptAccepted, 1)
	stop := c.Listen(func(m jsonrpc.Message) {
		var a protocol.PromptAccepted
		if m.Method == protocol.NotifyPromptAccepted && json.Unmarshal(m.Body, &a) == nil && a.PromptID == options.PromptID &&
			len(accepted) == 0 {
			accepted <- a
		}
	})
	defer stop()

	wait, err := c.conn.Start(ctx, string(protocol.SessionPrompt), params)
	if err != nil {
		return nil, err
	}
	p := &Prompt{done: make(chan struct{})}
	go func() { // ends with the turn or the connection
		defer close(p.done)
		p.err = typed(wait(context.WithoutCancel(ctx), &p.result))
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case p.PromptAccepted = <-accepted:
		return p, nil
	case <-p.done:
	}
	switch {
	case len(accepted) > 0:
		p.PromptAccepted = <-accepted
	case p.err != nil:
		return nil, p.err
	default: // a slow reader can miss any notification
		outcome := p.result.Meta.Acpmux
		p.PromptAccepted = protocol.PromptAccepted{
			SessionID: params.SessionID, PromptID: outcome.PromptID, TurnID: outcome.TurnID, Duplicate: outcome.Duplicate,
		}
	}
	return p, nil
}

// Wait returns when the prompt's turn ends, or the prompt leaves the queue
// without one. A failed turn is an error.
func (p *Prompt) Wait(ctx context.Context) (protocol.PromptResult, error) {
	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
		return protocol.PromptResult{}, ctx.Err()
	}
}

// Cancel stops the chat's running turn, if it has one. The queue goes on.
func (c *Client) Cancel(ctx context.Context, chat string) error {
	_, err := protocol.SessionCancel.Call(ctx, c, protocol.SessionRef{SessionID: chat})
	return err
}
