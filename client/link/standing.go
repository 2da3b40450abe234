package link

import (
	"context"
	"crypto/ed25519"
	"errors"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Code is a standing code of the account. Nobody keeps its secret.
type Code struct {
	ID     string     `json:"id"`
	Kind   string     `json:"kind"` // "reusable" or "recovery"
	Role   trust.Role `json:"role"` // of what it adds
	MadeBy string     `json:"madeBy"`
	MadeAt int64      `json:"madeAt"`
	// Machines are the members that it added.
	Machines []string `json:"machines"`
}

// InviteStanding makes a code that needs no machine online: a reusable one for
// the role [trust.Cloud], and a recovery code for [trust.Personal].
func (c *Client) InviteStanding(ctx context.Context, role trust.Role) (Invitation, error) {
	return grantMethod.Call(ctx, c.conn, inviteParams{role})
}

// Codes lists the standing codes that still work.
func (c *Client) Codes(ctx context.Context) ([]Code, error) {
	return codesMethod.Call(ctx, c.conn, protocol.Empty{})
}

// Revoke ends a standing code. The machines that it added stay.
func (c *Client) Revoke(ctx context.Context, id string) (Code, error) {
	return revokeMethod.Call(ctx, c.conn, named{id})
}

func (l *Link) grant(ctx context.Context, p inviteParams) (Invitation, error) {
	if _, err := l.account.Get().Personal("invite another"); err != nil {
		return Invitation{}, err
	}
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a, code := l.account.Get(), trust.NewCode()
	code.Account = a.Roster.Account()
	if err := l.changeRoster(ctx, func(r trust.Roster) trust.Entry { return code.Grant(r, p.Role, time.Now()) }); err != nil {
		return Invitation{}, err
	}
	return Invitation{Code: code.Text(), URL: invitedURL(a), Role: p.Role}, nil
}

func describeCode(r trust.Roster, c trust.StandingCode) Code {
	maker, _ := r.Machine(c.Maker)
	code := Code{ID: c.ID, Kind: c.Kind(), Role: c.Role, MadeBy: maker.Name, MadeAt: c.Made * 1000, Machines: []string{}}
	for _, m := range r.AddedBy(c.Key) {
		code.Machines = append(code.Machines, m.Name)
	}
	return code
}

func (l *Link) codes(ctx context.Context, _ protocol.Empty) ([]Code, error) {
	if _, err := l.uplink.Connection(ctx); err != nil { // the roster is current from then on
		return nil, err
	}
	roster, codes := l.account.Get().Roster, []Code{}
	for _, c := range roster.Codes() {
		codes = append(codes, describeCode(roster, c))
	}
	return codes, nil
}

func (l *Link) revoke(ctx context.Context, p named) (Code, error) {
	if _, err := l.uplink.Connection(ctx); err != nil {
		return Code{}, err
	}
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a := l.account.Get()
	if _, err := a.Personal("revoke a code"); err != nil {
		return Code{}, err
	}
	for _, c := range a.Roster.Codes() {
		if c.ID == trust.Spell(p.Name) {
			return describeCode(a.Roster, c), l.changeRoster(ctx, always(trust.Entry{Revoke: c.Key}))
		}
	}
	// What was typed may be a whole code, so it is not repeated.
	return Code{}, notFound("no standing code has that id: see `baton codes`")
}

// enrol joins with a standing code. The code's key fetches the roster and signs this
// machine into it, and the machine's first login brings that to the relay.
func (l *Link) enrol(ctx context.Context, route relayproto.Relay, code trust.Code, own trust.Roster, named bool) (trust.Roster, error) {
	a := l.account.Get()
	if own.Account() != code.Account && len(own.Machines()) > 1 {
		return own, errOtherAccount
	}
	roster, err := l.visit(ctx, route, code.Signer(), code.Account, trust.Roster{})
	if err != nil {
		return roster, err
	}
	standing, err := code.In(roster)
	if _, member := roster.Machine(a.Key); err != nil || member { // the first answer may have been lost
		return roster, err
	}
	self, _ := own.Machine(a.Key)
	if !named && standing.Role == trust.Cloud {
		self.Name = trust.AnyCloud // a container has another host name at each boot, and would replace nothing
	}
	if _, replaces := roster.Named(self.Name); replaces && standing.Role == trust.Cloud {
		l.door.distrustDisk()
	}
	for range 3 {
		if roster, err = code.Enrol(roster, self); err == nil {
			roster, err = l.visit(ctx, route, a.Signing, code.Account, roster)
		}
		if _, member := roster.Machine(a.Key); err != nil || member {
			return roster, err
		}
	}
	return roster, errors.New("the relay did not take this machine into the roster: try again")
}

// visit logs in only to exchange rosters, and returns the one that the relay then has.
func (l *Link) visit(ctx context.Context, route relayproto.Relay, key ed25519.PrivateKey, account trust.Hash, offer trust.Roster) (trust.Roster, error) {
	transport, challenge, err := l.relay(route).Dial(ctx)
	if err != nil {
		return offer, err
	}
	conn := jsonrpc.NewConn(transport, jsonrpc.Options{})
	defer conn.Close()
	login := trust.Sign(key, trust.Login{Account: account, Challenge: challenge, Address: route.URL})
	theirs, err := relayproto.Login.Call(ctx, conn, relayproto.LoginParams{Login: login, Visit: true, Roster: relayproto.Roster{Chain: offer.Chain()}})
	if err != nil || len(theirs.Chain) == 0 {
		return offer, err
	}
	merged, err := offer.Merge(theirs.Chain)
	if errors.Is(err, trust.ErrFork) { // another change came first, and nobody else has seen ours
		return theirs.Chain.Verify()
	}
	return merged, err
}
