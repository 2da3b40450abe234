package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/store"
)

var (
	errNoCode = errors.New("this relay knows no such code: check the code and the URL, or get a new code")
	errUsed   = errors.New("the code has been used: get a new one with `baton relay invite`")
)

// A storeFault is a failure that is not the applicant's fault, nor its business.
type storeFault struct{ error }

// NewCode makes a code that opens one account, within a day.
func (r *Relay) NewCode(ctx context.Context) (trust.Code, error) {
	for {
		code := trust.NewCode()
		if err := r.store.AddCode(ctx, code.ID, store.Code{Secret: code.Secret}); !errors.Is(err, store.ErrExists) {
			return code, err
		}
	}
}

func (r *Relay) join(w http.ResponseWriter, request *http.Request) {
	if relayproto.CheckVersion(w, request) != nil {
		return
	}
	client := r.gate.client(request)
	if over := r.gate.mayJoin(client); over != nil {
		r.turnAway(w, over)
		return
	}
	release, over := r.gate.handshake(client)
	if over != nil {
		r.turnAway(w, over)
		return
	}
	defer release()
	ctx, cancel := context.WithTimeout(request.Context(), handshakeTime)
	defer cancel()

	var application trust.Application
	var welcome trust.Welcome
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, relayproto.MaxFrame)).Decode(&application)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		err = fmt.Errorf("the application has %d bytes, and the limit is %d",
			max(request.ContentLength, relayproto.MaxFrame+1), relayproto.MaxFrame)
	} else if err == nil {
		welcome, err = r.admit(ctx, application)
	}
	switch _, ours := errors.AsType[storeFault](err); {
	case err == nil:
		writeJSON(w, welcome)
	case ours:
		r.log.Warn("cannot answer a join", "error", err)
		http.Error(w, "the relay cannot use its store just now: try the same code again, or tell its operator",
			http.StatusServiceUnavailable)
	default:
		r.gate.joinFailed(client)
		r.metrics.refused(refusedJoin)
		r.log.Info("join refused", "client", client.Addr().String())
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// admit answers an application itself if the code is the relay's, and otherwise
// passes it to the inviting machine, which alone knows the secret.
func (r *Relay) admit(ctx context.Context, a trust.Application) (none trust.Welcome, err error) {
	if !trust.ValidCodeID(a.CodeID) {
		return none, errNoCode
	}
	code, err := r.store.Code(ctx, a.CodeID)
	if err == nil && code.Secret != "" {
		return r.openAccount(ctx, trust.Code{ID: a.CodeID, Secret: code.Secret}, a)
	}
	var roster trust.Roster
	if err == nil {
		roster, err = r.store.Roster(ctx, code.Account)
	}
	if errors.Is(err, store.ErrNotFound) {
		return none, errNoCode
	} else if err != nil {
		return none, storeFault{err}
	}
	if _, member := roster.Machine(a.Machine); !member {
		if err := r.checkMachines(len(roster.Machines()) + 1); err != nil {
			return none, err
		}
	}
	welcome, err := relayproto.Admit.Call(ctx, r.store.Machine(store.Address{Account: code.Account, Machine: code.Inviter}), a)
	if err != nil && protocol.Code(err) == 0 {
		err = errors.New("the machine that made the code is offline: wake it, check `baton status` there, and try again")
	}
	return welcome, err
}

func (r *Relay) checkMachines(count int) error {
	if limit := r.options.Limits.Machines; count > limit {
		return r.refuse(refusedMachines,
			"the account would have %d machines, and the relay's limit is %d: remove one with `baton machines remove`", count, limit)
	}
	return nil
}

func (r *Relay) openAccount(ctx context.Context, code trust.Code, a trust.Application) (none trust.Welcome, err error) {
	roster, err := code.Applicant(a)
	if err == nil {
		err = r.checkMachines(len(roster.Machines()))
	}
	if err != nil {
		return none, err
	}
	if err := r.store.Redeem(ctx, code.ID, roster); errors.Is(err, store.ErrExists) {
		return none, errUsed
	} else if err != nil {
		return none, storeFault{err}
	}
	r.log.Info("account opened", "account", roster.Account())
	return code.Welcome(a.Machine, roster), nil
}

func (s *session) invite(ctx context.Context, p relayproto.InviteParams) (none protocol.Empty, err error) {
	r := s.relay
	if s.machine.Role != trust.Personal || !trust.ValidCodeID(p.CodeID) {
		return none, protocol.Errorf(protocol.CodeRefused, "only a personal machine can invite another")
	}
	limit := r.options.Limits.Codes
	if allowed, err := r.store.CountInvite(ctx, s.Account, p.CodeID, limit); err != nil {
		return none, err
	} else if !allowed {
		return none, r.refuse(refusedCodes,
			"the account has made %d codes in the last day, and the relay's limit is %[1]d: try again later", limit)
	}
	err = r.store.AddCode(ctx, p.CodeID, store.Code{Account: s.Account, Inviter: s.Machine})
	if errors.Is(err, store.ErrExists) {
		err = protocol.Errorf(protocol.CodeRefused, "by chance another code starts the same way: run the command again")
	}
	return none, err
}
