package chat

import (
	"cmp"
	"slices"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// Summary describes the chat as lists do.
func (c *Chat) Summary() protocol.Summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.summaryLocked()
}

// summaryLocked returns a value that shares nothing mutable with the chat.
func (c *Chat) summaryLocked() protocol.Summary {
	m, state := &c.meta, &c.log.State
	s := protocol.Summary{
		SessionID: c.id, Name: m.Name, Harness: m.Harness, Family: m.Family, Cwd: m.Cwd, RemoteOrigin: m.RemoteOrigin, Revived: m.Revived,
		AgentSessionID: orNull(m.AgentSessionID), ParentID: orNull(m.ParentID), ForkSeq: m.ForkSeq,
		CreatedAt: m.CreatedAt, UpdatedAt: max(state.UpdatedAt, m.CreatedAt),
		LastSeq: state.LastSeq, EventCount: state.Records, TurnCount: state.Turns,
		StateSeq: state.StateSeq, Attached: len(c.Readers.subscribers),
		Status: c.statusLocked(), Moving: state.Frozen != nil || c.fault != nil, Steering: m.CanSteer(), Unread: c.Readers.unread,
		PendingPermissions: len(c.Permissions.pending), OpenOffers: len(state.Offers), UI: c.loan != nil, Setup: c.preparation.pendingLocked(),
		Title: orNull(state.Title), LastPrompt: orNull(state.LastPrompt), Preview: orNull(state.Reply), LastTurn: state.LastTurn,
		Queued: len(state.Queue), Queue: make([]protocol.QueueEntry, len(state.Queue)),
		Policy:        orNull(m.Policy),
		Model:         orNull(cmp.Or(setting(m.Settings, agent.CategoryModel), m.Model())),
		CurrentModeID: orNull(cmp.Or(setting(m.Settings, agent.CategoryMode), m.Mode())),
	}
	for i, p := range state.Queue {
		s.QueuePaused = s.QueuePaused || p.Held
		s.Queue[i] = protocol.QueueEntry{
			PromptID: p.PromptID, TurnID: p.TurnID, Client: p.Client,
			Prompt: chatlog.Clip(p.Text, chatlog.PreviewLength), QueuedAt: p.QueuedAt, Held: p.Held,
		}
	}
	if state.Reply != "" {
		s.LastMessage = &protocol.LastMessage{Role: "assistant", Text: state.Reply}
	} else if state.LastPrompt != "" {
		s.LastMessage = &protocol.LastMessage{Role: "user", Text: state.LastPrompt}
	}
	if c.fault != nil {
		s.Fault = c.fault.Error()
	}
	if state.Turn != nil {
		s.Turn = new(state.Turn.Turn)
	}
	if frozen := state.Frozen; frozen != nil {
		s.Move = &protocol.Leaving{TransferID: frozen.TransferID, To: protocol.PlaceOf(frozen.To), FrozenAt: frozen.At}
	} else if c.claim != nil && state.Left == nil {
		s.Move = &protocol.Leaving{TransferID: c.claim.ID, To: c.claim.To}
	}
	if state.Left != nil {
		s.MovedTo = state.Left.To
		if s.MovedTo == nil {
			s.MovedTo = protocol.Place{}.JSON()
		}
	}
	return s
}

func orNull[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}

func (c *Chat) detailLocked() protocol.Detail {
	m := &c.meta
	detail := protocol.Detail{
		Summary: c.summaryLocked(), ConfigOptions: m.ConfigOptions, AgentInfo: m.AgentInfo, AgentCapabilities: m.Capabilities,
		Usage: c.log.State.Usage, Pending: []protocol.PermissionRequest{}, Offers: []protocol.Offer{},
		Arrivals: slices.Clone(c.log.State.Arrivals),
	}
	if len(detail.Usage) == 0 {
		detail.Usage = nil
	}
	detail.Modes = rawjson.With(m.Modes, "currentModeId", rawjson.Must(detail.CurrentModeID))
	detail.Models = rawjson.With(m.Models, "currentModelId", rawjson.Must(detail.Model))
	for _, q := range c.Permissions.pending {
		detail.Pending = append(detail.Pending, q.asked)
	}
	for _, offer := range c.log.State.Offers {
		detail.Offers = append(detail.Offers, offer.Offer)
	}
	return detail
}

// Info describes the chat in full.
func (c *Chat) Info(*Call, protocol.SessionRef) (protocol.Detail, error) {
	c.mu.Lock()
	detail, loan := c.detailLocked(), c.loan
	c.mu.Unlock()
	if loan != nil {
		detail.UICommands = loan.ui.Commands()
	}
	return detail, nil
}

// SessionResult describes the chat as ACP's methods do.
func (c *Chat) SessionResult() protocol.SessionResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	detail := c.detailLocked()
	return protocol.SessionResult{
		SessionID: c.id, Modes: detail.Modes, ConfigOptions: detail.ConfigOptions,
		Meta: protocol.Meta[protocol.Summary]{Acpmux: detail.Summary},
	}
}

func (c *Chat) statusLocked() protocol.SessionStatus {
	switch {
	case c.log.State.Closed():
		return protocol.StatusClosed
	case len(c.Permissions.pending) > 0:
		return protocol.StatusWaiting
	case c.log.State.Turn != nil:
		return protocol.StatusRunning
	case c.loan != nil:
		return c.loan.status
	case c.Runner.run.usable():
		return protocol.StatusReady
	case c.Runner.died:
		return protocol.StatusDisconnected
	}
	return protocol.StatusIdle
}

// noteStatusLocked logs the status if it has changed, which tells watchers.
func (c *Chat) noteStatusLocked() {
	if status := c.statusLocked(); status != c.log.State.Status && c.mutableLocked() == nil {
		c.home.Warn("cannot log a status", c.appendLocked(statusRecord(status)))
	}
}

// Live reports whether the chat's agent is running.
func (rn *Runner) Live() bool {
	rn.chat.mu.Lock()
	defer rn.chat.mu.Unlock()
	return rn.run.usable()
}
