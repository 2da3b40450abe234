package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"baton/client/link/internal/account"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// InviteTime is how long a machine's code can be used.
const InviteTime = 10 * time.Minute

func (l *Link) invite(ctx context.Context, p inviteParams) (Invitation, error) {
	a := l.account.Get()
	if _, err := a.Personal("invite another"); err != nil {
		return Invitation{}, err
	}
	invite := account.Invite{Code: trust.NewCode(), Role: p.Role, Expires: time.Now().Add(InviteTime).Round(0)}
	if _, err := relayproto.Invite.Call(ctx, &l.uplink, relayproto.InviteParams{CodeID: invite.Code.ID}); err != nil {
		return Invitation{}, err
	}
	return Invitation{Code: invite.Code.Text(), URL: a.Relay, Role: p.Role, ExpiresAt: invite.Expires.UnixMilli()}, l.keep(invite)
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
		return trust.Welcome{}, errors.New("this machine is in another account: remove it there first, with `baton machines remove`")
	}
	// A name that is taken does not spend the code.
	if _, err := a.Roster.Append(trust.Sign(a.Signing, trust.Entry{Previous: a.Roster.Head(), Add: &machine})); err != nil && !member {
		return trust.Welcome{}, err
	}
	invite.UsedBy = machine.Key
	err = l.keep(invite)
	if err == nil && !member {
		err = l.changeRoster(ctx, trust.Entry{Add: &machine})
	}
	if err != nil {
		l.log.Warn("cannot admit a machine", "error", err)
		return trust.Welcome{}, errors.New("the inviting machine could not add this one: see `baton status` there, and try the code again")
	}
	return invite.Code.Welcome(machine.Key, l.account.Get().Roster), nil
}

func (l *Link) join(ctx context.Context, p JoinParams) (Status, error) {
	url, err := relayproto.ParseURL(p.URL)
	if err != nil {
		return Status{}, err
	}
	code, err := trust.ParseCode(p.Code)
	if err != nil {
		return Status{}, err
	}
	if _, own := l.account.Get().Invite(code.ID); own {
		return Status{}, errors.New("this machine made that code: run `baton join` on the other one")
	}
	if err := l.pair(ctx, url, code, p); err != nil {
		return Status{}, err
	}
	l.uplink.reconnect()
	if _, err := l.uplink.Connection(ctx); err != nil {
		return Status{}, fmt.Errorf("joined, but not connected: %w", err)
	}
	return l.status(ctx, protocol.Empty{})
}

func (l *Link) pair(ctx context.Context, url string, code trust.Code, p JoinParams) error {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	own, err := l.ownRoster(p)
	if err != nil {
		return err
	}
	key := l.account.Get().Key
	ctx, cancel := context.WithTimeout(ctx, 2*callTime)
	defer cancel()
	if before := l.account.Get(); p.CA == "" && before.Relay == url {
		p.CA = before.CA
	}
	welcome, err := l.relay(url, p.CA).Join(ctx, code.Apply(key, own))
	if err != nil {
		return err
	}
	roster, err := code.Welcomed(key, welcome)
	if err != nil {
		return fmt.Errorf("the answer does not match the code, so somebody between the machines changed it, and nothing was joined: %w", err)
	}
	return l.account.Update(func(a *account.Account) bool {
		if roster.Account() == a.Roster.Account() && roster.Len() < a.Roster.Len() {
			roster = a.Roster
		}
		a.File, a.Roster = account.File{Relay: url, CA: p.CA, Announced: roster.Len()}, roster
		return true
	})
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
		return a.Roster, fmt.Errorf("this machine has joined already, as %s: to change its name, run `baton machines remove %[1]s` first", self.Name)
	case err != nil && !errors.Is(err, account.ErrNotJoined):
		// The account will never take these keys again.
		if err := l.account.Reset(); err != nil {
			return a.Roster, err
		}
		a = l.account.Get()
	}
	self = trust.Machine{Name: cmp.Or(p.Name, p.DefaultName), Role: trust.Personal, Key: a.Key, SealKey: a.Sealing.PublicKey().Bytes()}
	return trust.Roster{}.Append(trust.Sign(a.Signing, trust.Entry{Add: &self}))
}
