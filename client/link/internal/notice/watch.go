package notice

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// recentChats is how many chats are looked at for what happened while the daemon was not watched.
const recentChats = 200

// Watch follows the daemon's chats until the notifier's context ends. dial must
// not start the daemon: one that is not running has nothing to tell.
func (n *Notifier) Watch(dial func(context.Context) (*client.Client, error)) {
	for backoff := (wait.Backoff{First: 50 * time.Millisecond, Last: time.Second}); n.ctx.Err() == nil; backoff.Wait(n.ctx) {
		if c, err := dial(n.ctx); err == nil {
			if n.follow(c) {
				backoff.Tries = 0
			}
			c.Close()
		}
	}
}

// follow returns when the connection ends, and reports whether it was of any use.
func (n *Notifier) follow(c *client.Client) (watched bool) {
	changes, missed := make(chan json.RawMessage, 256), wait.NewBell()
	c.Listen(func(m jsonrpc.Message) {
		switch m.Method {
		case protocol.NotifySessionChanged:
			select {
			case changes <- bytes.Clone(m.Body): // the connection reuses its buffer
			default:
				missed.Ring()
			}
		case protocol.NotifyLagged:
			missed.Ring()
		}
	})
	for missed.Ring(); ; {
		select {
		case <-missed:
			page, err := protocol.Watch.Call(n.ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: recentChats}})
			if err != nil {
				return watched
			}
			watched = true
			for _, chat := range page.Sessions {
				n.look(c, protocol.SessionChanged{SessionID: chat.SessionID, Session: chat})
			}
		case body := <-changes:
			var change protocol.SessionChanged
			if json.Unmarshal(body, &change) == nil {
				n.look(c, change)
			}
		case <-c.Conn().Done():
			return watched
		case <-n.ctx.Done():
			return watched
		}
	}
}

// look goes by the chat's state where it can, and not by the change. So it also finds what
// the link has missed, and a question that the person leaves open when they detach.
func (n *Notifier) look(c *client.Client, change protocol.SessionChanged) {
	chat := change.Session
	if chat.MovedTo != nil || change.Kind == protocol.KindPurged {
		n.forget(change.SessionID)
		return
	}
	alone := chat.Attached == 0
	tell := func(event Event, key, detail string) {
		seen := event == Offer && (!alone || change.RecordKind == protocol.KindTransferredIn)
		n.Tell(Happening{SessionID: chat.SessionID, Chat: chat.Name, Event: event, Key: key, Detail: detail, Seen: seen})
	}

	if turn := chat.LastTurn; chat.Unread && chat.Turn == nil && turn != nil && time.Since(time.UnixMilli(turn.EndedAt)) < keepTime {
		switch {
		case turn.Status == protocol.TurnFailed:
			tell(Failed, turn.TurnID, turn.ErrorText)
		case turn.Status == protocol.TurnCompleted && !chat.HasWork() && chat.LastMessage != nil:
			tell(Done, turn.TurnID, chat.LastMessage.Text)
		}
	}
	if alone && chat.Fault != "" {
		tell(Failed, chat.Fault, chat.Fault)
	}
	if alone && change.RecordKind == protocol.KindQueuePaused {
		if why, stuck := n.whyHeld(c, change); stuck {
			tell(Failed, strconv.FormatInt(change.Seq, 10), why)
		}
	}

	asks := alone && chat.PendingPermissions > 0
	offers := chat.OpenOffers > 0 && (change.RecordKind == "" || change.RecordKind == protocol.KindOffer || change.RecordKind == protocol.KindTransferredIn)
	if !asks && !offers {
		return
	}
	now, _ := c.Chat(n.ctx, chat.SessionID) // if this fails, the chat has gone or is looked at again
	for _, offer := range now.Offers {
		tell(Offer, offer.OfferID, offer.Title)
	}
	for _, asked := range now.Pending {
		event := Permission
		if asked.Elicitation != nil {
			event = Question
		}
		if now.Attached == 0 {
			tell(event, asked.PermissionID, gjson.GetBytes(asked.Request, "toolCall.title").Str)
		}
	}
}

// whyHeld reports whether a queue is held because no turn could start, as when the agent does not. After
// a turn that failed it is held too, and that has a notice of its own.
func (n *Notifier) whyHeld(c *client.Client, change protocol.SessionChanged) (why string, stuck bool) {
	page, _ := protocol.Events.Call(n.ctx, c, protocol.EventsParams{SessionID: change.SessionID, AfterSeq: new(change.Seq - 1), Limit: new(2)})
	if len(page.Events) < 2 || page.Events[1].Kind != protocol.KindNotice {
		return "", false
	}
	return gjson.GetBytes(page.Events[1].Msg, "text").Str, true
}
