package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/link"
	"baton/client/move"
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
	var moving sync.WaitGroup
	var to string // of several cloud machines, the one that the first order has picked
	for _, t := range trips {
		p, ordered := t.order, make(chan struct{})
		p.To, p.Party = cmp.Or(to, p.To), party
		var picked string
		moving.Go(func() {
			r, err := l.Order(ctx, p)
			picked = r.To
			close(ordered)
			if err != nil {
				r = notOrdered(t.chat, p.To, err)
			} else if wait {
				if r, err = f.seeThrough(ctx, l, r); err != nil {
					r.Waiting = cmp.Or(r.Waiting, "this machine's link: "+err.Error())
				}
			}
			t.report = r
		})
		if to == "" {
			<-ordered
			to = picked
		}
	}
	moving.Wait()
}

func notOrdered(chat fleet.Chat, to string, err error) move.Report {
	return move.Report{
		State: move.GivenBack, SessionID: chat.SessionID, Name: chat.Name, To: to, StartedAt: time.Now().UnixMilli(),
		From:   cmp.Or(protocol.PlaceOf(chat.MovedTo).Machine, chat.Machine),
		Reason: move.ReasonFailed, Error: explain(err).Error(), LeftBehind: []string{},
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
	if err := f.result(reports, func() {
		for _, r := range reports {
			f.describeAmongOthers(r, waited)
		}
	}); err != nil {
		return err
	}
	var fates []string
	names, exit := map[string][]string{}, exitFailed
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

// describeAmongOthers says once what holds for several of the moves.
func (f *follower) describeAmongOthers(r move.Report, waited bool) {
	switch r.State {
	case move.Landed:
		f.printf("Moved %s to %s, in %s.", r.Name, r.To, r.Cwd)
	case move.Parked:
		f.printf("Parked %s on the relay, for %s.", r.Name, r.To)
		f.sayOnce(parkedNote(r))
	default:
		f.describe(r, waited)
		return
	}
	for _, note := range r.Notes {
		f.sayOnce(fmt.Sprint("Note: ", note))
	}
	f.tellExtras(r)
}
