package operator

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"baton/client/trust"
	"baton/relay/store"
)

func (s Server) invite(ctx context.Context, request *http.Request) (Invitation, error) {
	label, err := readLabel(request)
	if err != nil {
		return Invitation{}, err
	}
	code, err := s.Store.Codes.New(ctx, label)
	if err == nil {
		s.record(request, "code made", "code", code.ID, "label", label)
	}
	return Invitation{Code: code.Text(), URL: s.URL, ID: code.ID, Label: label}, err
}

func (s Server) listCodes(ctx context.Context, _ *http.Request) ([]Code, error) {
	unused, err := s.Store.Codes.Unused(ctx)
	codes := []Code{}
	for _, c := range unused {
		codes = append(codes, Code(c))
	}
	return codes, err
}

func (s Server) revokeCode(ctx context.Context, request *http.Request) (Code, error) {
	id := strings.ToUpper(named(request))
	if !trust.ValidCodeID(id) {
		return Code{}, mistakef(http.StatusBadRequest, "a code's id is its first five characters: see `baton relay codes`")
	}
	was, err := s.Store.Codes.Revoke(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		err = mistakef(http.StatusNotFound, "no unused code has the id %s: see `baton relay codes`", id)
	case errors.Is(err, store.ErrExists):
		err = mistakef(http.StatusConflict, "the code %s has been used: to close its account, run `baton relay accounts remove %s`",
			id, ShortID(was.Account.String()))
	case err == nil:
		s.record(request, "code revoked", "code", id, "label", was.Label)
	}
	return Code{ID: id, Label: was.Label}, err
}
