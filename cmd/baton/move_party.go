package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// maxParty bounds the moves that run at once, and with them the memory of links and relay.
const maxParty = 32

// A trip is one chat's part in a command that moves several.
type trip struct {
	chat   fleet.Chat
	order  link.OrderParams
	report move.Report
}

// source names the machine that had the chat when it was picked.
func (t *trip) source() string {
	return cmp.Or(protocol.PlaceOf(t.chat.MovedTo).Machine, t.chat.Machine)
}

// ordersFor returns an order like p for each chat, with what the person says that it needs.
func ordersFor(ctx context.Context, v voice, l *link.Client, chats []fleet.Chat, p link.OrderParams) ([]link.OrderParams, error) {
	orders := slices.Repeat([]link.OrderParams{p}, len(chats))
	for i, chat := range chats {
		orders[i].Chat = link.JoinChat(chat.Machine, chat.SessionID)
	}
	return orders, askNeeds(ctx, v, l, orders)
}

// moveAll moves the chats as p says, and sees them through if wait is set. It returns a report
// for each, in their order. A chat that could not be ordered is given back with no move's id.
func (f *follower) moveAll(ctx context.Context, l *link.Client, chats []fleet.Chat, p link.OrderParams, wait bool) ([]move.Report, error) {
	orders, err := ordersFor(ctx, f.voice, l, chats, p)
	if err != nil {
		return nil, err
	}
	f.expect(len(chats))
	trips, bySource := make([]trip, len(chats)), map[string][]*trip{}
	for i, chat := range chats {
		trips[i] = trip{chat: chat, order: orders[i]}
		bySource[trips[i].source()] = append(bySource[trips[i].source()], &trips[i])
	}
	var moving sync.WaitGroup
	for leaving := range maps.Values(bySource) {
		moving.Go(func() {
			for party := range slices.Chunk(leaving, maxParty) {
				for len(party) > 0 {
					f.moveParty(ctx, l, party, wait)
					party = stranded(party)
				}
			}
		})
	}
	moving.Wait()
	reports := make([]move.Report, len(trips))
	for i, t := range trips {
		reports[i] = t.report
	}
	return reports, nil
}

// moveParty moves chats of one machine together, so that each checkout travels once.
func (f *follower) moveParty(ctx context.Context, l *link.Client, trips []*trip, wait bool) {
	party := link.Party{ID: rand.Text()}
	for _, t := range trips {
		if t.chat.Move == nil { // an order only hurries a move that is under way, so nobody should wait for it
			party.Chats = append(party.Chats, t.chat.SessionID)
		}
	}
	var to string // of several cloud machines, the one that the first order has picked
	start := func(t *trip) {
		p := t.order
		p.To, p.Party = cmp.Or(to, p.To), party
		err := ctx.Err()
		if err == nil {
			t.report, err = l.Order(ctx, p)
		}
		if err != nil {
			t.report = t.notOrdered(err)
		}
	}
	picks := strings.EqualFold(trips[0].order.To, trust.AnyCloud)
	if picks {
		start(trips[0])
		if to = trips[0].report.To; trips[0].report.MoveID == "" {
			party.Chats = slices.DeleteFunc(party.Chats, func(id string) bool { return id == trips[0].chat.SessionID })
		}
	}
	var moving sync.WaitGroup
	for i, t := range trips {
		moving.Go(func() {
			if i > 0 || !picks {
				start(t)
			}
			if !wait {
				return
			}
			var err error
			if t.report, err = f.seeThrough(ctx, l, t.report); err != nil {
				t.report.Waiting = cmp.Or(t.report.Waiting, "this machine's link: "+err.Error())
			}
		})
	}
	moving.Wait()
}

func (t *trip) notOrdered(err error) move.Report {
	return move.Report{
		State: move.GivenBack, SessionID: t.chat.SessionID, Name: t.chat.Name, From: t.source(), To: t.order.To,
		StartedAt: time.Now().UnixMilli(), Reason: move.ReasonFailed, Error: explain(err).Error(), LeftBehind: []string{},
	}
}

// stranded returns the chats that stayed only because the one with their checkout did, for a
// cause of its own. If the checkout was the cause, they are given that instead.
func stranded(party []*trip) (again []*trip) {
	for _, t := range party {
		i := slices.IndexFunc(party, func(lead *trip) bool { return lead.report.MoveID == t.report.With })
		if t.report.With == "" || t.report.Reason != move.ReasonWorkspace || i < 0 || party[i].report.State != move.GivenBack {
			continue
		}
		switch lead := party[i].report; lead.Reason {
		case move.ReasonWorkspace, move.ReasonFolder, move.ReasonCancelled:
			t.report.Reason, t.report.Error = lead.Reason, lead.Error
		default:
			again = append(again, t)
		}
	}
	return again
}

// tellAll prints how the moves stand. It returns the error that the exit code needs,
// which says on one line which chats stayed, and why.
func (f *follower) tellAll(reports []move.Report, waited bool) error {
	if err := f.result(reports, func() { f.describeAll(reports, waited) }); err != nil {
		return err
	}
	var fates []string
	names, exit := map[string][]string{}, 0 // the usual code of a failure
	for _, r := range reports {
		fate := "stayed: " + r.Error
		if r.State == move.Moving && waited {
			fate, exit = "may be frozen, waiting for "+cmp.Or(r.Waiting, "the move, which goes on"), exitUndecided
		} else if r.State != move.GivenBack {
			continue
		}
		if names[fate] == nil {
			fates = append(fates, fate)
		}
		names[fate] = append(names[fate], r.Name)
	}
	for i, fate := range fates {
		fates[i] = strings.Join(names[fate], ", ") + " " + terminal.OneLine(fate)
	}
	if len(fates) == 0 {
		return nil
	}
	return withExit(exit, errors.New(strings.Join(fates, "; ")))
}

// describeAll gives each move a line, and then says once what holds for several of them.
func (f *follower) describeAll(reports []move.Report, waited bool) {
	for _, r := range reports {
		switch r.State {
		case move.Landed:
			f.printf("Moved %s to %s, in %s.", r.Name, r.To, r.Cwd)
		case move.Parked:
			f.printf("Parked %s on the relay, for %s.", r.Name, r.To)
		default:
			f.describe(r, waited)
		}
	}
	for _, r := range reports {
		if r.State == move.Landed || r.State == move.Parked {
			f.tellExtras(r)
		}
	}
}
