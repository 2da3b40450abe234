package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"baton/client/link/internal/account"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// adopt takes a roster that extends ours. A shorter one changes nothing, and a
// fork is remembered.
func (l *Link) adopt(chain trust.Chain) error {
	var refused error
	before := l.account.Get()
	err := l.account.Update(func(a *account.Account) bool {
		if a.Roster.Len() == 0 {
			return false // only pairing gives a machine its first roster
		}
		var merged trust.Roster
		merged, refused = a.Roster.Merge(chain)
		if errors.Is(refused, trust.ErrFork) && a.Fork == "" {
			a.Fork = refused.Error()
			return true
		}
		for _, change := range merged.Since(a.Roster.Mark()) {
			l.log.Info("the roster has changed", "change", change)
		}
		changed := merged.Tip() != a.Roster.Tip()
		a.Roster = merged
		return changed
	})
	if now := l.account.Get(); now.Roster.Tip() != before.Roster.Tip() || now.Fork != before.Fork {
		l.mover.RosterChanged()
	}
	if err = errors.Join(refused, err); err != nil {
		l.log.Warn("the relay's roster is refused", "error", err)
	}
	return err
}

// syncRoster offers the relay a roster, and adopts the one that it then has.
func (l *Link) syncRoster(ctx context.Context, offer trust.Roster) error {
	theirs, err := relayproto.SyncRoster.Call(ctx, &l.uplink, relayproto.Roster{Chain: offer.Chain()})
	if err != nil {
		return err
	}
	return l.adopt(theirs.Chain)
}

// changeRoster appends the entry that is made for the roster. It counts only once the relay has stored it, so
// two machines that make a change at once cannot fork the roster. The caller
// holds l.rosterMu.
func (l *Link) changeRoster(ctx context.Context, entry func(trust.Roster) trust.Entry) error {
	for range 3 {
		a := l.account.Get()
		if _, err := a.Personal("change the roster"); err != nil {
			return err
		}
		next, err := a.Roster.Change(a.Signing, entry(a.Roster))
		if err != nil {
			return err
		}
		if err := l.syncRoster(ctx, next); err != nil {
			return err
		}
		if l.account.Get().Roster.Knows(next.Head()) {
			return nil
		}
	}
	return errors.New("the relay did not take the change to the roster: try again")
}

// always is an entry that suits any roster.
func always(entry trust.Entry) func(trust.Roster) trust.Entry {
	return func(trust.Roster) trust.Entry { return entry }
}

func names(machines []trust.Machine) string {
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}

func (l *Link) machines(ctx context.Context, p machinesParams) ([]Machine, error) {
	if _, err := l.account.Get().Self(); err != nil {
		return nil, err
	}
	var online []trust.Key
	_, err := l.uplink.Connection(ctx) // the roster is current from then on
	if err == nil && !p.Unasked {
		online, err = relayproto.Online.Call(ctx, &l.uplink, protocol.Empty{})
	}
	if err != nil {
		return nil, err
	}
	a := l.account.Get()
	var machines []Machine
	for _, m := range a.Roster.Machines() {
		machines = append(machines, Machine{Name: m.Name, Role: m.Role, Online: slices.Contains(online, m.Key), Here: m.Key == a.Key})
	}
	return machines, nil
}

func (l *Link) removeMachine(ctx context.Context, p named) (Machine, error) {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a := l.account.Get()
	if _, err := a.Personal("remove a machine"); err != nil {
		return Machine{}, err
	}
	gone, err := findMachine(a, p.Name)
	if err != nil {
		return Machine{}, err
	}
	return Machine{Name: gone.Name, Role: gone.Role, Here: gone.Key == a.Key}, l.remove(ctx, gone)
}

// remove takes a member out of the roster. The caller holds l.rosterMu.
func (l *Link) remove(ctx context.Context, gone trust.Machine) error {
	err := l.changeRoster(ctx, always(trust.Entry{Remove: gone.Key}))
	// A machine that removes itself may be hung up on before it gets the reply.
	if _, still := l.account.Get().Roster.Machine(gone.Key); still {
		return fmt.Errorf("%s was not removed: %w", gone.Name, err)
	}
	return nil
}

func (l *Link) renameMachine(ctx context.Context, p renameParams) (Machine, error) {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a := l.account.Get()
	if _, err := a.Personal("rename a machine"); err != nil {
		return Machine{}, err
	}
	m, err := findMachine(a, p.Old)
	if err == nil && m.Name != p.New {
		err = l.changeRoster(ctx, always(trust.Entry{Rename: &trust.Rename{Key: m.Key, Name: p.New}}))
	}
	return Machine{Name: p.New, Role: m.Role, Here: m.Key == a.Key}, err
}

// news returns the changes to the roster that the person has not been shown.
func (l *Link) news(context.Context, protocol.Empty) (news []string, err error) {
	err = l.account.Update(func(a *account.Account) bool {
		news, a.Mark = a.Roster.Since(a.Mark), a.Roster.Mark()
		return len(news) > 0
	})
	return news, err
}
