package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"baton/client/link/internal/account"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// InviteTime is how long a machine's code can be used.
const InviteTime = 10 * time.Minute

var errOtherAccount = errors.New("this machine is in another account: run `baton leave` here first, which keeps its chats")

func (l *Link) invite(ctx context.Context, p inviteParams) (Invitation, error) {
	a := l.account.Get()
	if _, err := a.Personal("invite another"); err != nil {
		return Invitation{}, err
	}
	invite := account.Invite{Code: trust.NewCode(), Role: p.Role, Expires: time.Now().Add(InviteTime).Round(0)}
	if _, err := relayproto.Invite.Call(ctx, &l.uplink, relayproto.InviteParams{CodeID: invite.Code.ID}); err != nil {
		return Invitation{}, err
	}
	return Invitation{Code: invite.Code.Text(), URL: invitedURL(a), Role: p.Role, ExpiresAt: invite.Expires.UnixMilli()}, l.keep(invite)
}

// invitedURL is what another machine joins: the relay's URL, with the user if it asks for one.
func invitedURL(a account.Account) string {
	if a.User == "" {
		return a.Relay
	}
	return strings.Replace(a.Relay, "://", "://"+url.User(a.User).String()+"@", 1)
}

// keep stores an invitation. Old ones are kept for a day, to tell "expired" from "wrong".
func (l *Link) keep(invite account.Invite) error {
	return l.account.Update(func(a *account.Account) bool {
		a.Invites = append(slices.DeleteFunc(slices.Clone(a.Invites), func(i account.Invite) bool {
			return i.Code == invite.Code || time.Since(i.Expires) > 24*time.Hour
		}), invite)
		return true
	})
}

// admit answers a machine that uses one of our codes. Its errors go to the
// applicant through the relay, so they say nothing about this machine.
func (l *Link) admit(ctx context.Context, application trust.Application) (trust.Welcome, error) {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a := l.account.Get()
	invite, ok := a.Invite(application.CodeID)
	if !ok {
		return trust.Welcome{}, trust.ErrWrongCode
	}
	theirs, err := invite.Code.Applicant(application)
	if err != nil {
		return trust.Welcome{}, err
	}
	machine, _ := theirs.Machine(application.Machine)
	machine.Role = invite.Role
	_, member := a.Roster.Machine(machine.Key)
	switch {
	case invite.UsedBy == machine.Key && member: // the first answer was lost
		return invite.Code.Welcome(machine.Key, a.Roster), nil
	case invite.UsedBy != trust.Key{} && invite.UsedBy != machine.Key:
		return trust.Welcome{}, errors.New("the code has been used: get a new one with `baton invite`")
	case time.Now().After(invite.Expires):
		return trust.Welcome{}, fmt.Errorf("the code has expired, since it lasts %.0f minutes: get a new one with `baton invite`",
			InviteTime.Minutes())
	case !member && len(theirs.Machines()) > 1:
		return trust.Welcome{}, errOtherAccount
	}
	// A name that is taken does not spend the code.
	if _, err := a.Roster.Change(a.Signing, trust.Entry{Add: &machine}); err != nil && !member {
		return trust.Welcome{}, err
	}
	invite.UsedBy = machine.Key
	err = l.keep(invite)
	if err == nil && !member {
		err = l.changeRoster(ctx, always(trust.Entry{Add: &machine}))
	}
	if err != nil {
		l.log.Warn("cannot admit a machine", "error", err)
		return trust.Welcome{}, errors.New("the inviting machine could not add this one: see `baton status` there, and try the code again")
	}
	return invite.Code.Welcome(machine.Key, l.account.Get().Roster), nil
}

func (l *Link) join(ctx context.Context, p JoinParams) (Status, error) {
	address, err := relayproto.ParseURL(p.URL)
	if err != nil {
		return Status{}, err
	}
	route := relayproto.Relay{URL: address, CA: p.CA, User: p.User, Password: p.Password, Proxy: p.Proxy}
	if before := l.account.Get(); before.Relay == address {
		route.CA = cmp.Or(route.CA, before.CA)
		if route.User == "" {
			route.User, route.Password = before.User, before.Password
		}
	}
	code, err := trust.ParseCode(p.Code)
	if err != nil {
		return Status{}, err
	}
	if _, own := l.account.Get().Invite(code.ID); own {
		return Status{}, errors.New("this machine made that code: run `baton join` on the other one")
	}
	if err := l.pair(ctx, route, code, p); err != nil {
		return Status{}, err
	}
	l.uplink.reconnect()
	if _, err := l.uplink.Connection(ctx); err != nil {
		return Status{}, fmt.Errorf("joined, but not connected: %w", err)
	}
	return l.status(ctx, protocol.Empty{})
}

func (l *Link) pair(ctx context.Context, route relayproto.Relay, code trust.Code, p JoinParams) error {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	own, err := l.ownRoster(p)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTime)
	defer cancel()
	var roster trust.Roster
	if code.Standing() {
		roster, err = l.enrol(ctx, route, code, own, p.Name != "")
	} else {
		roster, err = l.apply(ctx, route, code, own)
	}
	if err != nil {
		return err
	}
	return l.account.Update(func(a *account.Account) bool {
		mark := roster.Mark()
		if merged, err := a.Roster.Merge(roster.Chain()); err == nil && a.Roster.Len() > 0 {
			roster, mark = merged, a.Mark // it was a member already
		}
		a.File = account.File{Relay: route.URL, CA: route.CA, User: route.User, Password: route.Password, Mark: mark}
		a.Roster, a.Proxy = roster, route.Proxy
		return true
	})
}

// apply joins with a code whose maker answers.
func (l *Link) apply(ctx context.Context, route relayproto.Relay, code trust.Code, own trust.Roster) (trust.Roster, error) {
	a := l.account.Get()
	// The code is not spent on a relay that this machine could not then log in to.
	if _, err := l.visit(ctx, route, a.Signing, trust.Hash{}, trust.Roster{}); err != nil {
		return trust.Roster{}, err
	}
	welcome, err := l.relay(route).Join(ctx, code.Apply(a.Key, own))
	if err != nil {
		return trust.Roster{}, err
	}
	roster, err := code.Welcomed(a.Key, welcome)
	if err != nil {
		err = fmt.Errorf("the answer does not match the code, so somebody between the machines changed it, and nothing was joined: %w", err)
	}
	return roster, err
}

// ownRoster is the roster to apply with. A member brings its account along, so
// that a relay's code moves the account to that relay.
func (l *Link) ownRoster(p JoinParams) (trust.Roster, error) {
	a := l.account.Get()
	self, err := a.Active()
	switch {
	case err == nil && (p.Name == "" || p.Name == self.Name):
		return a.Roster, nil
	case err == nil && len(a.Roster.Machines()) > 1:
		return a.Roster, fmt.Errorf("this machine has joined already, as %s: change its name with `baton machines rename %[1]s NAME`, or run `baton leave` first", self.Name)
	case err != nil && !errors.Is(err, account.ErrNotJoined):
		// The account will never take these keys again.
		if err := l.account.Reset(); err != nil {
			return a.Roster, err
		}
		a = l.account.Get()
	}
	self = trust.Machine{Name: cmp.Or(p.Name, p.DefaultName), Role: trust.Personal, Key: a.Key, SealKey: a.Sealing.PublicKey().Bytes()}
	return trust.Roster{}.Change(a.Signing, trust.Entry{Add: &self})
}
