package daemon

import (
	"cmp"
	"encoding/json"
	"slices"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

func committed(chatID string, to json.RawMessage) outcome {
	return outcome{Outcome: protocol.Outcome{State: protocol.OutcomeCommitted, SessionID: chatID}, To: to}
}

func aborted(chatID, reason string, hold bool) outcome {
	return outcome{Outcome: protocol.Outcome{State: protocol.OutcomeAborted, SessionID: chatID}, Reason: reason, Hold: hold}
}

// An ending is a commit or an abort that holds its chat's lock.
type ending struct {
	chat    *chat // nil if it is gone
	chatID  string
	before  outcome
	current *string            // the move that holds the chat, if any
	frozen  *chatlog.Departure // if this move has frozen it
	unlock  func()
}

// beginEnding looks a move up, and finishes it if a crash or a failure left it
// ended in the table and not in its chat.
func (d *Daemon) beginEnding(p protocol.EndParams) (e ending, err error) {
	c, missing := d.chats.resolve(p.SessionID)
	e.chatID = p.SessionID
	if missing == nil {
		e.chatID = c.id
	}
	e.unlock = d.lockChat(e.chatID)
	if e.before, err = d.outcomes.get(outbound, p.TransferID); err != nil {
		return e, err
	}
	if dep := d.departure(p.TransferID); dep != nil && dep.chat.id != e.chatID {
		return e, protocol.RefusedUnknown.Errorf("move %s is another chat's", p.TransferID).
			With(protocol.ErrorData{TransferID: []byte("null")})
	}
	e.chat = d.chats.get(e.chatID)
	if e.chat == nil {
		if e.before.State == protocol.OutcomeNone && (p.Key == "" || protocol.Code(missing) == protocol.CodeInvalidParams) {
			return e, cmp.Or(missing, noSuchChat(p.SessionID))
		}
		return e, nil
	}
	if e.before.State != protocol.OutcomeNone {
		err = e.chat.settle(p.TransferID, e.before)
	}
	e.chat.mu.Lock()
	defer e.chat.mu.Unlock()
	if dep := e.chat.leaving; dep != nil {
		e.current = &dep.id
		if dep.id == p.TransferID {
			e.frozen = e.chat.log.State.Frozen
		}
	}
	if e.before.State == protocol.OutcomeNone {
		err = cmp.Or(e.chat.fault, checkKey(e.frozen, p.Key))
	}
	return e, err
}

func (e ending) unknown(transferID string) error {
	return protocol.RefusedUnknown.Errorf("the chat is not frozen by move %s", transferID).
		With(protocol.ErrorData{TransferID: mustJSON(e.current)})
}

func (d *Daemon) commit(_ *call, p protocol.EndParams) (protocol.EndResult, error) {
	e, err := d.beginEnding(p)
	defer e.unlock()
	switch {
	case err != nil, e.before.State == protocol.OutcomeCommitted:
	case e.frozen == nil:
		err = e.unknown(p.TransferID)
	default:
		if p.To == nil || string(p.To) == "null" {
			p.To = e.frozen.To
		}
		err = e.chat.end(p.TransferID, committed(e.chatID, p.To))
	}
	return protocol.EndResult{SessionID: cmp.Or(e.before.SessionID, e.chatID), TransferID: p.TransferID, Committed: true}, err
}

func (d *Daemon) abort(_ *call, p protocol.EndParams) (protocol.EndResult, error) {
	e, err := d.beginEnding(p)
	defer e.unlock()
	switch o := aborted(e.chatID, "", p.Hold); {
	case err != nil:
	case e.before.State == protocol.OutcomeCommitted:
		err = protocol.RefusedClosed.Errorf("move %s was committed: the chat has left", p.TransferID)
	case p.Key == "" && (e.current == nil || *e.current != p.TransferID):
		err = e.unknown(p.TransferID)
	case e.before.State == protocol.OutcomeAborted:
	case e.chat == nil:
		err = d.outcomes.put(outbound, p.TransferID, o)
	default:
		err = e.chat.end(p.TransferID, o)
	}
	return protocol.EndResult{SessionID: e.chatID, TransferID: p.TransferID, Aborted: true}, err
}

// end records how a move ended, and acts on it. The caller has locked the chat.
func (c *chat) end(transferID string, o outcome) error {
	if err := c.daemon.outcomes.put(outbound, transferID, o); err != nil {
		return err
	}
	return c.settle(transferID, o)
}

// settle brings the chat in line with the outcome of a move. It may be repeated.
func (c *chat) settle(transferID string, o outcome) error {
	d := c.daemon
	c.mu.Lock()
	dep := c.leaving
	c.mu.Unlock()
	if dep == nil || dep.id != transferID {
		return d.discard(d.path(transfersDir, outbound+transferID))
	}
	record := protocol.TransferRecord{TransferID: transferID, To: o.To, Reason: o.Reason, Hold: o.Hold}
	records := []protocol.Record{chatlog.Mux(protocol.KindTransferAborted, record)}
	if o.State == protocol.OutcomeCommitted {
		if err := writeDraft(c.dir, ""); err != nil {
			return err
		}
		records = []protocol.Record{chatlog.Mux(protocol.KindTransferred, record)}
		if err := dep.setMemoryAside(); err != nil {
			records = append(records,
				notice("The agent's own copy of this chat is still on this machine, and is now out of date: %v", err))
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if queue := slices.Clone(c.log.State.Queue); c.log.State.Frozen != nil {
		if err := c.commitLocked(records...); err != nil {
			return err
		}
		if o.State == protocol.OutcomeCommitted {
			c.withdrawAllLocked(queue)
			d.warn("cannot close a chat's log", c.log.Rest())
		}
	}
	if c.leaving == dep { // else its last holder has just let go
		c.stayLocked()
	}
	d.removeWitness(transferID)
	return d.discard(dep.dir)
}
