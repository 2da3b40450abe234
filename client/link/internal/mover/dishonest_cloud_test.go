package mover_test

import (
	"context"
	"testing"
	"time"

	"baton/client/link/internal/mover"
	"baton/client/move"
)

// A cloud machine holds a personal machine's order for its standby, and may have the relay's help.
func TestTheOrderOfAStandbyAtHomeLandsNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		cloud := p.AddCloud("vm")
		report, _ := p.order(p.A, cloud)
		p.expectEnd(p.A, report, cloud, "")
		history := p.Relay.History()
		standby := history[len(history)-1]
		if from, to := p.Relay.Ends(standby); from != cloud || to != p.A {
			p.Fatal("the cloud machine keeps no standby at home")
		}
		if _, err := standby.Run(p.ctx); err == nil {
			p.Error("the relay drove a standby to its end")
		}

		source, err := p.forger(cloud).Source(p.ctx, standby.Order, neverFrozen{standby.Source}, func(*mover.Forgery) {})
		p.must(err)
		_, _ = move.Run(p.ctx, source, standby.Target, unobserved) // the machines tell what came of it
		time.Sleep(time.Minute)
		p.expectOwners(cloud)
	})
}

// neverFrozen gives a live pass where a final one is asked for.
type neverFrozen struct{ move.Source }

func (s neverFrozen) Open(ctx context.Context, r move.Request) (move.Page, error) {
	r.Final = false
	return s.Source.Open(ctx, r)
}
