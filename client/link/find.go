package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/link/internal/account"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// surveyTime is how long each machine has to answer a question that all are asked.
const surveyTime = 3 * time.Second

// callDaemon makes one call to the daemon of a machine, which may be this one.
func callDaemon[P, R any](ctx context.Context, l *Link, machine trust.Machine, m protocol.Method[P, R], params P) (R, error) {
	if machine.Key == l.account.Get().Key {
		return m.Call(ctx, l.daemon, params)
	}
	return callMachine(ctx, l, machine, daemonService, m, params)
}

// An answer is what one machine's daemon said, or why it did not.
type answer[R any] struct {
	trust.Machine
	result R
	err    error
}

// survey makes the same call to several machines at once.
func survey[P, R any](ctx context.Context, l *Link, machines []trust.Machine, m protocol.Method[P, R], params P) []answer[R] {
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	answers := make([]answer[R], len(machines))
	var asking sync.WaitGroup
	for i, machine := range machines {
		asking.Go(func() {
			result, err := callDaemon(ctx, l, machine, m, params)
			answers[i] = answer[R]{machine, result, err}
		})
	}
	asking.Wait()
	return answers
}

// locate finds the machine that has a chat, by following it wherever it has moved.
func (l *Link) locate(ctx context.Context, key string) (at trust.Machine, chat protocol.Detail, err error) {
	last, err := Locate(key, func(name, key string) (protocol.Detail, error) {
		if at, err = findMachine(l.account.Get(), cmp.Or(name, trust.Here)); err != nil {
			return protocol.Detail{}, err
		}
		return callDaemon(ctx, l, at, protocol.Info, protocol.SessionRef{SessionID: key})
	}, func(id string) (seen []Sighting) {
		for _, a := range survey(ctx, l, l.account.Get().Roster.Machines(), protocol.Info, protocol.SessionRef{SessionID: id}) {
			seen = append(seen, Sighting{a.result, a.Name, a.Role})
		}
		return seen
	})
	return at, last.Detail, err
}

// machinesCalled returns the members that a name or word can stand for: one, unless
// it is "cloud". A prefix would not do: a chat could go to the wrong machine.
func machinesCalled(a account.Account, name string) ([]trust.Machine, error) {
	machine, ok := a.Roster.Named(name)
	switch {
	case strings.EqualFold(name, trust.AnyCloud) && machine.Role != trust.Personal:
		clouds := slices.DeleteFunc(slices.Clone(a.Roster.Machines()), func(m trust.Machine) bool { return m.Role != trust.Cloud })
		if len(clouds) == 0 && a.Roster.Reusable() {
			return nil, stopped(trust.AnyCloud, "no cloud machine has enrolled yet: start one with the account's reusable code")
		} else if len(clouds) == 0 {
			return nil, notFound("this account has no cloud machine: add one with `baton invite --cloud`")
		}
		return clouds, nil
	case strings.EqualFold(name, trust.Here):
		self, err := a.Self()
		return []trust.Machine{self}, err
	case !ok:
		return nil, notFound("no machine is called %q: this account has %s", name, names(a.Roster.Machines()))
	}
	return []trust.Machine{machine}, nil
}

// findMachine finds the one member that a name or word stands for.
func findMachine(a account.Account, name string) (trust.Machine, error) {
	if machine, ok := a.Roster.Named(name); ok {
		return machine, nil
	}
	machines, err := machinesCalled(a, name)
	if err != nil {
		return trust.Machine{}, err
	} else if len(machines) > 1 {
		return trust.Machine{}, fmt.Errorf("this account has several cloud machines: name one of %s", names(machines))
	}
	return machines[0], nil
}

func (l *Link) checkTarget(ctx context.Context, p named) (none protocol.Empty, err error) {
	if _, err = l.account.Get().Personal("order a move"); err == nil {
		_, err = l.uplink.Connection(ctx) // the roster is current from then on
	}
	if err == nil {
		_, err = machinesCalled(l.account.Get(), p.Name)
	}
	return none, err
}

// findTarget finds a machine to take a chat. Of several, it picks the one on which
// the chat stands by, or else the least busy one that has its agent, or else one
// that is offline, for which the move will park.
func (l *Link) findTarget(ctx context.Context, source trust.Machine, chat protocol.Summary, name string) (trust.Machine, error) {
	machines, err := machinesCalled(l.account.Get(), name)
	if err != nil {
		return trust.Machine{}, err
	}
	switch machines = slices.DeleteFunc(machines, func(m trust.Machine) bool { return m.Key == source.Key }); len(machines) {
	case 0:
		return trust.Machine{}, fmt.Errorf("%s is on %s already: see `baton machines` for the others", chat.Name, source.Name)
	case 1:
		return machines[0], nil // its check says what it lacks
	}
	for _, m := range machines {
		if _, ok := l.mover.StandbyOf(chat.SessionID, m.Key); ok {
			return m, nil
		}
	}
	type status = answer[protocol.DaemonStatus]
	answers := survey(ctx, l, machines, protocol.Status, protocol.Empty{})
	able := slices.DeleteFunc(slices.Clone(answers), func(s status) bool { return !slices.Contains(s.result.Harnesses, chat.Harness) })
	if len(able) > 0 {
		return slices.MinFunc(able, func(a, b status) int {
			return cmp.Or(cmp.Compare(a.result.Running, b.result.Running), cmp.Compare(a.result.Chats, b.result.Chats))
		}).Machine, nil
	}
	if offline := slices.IndexFunc(answers, func(s status) bool { return s.err != nil }); offline >= 0 {
		return machines[offline], nil
	}
	return trust.Machine{}, fmt.Errorf("no cloud machine has the agent %q: install it on one of %s", chat.Harness, names(machines))
}
