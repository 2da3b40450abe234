package mover

// Chats that are ordered together are a party. Of those that share a checkout, the first to be
// described is the lead, and its move carries the checkout. The others are riders, and carry no files:
//
//	source  the lead gathers its riders; all freeze; it captures and releases; they release
//	target  the lead lands; they land beside it
//
// So the one capture has the work of them all. Each move still has its own release and
// receipt. A rider is refused if its lead is, and one that comes too late is a lead itself.

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/daemon/protocol"
)

// A Party is the chats that the person sends from one machine in one command.
type Party struct {
	ID    string   `json:"id"`
	Chats []string `json:"chats"` // their ids
}

// A ride says which move carries a chat's checkout.
type ride struct {
	Lead      uuid.UUID `json:"lead"`
	Subfolder string    `json:"subfolder,omitempty"` // if the two chats' folders differ
}

// gatherTime is how long after its own order a lead waits for the rest of the party's.
const gatherTime = 15 * time.Second

// A seat is a source's place in its party. A restart forgets it, and the final pass fills it in again.
type seat struct {
	gathered atomic.Bool // a lead takes no more riders
	still    atomic.Bool // a rider's chat is frozen
}

func (m *Mover) partyOf(e Entry) []Entry {
	return m.journal.list(func(other Entry) bool { return other.Leaving && other.Terms.Party.ID == e.Terms.Party.ID })
}

// findRide returns a move that will carry the files of e's folder, or nil. The caller holds partyMu.
func (m *Mover) findRide(e Entry) *ride {
	for _, lead := range m.partyOf(e) {
		open := lead.Step == accepted && lead.Ride == nil && !m.sourceOf(lead.Move.ID).seat.gathered.Load()
		alike := lead.Move.Target == e.Move.Target && lead.Terms.Cwd == e.Terms.Cwd &&
			slices.Equal(lead.Terms.Include, e.Terms.Include) && !e.Terms.NoWorkspace
		if !open || !alike || lead.Move.ID == e.Move.ID {
			continue
		}
		if subfolder, ok := lead.Workspace.Covers(lead.Folder, e.Folder); ok {
			return &ride{lead.Move.ID, subfolder}
		}
	}
	return nil
}

// leadOf returns the move that e rides with. For any other e it is zero.
func (m *Mover) leadOf(e Entry) (lead Entry) {
	if e.Ride != nil {
		lead, _ = m.journal.get(e.Ride.Lead)
	}
	return lead
}

// checkLead refuses a rider whose checkout will not arrive.
func (m *Mover) checkLead(e Entry) error {
	if lead := m.leadOf(e); lead.withdrawn() || lead.Report.State == move.GivenBack {
		return move.ReasonWorkspace.Refuse("its checkout was to travel with %s, which did not move", lead.Terms.Chat)
	}
	return nil
}

// freezeInParty is [source.freeze]. A lead returns once its riders are frozen too,
// and a rider once its lead is released.
func (s *source) freezeInParty(ctx context.Context, e Entry) (manifest protocol.Manifest, err error) {
	m := s.mover
	switch {
	case e.Step != accepted || e.Terms.Party.ID == "":
		return s.freeze(ctx, e)
	case e.Ride != nil:
		left := func() bool { return m.leadOf(e).Step == released || m.leadOf(e).Report.State == move.Landed }
		lead := m.sourceOf(e.Ride.Lead)
		if err := s.await(ctx, func() bool { return lead.seat.gathered.Load() || m.leadOf(e).Step != accepted }); err != nil {
			return manifest, err
		}
		if manifest, err = s.freeze(ctx, s.entry()); err != nil {
			return manifest, err
		}
		s.seat.still.Store(true)
		m.journal.changed()
		return manifest, s.await(ctx, left)
	}
	s.gather(ctx, e)
	if manifest, err = s.freeze(ctx, s.entry()); err != nil {
		return manifest, err
	}
	return manifest, s.await(ctx, func() bool {
		return !slices.ContainsFunc(m.partyOf(e), func(other Entry) bool {
			return other.Ride != nil && other.Ride.Lead == s.id && other.Step == accepted && !m.sourceOf(other.Move.ID).seat.still.Load()
		})
	})
}

// gather waits a while for all of a lead's party to be described, and then lets its riders freeze.
func (s *source) gather(ctx context.Context, e Entry) {
	m := s.mover
	ctx, cancel := context.WithDeadline(ctx, time.UnixMilli(e.Report.StartedAt).Add(gatherTime))
	defer cancel()
	_ = s.await(ctx, func() bool { // an order may have failed
		placed := slices.DeleteFunc(m.partyOf(e), func(other Entry) bool { return other.Step == accepted && other.Folder == "" })
		return len(placed) >= len(e.Terms.Party.Chats)
	})
	m.partyMu.Lock()
	defer m.partyMu.Unlock()
	s.seat.gathered.Store(true)
	m.journal.changed()
}

// await waits for a change of the journal after which done holds, or the move should not go on.
func (s *source) await(ctx context.Context, done func() bool) (refusal error) {
	if err := s.mover.journal.await(ctx, func() bool {
		reached := done()
		_, refusal = s.checkActive() // after done, which a lead's withdrawal may have made true
		return reached || refusal != nil
	}); err != nil {
		return err
	}
	return refusal
}

// admitRider leaves a rider with no folder until its lead has landed.
func (t *target) admitRider() (err error) {
	if t.Terms.Standby || t.Terms.Party.ID == "" {
		return errNotOfTheParty
	}
	t.mover.tidyTarget(t.id(), false) // a standby had a place of its own
	t.place = placement{}
	t.host, err = t.mover.host()
	return err
}

var errNotOfTheParty = move.ReasonUnauthorized.Refuse("the source asks for the folder of a chat that was not ordered with this one")

// awaitLead returns once a rider's lead, or the rider itself, has ended on this machine.
func (t *target) awaitLead(ctx context.Context) error {
	t.stateMu.Lock()
	r := t.ride
	t.stateMu.Unlock()
	for r != nil {
		t.mover.mu.Lock()
		next := t.mover.concluded.Next()
		t.mover.mu.Unlock()
		for _, id := range []string{r.Lead.String(), t.id()} {
			if outcome, err := t.mover.outcome(id); err != nil || outcome.State != protocol.OutcomeNone {
				return err
			}
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// placeRider chooses a rider's folder. Only the order says whom a chat may land beside.
func (t *target) placeRider() error {
	lead, err := t.mover.outcome(t.ride.Lead.String())
	switch {
	case err != nil:
		return err
	case lead.State == protocol.OutcomeNone:
		return move.ErrStale
	case lead.State != protocol.OutcomeLanded:
		return move.ReasonWorkspace.Refuse("its checkout was to come with another chat, which did not land")
	case !slices.Contains(t.Terms.Party.Chats, lead.SessionID):
		return errNotOfTheParty
	}
	t.place.Plan.Dir, err = t.host.Beside(lead.Cwd, t.ride.Subfolder)
	return t.mover.refuse(move.ReasonFolder, err)
}
