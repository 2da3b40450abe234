package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// surveyTime is how long a cloud machine has to say how busy it is.
const surveyTime = 3 * time.Second

// clouds returns the machines that the word "cloud" can stand for.
func (a account) clouds() []trust.Machine {
	if m, ok := a.roster.Named(trust.AnyCloud); ok && m.Role != trust.Cloud {
		return []trust.Machine{m}
	}
	return slices.DeleteFunc(slices.Clone(a.roster.Machines()), func(m trust.Machine) bool { return m.Role != trust.Cloud })
}

var errNoCloud = notFound("this account has no cloud machine: add one with `baton invite --cloud`")

func (l *Link) checkTarget(ctx context.Context, p named) (none protocol.Empty, err error) {
	a := l.account.get()
	if _, err = a.personal("order a move"); err == nil {
		_, err = l.uplink.connection(ctx)
	}
	if err == nil && (!strings.EqualFold(p.Name, trust.AnyCloud) || len(a.clouds()) == 0) {
		_, err = a.machine(p.Name)
	}
	return none, err
}

// pickCloud returns the least busy cloud machine that is online and has the
// harness, or else one that is offline, for which the move will park.
func (l *Link) pickCloud(ctx context.Context, a account, source trust.Machine, harness string) (trust.Machine, error) {
	clouds := a.clouds()
	if len(clouds) > 1 {
		clouds = slices.DeleteFunc(clouds, func(m trust.Machine) bool { return m.Key == source.Key })
	}
	switch len(clouds) {
	case 0:
		return trust.Machine{}, errNoCloud
	case 1:
		return clouds[0], nil // its check says what it lacks
	}

	type candidate struct {
		trust.Machine
		protocol.DaemonStatus
		offline int // 1 sorts last
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	candidates := make([]candidate, len(clouds))
	var asking sync.WaitGroup
	for i, m := range clouds {
		asking.Go(func() {
			status, err := callMachine(ctx, l, m, daemonService, protocol.Status, protocol.Empty{})
			candidates[i] = (candidate{Machine: m, DaemonStatus: status})
			if err != nil {
				candidates[i].offline = 1
			}
		})
	}
	asking.Wait()
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool {
		return c.offline == 0 && !slices.Contains(c.Harnesses, harness)
	})
	if len(candidates) == 0 {
		return trust.Machine{}, fmt.Errorf("no cloud machine has the agent %q: install it on one of %s", harness, names(clouds))
	}
	return slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.offline, b.offline), cmp.Compare(a.Running, b.Running), cmp.Compare(a.Chats, b.Chats))
	}).Machine, nil
}

// fromCloud reports whether the chat comes from a cloud machine to a personal one.
func (a *arrival) fromCloud() bool {
	roster := a.account.get().roster
	source, _ := roster.Ever(a.Move.Source)
	target, _ := roster.Ever(a.Move.Target)
	return source.Role != trust.Personal && target.Role == trust.Personal
}

// guardNotes say what the guard on a chat from the cloud kept back, and how to accept it.
func (a *arrival) guardNotes(restored workspace.Result) []string {
	if len(restored.Held) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Changes to agent configuration are set aside (%s). Review them with `baton trust %s`.",
		strings.Join(restored.Held, ", "), cmp.Or(a.Terms.Name, a.Terms.Chat))}
}

// pickCloudFor prefers a cloud machine on which the chat stands by.
func (l *Link) pickCloudFor(ctx context.Context, a account, source trust.Machine, chat protocol.Summary) (trust.Machine, error) {
	for _, m := range a.clouds() {
		if _, ok := l.standbyOf(chat.SessionID, m.Key); ok {
			return m, nil
		}
	}
	return l.pickCloud(ctx, a, source, chat.Harness)
}
