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
	"baton/relay/cluster"
	"baton/relay/store"
)

var (
	errNoCode = errors.New("this relay knows no such code: check the code and the URL, or get a new code")
	errUsed   = errors.New("the code has been used: get a new one with `baton relay invite`")
)

// A storeFault is the relay's own failure. The applicant is neither told its cause nor charged a failed join.
type storeFault struct{ error }

func (p publicAPI) join(w http.ResponseWriter, request *http.Request) {
	if !p.canServe(w, request) {
		return
	}
	client := p.gate.client(request)
	handshake, over := p.gate.join(request.Context(), client)
	if over != nil {
		p.turnAway(w, over)
		return
	}
	defer handshake.end()

	var application trust.Application
	var welcome trust.Welcome
	err := json.NewDecoder(handshake.meter(http.MaxBytesReader(w, request.Body, relayproto.MaxFrame))).Decode(&application)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		err = fmt.Errorf("the application has %d bytes, and the limit is %d",
			max(request.ContentLength, relayproto.MaxFrame+1), relayproto.MaxFrame)
	} else if err == nil {
		welcome, err = p.admit(handshake.ctx, application)
	}
	switch _, ours := errors.AsType[storeFault](err); {
	case err == nil:
		writeJSON(w, welcome)
	case ours:
		p.node.log.Warn("cannot answer a join", "error", err)
		http.Error(w, "the relay cannot use its store just now: try the same code again, or tell its operator",
			http.StatusServiceUnavailable)
	default:
		p.gate.joinFailed(client)
		p.node.metrics.refused(refusedJoin)
		p.node.log.Info("join refused", "client", client.Addr().String())
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// admit answers an application itself if the code is the relay's, and otherwise
// passes it to the inviting machine, which alone knows the secret.
func (p publicAPI) admit(ctx context.Context, a trust.Application) (none trust.Welcome, err error) {
	if !trust.ValidCodeID(a.CodeID) {
		return none, errNoCode
	}
	code, err := p.node.store.Codes.Get(ctx, a.CodeID)
	if err == nil && code.Secret != "" {
		return p.openAccount(ctx, trust.Code{ID: a.CodeID, Secret: code.Secret}, code.Label, a)
	}
	var roster trust.Roster
	if err == nil {
		roster, err = p.node.store.Accounts.RosterFor(ctx, code.Account, a.Machine)
	}
	if errors.Is(err, store.ErrNotFound) {
		return none, errNoCode
	} else if shut := shutOut(err); shut != nil {
		return none, shut
	} else if err != nil {
		return none, storeFault{err}
	}
	if _, isMember := roster.Machine(a.Machine); !isMember {
		if err := p.node.checkMachines(len(roster.Machines()) + 1); err != nil {
			return none, err
		}
	}
	welcome, err := relayproto.Admit.Call(ctx, p.node.router.Machine(cluster.Address{Account: code.Account, Machine: code.Inviter}), a)
	if err != nil && protocol.Code(err) == 0 {
		err = errors.New("the machine that made the code is offline: wake it, check `baton status` there, and try again")
	}
	return welcome, err
}

func (p publicAPI) openAccount(ctx context.Context, code trust.Code, label string, a trust.Application) (none trust.Welcome, err error) {
	roster, err := code.Applicant(a)
	if err == nil {
		err = p.node.checkMachines(len(roster.Machines()))
	}
	if err != nil {
		return none, err
	}
	switch err := p.node.store.Codes.Redeem(ctx, code.ID, a.Machine, roster); {
	case errors.Is(err, store.ErrExists):
		return none, errUsed
	case shutOut(err) != nil:
		return none, shutOut(err)
	case errors.Is(err, store.ErrNotFound):
		return none, errNoCode
	case err != nil:
		return none, storeFault{err}
	}
	p.node.log.Info("account opened", store.Account{ID: roster.Account(), Label: label}.Attr(), "code", code.ID)
	return code.Welcome(a.Machine, roster), nil
}
