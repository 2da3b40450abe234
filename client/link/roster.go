package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// adopt takes a roster that extends ours. A shorter one changes nothing, and a
// fork is remembered.
func (l *Link) adopt(chain trust.Chain) error {
	var refused error
	known := l.account.get().roster.Len()
	err := l.account.update(func(a *account) bool {
		if a.roster.Len() == 0 {
			return false // only pairing gives a machine its first roster
		}
		var merged trust.Roster
		merged, refused = a.roster.Merge(chain)
		if errors.Is(refused, trust.ErrFork) && a.Fork == "" {
			a.Fork = refused.Error()
			return true
		}
		news := merged.Changes()[a.roster.Len():]
		for _, change := range news {
			l.log.Info("the roster has changed", "change", change)
		}
		a.roster = merged
		return len(news) > 0
	})
	if l.account.get().roster.Len() > known {
		l.background.Go(l.endRemoved)
	}
	return errors.Join(refused, err)
}

// syncRoster offers the relay a roster, and adopts the one that it then has.
func (l *Link) syncRoster(ctx context.Context, offer trust.Roster) error {
	theirs, err := relayproto.SyncRoster.Call(ctx, &l.uplink, relayproto.Roster{Chain: offer.Chain()})
	if err != nil {
		return err
	}
	return l.adopt(theirs.Chain)
}

// verify runs check on the account, and again on a fresh roster if the statement's signer was ahead.
func verify[T any](ctx context.Context, l *Link, check func(account) (T, error)) (T, error) {
	a := l.account.get()
	statement, err := check(a)
	if errors.Is(err, trust.ErrBehind) && l.syncRoster(ctx, a.roster) == nil {
		return check(l.account.get())
	}
	return statement, err
}

// changeRoster appends an entry. It counts only once the relay has stored it, so
// two machines that make a change at once cannot fork the roster. The caller
// holds l.account.changing.
func (l *Link) changeRoster(ctx context.Context, entry trust.Entry) error {
	for range 3 {
		a := l.account.get()
		if _, err := a.personal("change the roster"); err != nil {
			return err
		}
		entry.Previous = a.roster.Head()
		next, err := a.roster.Append(trust.Sign(a.signing, entry))
		if err != nil {
			return err
		}
		if err := l.syncRoster(ctx, next); err != nil {
			return err
		}
		if now := l.account.get().roster; now.Len() >= next.Len() {
			if _, err := now.Merge(next.Chain()); err == nil {
				return nil
			}
		}
	}
	return errors.New("the relay did not take the change to the roster: try again")
}

// machine finds a member by name, or by a word that stands for one. A prefix
// would not do: a chat could go to the wrong machine.
func (a account) machine(name string) (trust.Machine, error) {
	if machine, ok := a.roster.Named(name); ok {
		return machine, nil
	}
	switch clouds := a.clouds(); {
	case strings.EqualFold(name, trust.Here):
		return a.self()
	case !strings.EqualFold(name, trust.AnyCloud):
		return trust.Machine{}, notFound("no machine is called %q: this account has %s", name, names(a.roster.Machines()))
	case len(clouds) == 0:
		return trust.Machine{}, errNoCloud
	case len(clouds) > 1:
		return trust.Machine{}, fmt.Errorf("this account has several cloud machines: name one of %s", names(clouds))
	default:
		return clouds[0], nil
	}
}

func names(machines []trust.Machine) string {
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}

func (l *Link) machines(ctx context.Context, _ protocol.Empty) ([]Machine, error) {
	if _, err := l.account.get().self(); err != nil {
		return nil, err
	}
	online, err := relayproto.Online.Call(ctx, &l.uplink, protocol.Empty{})
	if err != nil {
		return nil, err
	}
	a := l.account.get()
	var machines []Machine
	for _, m := range a.roster.Machines() {
		machines = append(machines, Machine{Name: m.Name, Role: m.Role, Online: slices.Contains(online, m.Key), Here: m.Key == a.key})
	}
	return machines, nil
}

func (l *Link) removeMachine(ctx context.Context, p named) (Machine, error) {
	l.account.changing.Lock()
	defer l.account.changing.Unlock()
	a := l.account.get()
	if _, err := a.personal("remove a machine"); err != nil {
		return Machine{}, err
	}
	gone, err := a.machine(p.Name)
	if err != nil {
		return Machine{}, err
	}
	err = l.changeRoster(ctx, trust.Entry{Remove: gone.Key})
	// A machine that removes itself may be hung up on before it gets the reply.
	if _, still := l.account.get().roster.Machine(gone.Key); still {
		return Machine{}, fmt.Errorf("%s was not removed: %w", gone.Name, err)
	}
	return Machine{Name: gone.Name, Role: gone.Role, Here: gone.Key == a.key}, nil
}

// news returns the changes to the roster that the person has not been shown.
func (l *Link) news(context.Context, protocol.Empty) (news []string, err error) {
	err = l.account.update(func(a *account) bool {
		news, a.Announced = a.roster.Changes()[min(a.Announced, a.roster.Len()):], a.roster.Len()
		return len(news) > 0
	})
	return news, err
}
