package relay

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/protocol"
	"baton/relay/store"
)

var (
	errNoCode = errors.New("this relay knows no such code: check the code and the URL, or get a new code")
	errUsed   = errors.New("the code has been used: get a new one with `baton relay invite`")
)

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
	if wire.CheckVersion(w, request) != nil {
		return
	}
	if limit := r.options.Limits.JoinFailures; r.gate.joinFailures(request, 0) >= limit {
		r.turnAway(w, refusedJoinRate, 60, "%d attempts to join from this address have failed, which is the limit for one minute", limit)
		return
	}
	release := r.gate.handshakes.take()
	if release == nil {
		r.turnAwayHandshake(w)
		return
	}
	defer release()
	ctx, cancel := context.WithTimeout(request.Context(), handshakeTime)
	defer cancel()
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(handshakeTime)) // net/http's own writer supports it

	var application trust.Application
	var welcome trust.Welcome
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, wire.MaxFrame)).Decode(&application)
	if err == nil {
		welcome, err = r.admit(ctx, application)
	}
	if err != nil {
		r.gate.joinFailures(request, 1)
		r.metrics.refused(refusedJoin)
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	writeJSON(w, welcome)
}

// admit answers an application itself if the code is the relay's, and otherwise
// passes it to the inviting machine, which alone knows the secret.
func (r *Relay) admit(ctx context.Context, a trust.Application) (trust.Welcome, error) {
	if !trust.ValidCodeID(a.CodeID) {
		return trust.Welcome{}, errNoCode
	}
	code, err := r.store.Code(ctx, a.CodeID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return trust.Welcome{}, errNoCode
	case err != nil:
		return trust.Welcome{}, err
	case code.Secret != "":
		return r.openAccount(ctx, trust.Code{ID: a.CodeID, Secret: code.Secret}, a)
	}
	welcome, err := wire.Admit.Call(ctx, r.store.Machine(store.Address{Account: code.Account, Machine: code.Inviter}), a)
	if err != nil && protocol.Code(err) == 0 {
		err = errors.New("the machine that made the code is offline: wake it, check `baton status` there, and try again")
	}
	return welcome, err
}

func (r *Relay) openAccount(ctx context.Context, code trust.Code, a trust.Application) (trust.Welcome, error) {
	roster, err := code.Applicant(a)
	if err != nil {
		return trust.Welcome{}, err
	}
	if err := r.store.UseCode(ctx, code.ID, roster.Account()); errors.Is(err, store.ErrExists) {
		return trust.Welcome{}, errUsed
	} else if err != nil {
		return trust.Welcome{}, err
	}
	// The account exists if this is a repeat, whose first answer was lost.
	if err := r.store.OpenAccount(ctx, roster); err != nil && !errors.Is(err, store.ErrExists) {
		return trust.Welcome{}, err
	}
	r.log.Info("account opened", "account", roster.Account())
	return code.Welcome(a.Machine, roster), nil
}

func (s *session) invite(ctx context.Context, p wire.InviteParams) (protocol.Empty, error) {
	if s.machine.Role != trust.Personal || !trust.ValidCodeID(p.CodeID) {
		return protocol.Empty{}, protocol.Errorf(protocol.CodeRefused, "only a personal machine can invite another")
	}
	err := s.relay.store.AddCode(ctx, p.CodeID, store.Code{Account: s.Account, Inviter: s.Machine})
	if errors.Is(err, store.ErrExists) {
		err = protocol.Errorf(protocol.CodeRefused, "by chance another code starts the same way: run the command again")
	}
	return protocol.Empty{}, err
}
