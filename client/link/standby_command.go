package link

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"baton/client/trust"
	"baton/daemon/protocol"
)

// StandbyState says how a standby's copy stands.
type StandbyState string

// The states of a standby.
const (
	StandbyChecking StandbyState = "checking"
	StandbyCopying  StandbyState = "copying"
	StandbyWarm     StandbyState = "warm"
	StandbyWaiting  StandbyState = "waiting" // for the target or the relay
	StandbyRefused  StandbyState = "refused" // until the next turn has ended
	StandbyOff      StandbyState = "off"
)

// A Standby is a copy of a chat that another machine keeps ready.
type Standby struct {
	SessionID string       `json:"sessionId"`
	Name      string       `json:"name"`
	On        string       `json:"on"`
	State     StandbyState `json:"state"`
	Problem   string       `json:"problem,omitempty"`
}

// StandbyParams say which chat to keep ready, and where.
type StandbyParams struct {
	Chat string `json:"chat"`
	On   string `json:"on"`
	Cwd  string `json:"cwd,omitempty"` // on that machine
	Off  bool   `json:"off,omitempty"`
	// Wait answers when the copy has ended, and not once the target has agreed to it.
	Wait bool `json:"wait,omitempty"`
}

const (
	standbyMethod  protocol.Method[StandbyParams, Standby]    = "standby"
	standbysMethod protocol.Method[protocol.Empty, []Standby] = "standbys"
)

// Standby starts, refreshes or ends a standby. A new one that is refused is not kept.
func (c *Client) Standby(ctx context.Context, p StandbyParams) (Standby, error) {
	return standbyMethod.Call(ctx, c.conn, p)
}

// Standbys lists the standbys of this machine's chats.
func (c *Client) Standbys(ctx context.Context) ([]Standby, error) {
	return standbysMethod.Call(ctx, c.conn, protocol.Empty{})
}

func (l *Link) listStandbys(context.Context, protocol.Empty) ([]Standby, error) {
	list := []Standby{}
	for _, e := range l.journal.standbys() {
		if e.Stage == standing {
			s, _ := l.standbys.look(e)
			list = append(list, s)
		}
	}
	return list, nil
}

func (l *Link) standBy(ctx context.Context, p StandbyParams) (none Standby, err error) {
	a := l.account.get()
	self, err := a.personal("keep a chat on standby")
	if err != nil {
		return none, err
	}
	at, chat, err := l.locate(ctx, self, p.Chat)
	if err != nil {
		return none, err
	} else if at.Key != self.Key {
		return none, fmt.Errorf("%s is on %s, and only the machine that has a chat can keep it on standby", chat.Name, at.Name)
	}
	target, err := l.standbyTarget(ctx, chat.Summary, p.On)
	if err != nil {
		return none, err
	} else if target.Key == self.Key {
		return none, fmt.Errorf("%s is on %s already: see `baton machines` for the others", chat.Name, self.Name)
	}

	if p.Off {
		e, ok := l.standbyOf(chat.SessionID, target.Key)
		if !ok {
			return none, notFound("%s has no standby on %s: see `baton standby`", chat.Name, target.Name)
		} else if err := l.departureOf(e.Move.ID).drop(); err != nil {
			return none, err
		}
		s, err := l.standbys.await(ctx, e, true)
		s.State = StandbyOff
		return s, err
	}
	e, isNew, err := l.arm(terms{SessionID: chat.SessionID, Chat: chat.Name, Cwd: p.Cwd}, target.Key)
	if err != nil {
		return none, err
	} else if !isNew {
		l.standbys.wake(e.Move.ID)
	}
	s, err := l.standbys.await(ctx, e, p.Wait)
	if isNew && s.State == StandbyRefused {
		return none, errors.Join(fmt.Errorf("%s cannot stand by on %s: %s", s.Name, s.On, s.Problem), l.departureOf(e.Move.ID).drop())
	}
	return s, err
}

// standbyTarget takes "cloud" for the cloud machine that has the chat's standby, if one has.
func (l *Link) standbyTarget(ctx context.Context, chat protocol.Summary, name string) (trust.Machine, error) {
	a := l.account.get()
	if !strings.EqualFold(name, trust.AnyCloud) {
		return a.machine(name)
	}
	self, _ := a.self()
	return l.pickCloudFor(ctx, a, self, chat)
}
