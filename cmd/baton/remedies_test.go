package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/relay/dashboard"
	"baton/relay/store"
)

// A relayOfOneMove has one move in its history, and nothing else.
type relayOfOneMove struct {
	dashboard.Relay
	ended store.Ended
}

func (relayOfOneMove) Storage() dashboard.Storage                        { return dashboard.Storage{AccountBytes: 1} }
func (relayOfOneMove) Accounts(context.Context) ([]store.Account, error) { return nil, nil }
func (relayOfOneMove) Unsettled(context.Context) []store.Move            { return nil }
func (r relayOfOneMove) Search(context.Context, func(store.Brief) bool, store.Place, int) ([]store.Ended, int, error) {
	return []store.Ended{r.ended}, 1, nil
}

func TestTheDashboardOffersCommandsThatExist(t *testing.T) {
	t.Parallel()
	ends := []store.Ended{
		{State: store.Abandoned},
		{State: move.GivenBack, Reason: move.ReasonSpace, Trace: store.Trace{Full: store.AccountRoom}},
		{State: move.GivenBack, Reason: move.ReasonSpace, Trace: store.Trace{Full: store.StoreRoom, Bytes: 1}},
	}
	for _, reason := range move.Reasons {
		ends = append(ends, store.Ended{State: move.GivenBack, Reason: reason})
	}
	for _, e := range ends {
		e.ID, e.From, e.To = uuid.New(), "laptop", "desktop"
		w := httptest.NewRecorder()
		dashboard.New(relayOfOneMove{ended: e}).Routes()[dashboard.MovePath](w, httptest.NewRequest(http.MethodGet, "/", nil))
		var detail dashboard.MoveDetail
		if err := json.Unmarshal(w.Body.Bytes(), &detail); err != nil || detail.Why == "" ||
			len(detail.Remedies) == 0 && e.Reason != move.ReasonCancelled {
			t.Errorf("%s %s has no words or no remedy (%v): %s", e.State, e.Reason, err, w.Body)
		}
		for _, remedy := range detail.Remedies {
			line, isOurs := strings.CutPrefix(remedy.Command, "baton ")
			if !isOurs {
				continue
			}
			cmd, args, err := newRootCommand(new(app)).Find(strings.Fields(line))
			if err == nil {
				err = cmd.ParseFlags(args)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil || !cmd.HasParent() {
				t.Errorf("`%s` is no command: %v", remedy.Command, err)
			}
		}
	}
}
