package transfer

import (
	"cmp"
	"os"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// An ending is a commit or an abort under way. It has locked its chat.
type ending struct {
	chat    Chat // nil if it is gone
	chatID  string
	before  outcome
	current *string            // the move that has claimed the chat, if any
	frozen  *chatlog.Departure // if this move has frozen it
	unlock  func()
}

// beginEnding looks a move up. If its outcome is recorded and a crash or a failure
// kept that from its chat, it settles the chat first.
func (s *Source) beginEnding(p protocol.EndParams) (e ending, err error) {
	c, missing := s.chats.Resolve(p.SessionID)
	e.chatID = p.SessionID
	if missing == nil {
		e.chatID = c.ID()
	}
	e.unlock = s.home.LockChat(e.chatID)
	if e.before, err = s.outcomes.get(outbound, p.TransferID); err != nil {
		return e, err
	}
	if other := s.export(p.TransferID); other != nil && other.chat.ID() != e.chatID {
		return e, protocol.RefusedUnknown.Errorf("move %s is another chat's", p.TransferID).
			With(protocol.ErrorData{TransferID: []byte("null")})
	}
	e.chat = s.chats.Get(e.chatID)
	if e.chat == nil {
		if e.before.State == protocol.OutcomeNone && (!isLink(p.Key) || protocol.Code(missing) == protocol.CodeInvalidParams) {
			return e, cmp.Or(missing, chat.NotFound(p.SessionID))
		}
		return e, nil
	}
	if e.before.State != protocol.OutcomeNone {
		err = s.settle(e.chat, p.TransferID, e.before)
	}
	standing := e.chat.Standing()
	if claim := standing.Claim; claim != nil {
		e.current = &claim.ID
		if claim.ID == p.TransferID {
			e.frozen = standing.Frozen
		}
	}
	if e.before.State == protocol.OutcomeNone {
		err = cmp.Or(standing.Fault, checkKey(e.frozen, p.Key))
	}
	return e, err
}

func (e ending) unknown(transferID string) error {
	return protocol.RefusedUnknown.Errorf("the chat is not frozen by move %s", transferID).
		With(protocol.ErrorData{TransferID: rawjson.Must(e.current)})
}

// Commit ends a move whose chat has landed elsewhere.
func (s *Source) Commit(p protocol.EndParams) (protocol.EndResult, error) {
	e, err := s.beginEnding(p)
	defer e.unlock()
	switch {
	case err != nil, e.before.State == protocol.OutcomeCommitted:
	case e.frozen == nil:
		err = e.unknown(p.TransferID)
	default:
		if p.To == nil || string(p.To) == "null" {
			p.To = e.frozen.To
		}
		err = s.end(e.chat, p.TransferID, committed(e.chatID, p.To))
	}
	return protocol.EndResult{SessionID: cmp.Or(e.before.SessionID, e.chatID), TransferID: p.TransferID, Committed: true}, err
}

// Abort ends a move, and gives the chat back.
func (s *Source) Abort(p protocol.EndParams) (protocol.EndResult, error) {
	e, err := s.beginEnding(p)
	defer e.unlock()
	switch o := aborted(e.chatID, "", p.Hold); {
	case err != nil:
	case e.before.State == protocol.OutcomeCommitted:
		err = protocol.RefusedClosed.Errorf("move %s was committed: the chat has left", p.TransferID)
	case !isLink(p.Key) && (e.current == nil || *e.current != p.TransferID):
		err = e.unknown(p.TransferID)
	case e.before.State == protocol.OutcomeAborted:
	case e.chat == nil:
		err = s.outcomes.put(outbound, p.TransferID, o)
	default:
		err = s.end(e.chat, p.TransferID, o)
	}
	return protocol.EndResult{SessionID: e.chatID, TransferID: p.TransferID, Aborted: true}, err
}

// end records how a move ended, and acts on it. The caller has locked the chat.
func (s *Source) end(c Chat, transferID string, o outcome) error {
	if err := s.outcomes.put(outbound, transferID, o); err != nil {
		return err
	}
	return s.settle(c, transferID, o)
}

// settle brings a chat in line with the outcome of a move. It may be repeated.
func (s *Source) settle(c Chat, transferID string, o outcome) error {
	if claim := c.Standing().Claim; claim != nil && claim.ID == transferID {
		record := protocol.TransferRecord{TransferID: transferID, To: o.To, Reason: o.Reason, Hold: o.Hold}
		e, err := s.exportOf(c, claim)
		if o.State == protocol.OutcomeAborted {
			err = claim.Thaw(record)
		} else if err == nil {
			err = claim.Leave(record, cmp.Or(e.fixed.Load(), new(fixedBundle)).Manifest.Files, e.mayShareStore())
		}
		if err != nil {
			return err
		}
		_ = os.Remove(sharedStoreMarker(s.home, transferID)) // most moves have none
	}
	return s.home.Discard(s.dir(transferID))
}
