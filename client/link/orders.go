package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// orderTime is how long an order can start a move. It allows for clocks that disagree.
const orderTime = time.Hour

// order starts a move. Until it is in the journal, a failure changes nothing.
func (l *Link) order(ctx context.Context, p OrderParams) (none move.Report, err error) {
	self, err := l.account.get().personal("order a move")
	if err != nil {
		return none, err
	}
	source, chat, err := l.locate(ctx, self, p.Chat)
	if err != nil {
		return none, err
	}
	// The roster is current once the link is connected.
	if _, err := l.uplink.connection(ctx); err != nil {
		return none, err
	}
	a := l.account.get()
	var target trust.Machine
	if strings.EqualFold(p.To, trust.AnyCloud) {
		target, err = l.pickCloudFor(ctx, a, source, chat.Summary)
	} else {
		target, err = a.machine(p.To)
	}
	if err != nil {
		return none, err
	}
	if target.Key == source.Key {
		return none, fmt.Errorf("%s is on %s already: see `baton machines` for the others", chat.Name, source.Name)
	}
	o, err := l.orderMove(ctx, source, target, terms{
		SessionID: chat.SessionID, Chat: chat.Name, Name: p.Name, Cwd: p.Cwd, Interrupt: p.Interrupt,
		NoWorkspace: p.NoWorkspace, Include: p.Include,
	})
	if err != nil {
		return none, err
	}
	if source.Key == self.Key {
		err = l.push(o, p.Prompt)
	} else {
		err = l.pull(o)
	}
	return l.report(o.Move.ID), err
}

// locate finds the machine that holds a chat, by following it wherever it has moved.
func (l *Link) locate(ctx context.Context, self trust.Machine, key string) (at trust.Machine, chat protocol.Detail, err error) {
	name, key := SplitChat(key)
	for hop := range trust.MaxEntries {
		if at, err = l.account.get().machine(cmp.Or(name, trust.Here)); err != nil {
			return at, chat, err
		}
		if ref := (protocol.SessionRef{SessionID: key}); at.Key == self.Key {
			chat, err = protocol.Info.Call(ctx, l.daemon, ref)
		} else {
			chat, err = callMachine(ctx, l, at, daemonService, protocol.Info, ref)
		}
		// The machine before may be a cloud machine, and must not pick a chat here by its name.
		if err == nil && hop > 0 && chat.SessionID != key {
			err = fmt.Errorf("%s does not have the chat that is said to have moved there: see `baton ls`", at.Name)
		}
		name, key = protocol.PlaceOf(chat.MovedTo).Machine, chat.SessionID
		if err != nil || name == "" {
			return at, chat, err
		}
	}
	return at, chat, fmt.Errorf("each machine says that %s has moved to another: see `baton ls`", chat.Name)
}

// push journals an order for a chat on this machine and hands it to the relay.
// If that fails, the move is withdrawn, and its report says why.
func (l *Link) push(o opened, prompt string) error {
	d := l.departureOf(o.Move.ID)
	if err := d.accept(l.newEntry(o, accepted)); err != nil {
		return err
	}
	// From here on no queued prompt starts, however long the relay takes.
	chat, err := d.Describe(l.ctx)
	if prompt != "" {
		err = errors.Join(err, l.enqueue(o.Terms.SessionID, prompt))
	}
	if err == nil {
		_, err = relayproto.Drive.Call(l.ctx, &l.uplink, relayproto.DriveParams{
			Order: o.Order, Fresh: true, Page: protocol.Page{Data: chat.Data}, Bytes: chat.Bytes,
		})
	}
	if err == nil {
		return nil
	}
	reason := move.ReasonFailed
	if why, refused := errors.AsType[*move.Refusal](err); refused {
		reason = why.Reason
	}
	d.giveBack(reason, err.Error())
	return nil
}

func (l *Link) enqueue(chat, prompt string) error {
	c, err := l.options.Daemon(l.ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Send(l.ctx, chat, prompt)
	return err
}

// pull orders a move from another machine, which decides all the rest.
func (l *Link) pull(o opened) error {
	e := l.newEntry(o, ordered)
	if err := l.journal.put(e); err != nil {
		return err
	}
	// If the call is lost, the order is reported on the next connection.
	_, err := relayproto.Drive.Call(l.ctx, &l.uplink, relayproto.DriveParams{Order: o.Order, Fresh: true})
	if protocol.Code(err) == protocol.CodeRefused {
		e.Report.Reason, e.Report.Error = move.ReasonFailed, err.Error()
		e.Report.End(move.GivenBack, time.Now().UnixMilli())
		l.record(e)
	}
	return nil
}

// order seals and signs the order for a new move.
func (a account) order(source, target trust.Machine, t terms) (opened, error) {
	return a.orderAs(takeUp{uuid.New(), newSecret()}, source, target, t)
}

func (a account) orderAs(up takeUp, source, target trust.Machine, t terms) (o opened, err error) {
	o = opened{
		Secret: up.Secret, Terms: t, Move: trust.Move{Account: a.roster.Account(), ID: up.Move, Source: source.Key, Target: target.Key},
	}
	order := trust.Order{Scope: a.roster.Scope(o.Move), Expires: time.Now().Add(orderTime).Unix(), Terms: o.Secret.seal(forTerms, t)}
	if order.ForSource, err = o.Secret.sealFor(source, o.Move); err != nil {
		return o, err
	}
	if order.ForTarget, err = o.Secret.sealFor(target, o.Move); err != nil {
		return o, err
	}
	o.Order = trust.Sign(a.signing, order)
	return o, nil
}
