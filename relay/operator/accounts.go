package operator

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/relay/cluster"
	"baton/relay/store"
)

// maxProbes bounds the questions about machines that one listing has open.
const maxProbes = 32

// describe adds to stored accounts what only the running relay knows.
func (s Server) describe(ctx context.Context, stored ...store.Account) []Account {
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	accounts := make([]Account, len(stored))
	for i, a := range stored {
		accounts[i] = accountOf(a)
		for _, m := range s.Store.Moves.Of(a.ID) {
			accounts[i].Moves++
			accounts[i].ParkedBytes += m.ParkedBytes()
		}
		for j, m := range a.Machines {
			probes.Go(func() error {
				if online, _ := s.Router.Online(ctx, cluster.Address{Account: a.ID, Machine: m.Key}); online { // unreachable counts as offline
					accounts[i].Machines[j].Online, accounts[i].Machines[j].LastSeen = true, time.Now()
				}
				return nil
			})
		}
	}
	_ = probes.Wait() // none fails
	return accounts
}

func accountOf(stored store.Account) Account {
	a := Account{ID: withoutDashes(stored.ID.String()), Label: stored.Label, Opened: stored.Opened}
	for _, m := range stored.Machines {
		a.Machines = append(a.Machines, Machine{
			Name: m.Name, Role: m.Role, Key: withoutDashes(m.Key.String()), Account: a.ID, Label: a.Label,
			Code: m.Code, Version: m.Version, LastSeen: m.Seen, Barred: m.Barred,
		})
	}
	return a
}

// open lists the accounts that have not been removed.
func (s Server) open(ctx context.Context) ([]store.Account, error) {
	all, err := s.Store.Accounts.All(ctx)
	return slices.DeleteFunc(all, func(a store.Account) bool { return !a.Removed.IsZero() }), err
}

// A kind is what an operator can name by the start of its id.
type kind struct{ name, id, list string }

var (
	accountKind = kind{"account", "id", "baton relay accounts"}
	machineKind = kind{"machine", "key", "baton relay machines"}
)

// only makes sure that what was typed fits one thing, and that not by chance.
func (k kind) only(typed string, matches int) error {
	switch {
	case matches == 0:
		return mistakef(http.StatusNotFound, "no %s has the %s %q: see `%s`", k.name, k.id, typed, k.list)
	case matches > 1 || len(typed) < shortID:
		return mistakef(http.StatusConflict, "%q is too little of the %s's %s: give at least %d characters, or all of it from `%s --json`",
			typed, k.name, k.id, shortID, k.list)
	}
	return nil
}

func startsWith(id, typed string) bool { return strings.HasPrefix(withoutDashes(id), typed) }

func (s Server) findAccount(ctx context.Context, request *http.Request) (found store.Account, err error) {
	typed := withoutDashes(named(request))
	matches, err := s.open(ctx)
	matches = slices.DeleteFunc(matches, func(a store.Account) bool { return !startsWith(a.ID.String(), typed) })
	if err == nil {
		err = accountKind.only(typed, len(matches))
	}
	if err != nil {
		return found, err
	}
	return matches[0], nil
}

func (s Server) listAccounts(ctx context.Context, _ *http.Request) ([]Account, error) {
	stored, err := s.open(ctx)
	return s.describe(ctx, stored...), err
}

func (s Server) labelAccount(ctx context.Context, request *http.Request) (none Account, err error) {
	a, err := s.findAccount(ctx, request)
	if err != nil {
		return none, err
	}
	was := a.Label
	if a.Label, err = readLabel(request); err != nil {
		return none, err
	}
	if err := s.Store.Accounts.SetLabel(ctx, a.ID, a.Label); err != nil {
		return none, err
	}
	s.record(request, "account labelled", a.Attr(), "was", was)
	return s.describe(ctx, a)[0], nil
}

func (s Server) removeAccount(ctx context.Context, request *http.Request) (none Account, err error) {
	a, err := s.findAccount(ctx, request)
	if err != nil {
		return none, err
	}
	removed := s.describe(ctx, a)[0]
	if err := s.Store.Accounts.Remove(ctx, a.ID); err != nil {
		return none, err
	}
	s.record(request, "account removed", a.Attr())
	return removed, nil
}

func (s Server) listMachines(ctx context.Context, request *http.Request) ([]Machine, error) {
	accounts, err := s.listAccounts(ctx, request)
	machines := []Machine{}
	for _, a := range accounts {
		machines = append(machines, a.Machines...)
	}
	return machines, err
}

// barMachine bars a key in every account that has it. An account may list any key,
// so one that lists another's must not be able to keep that from being barred.
func (s Server) barMachine(ctx context.Context, request *http.Request) (barred Machine, err error) {
	typed := withoutDashes(named(request))
	accounts, err := s.open(ctx)
	if err != nil {
		return barred, err
	}
	keys := map[string]bool{}
	fits := func(m store.Machine) bool { return startsWith(m.Key.String(), typed) }
	for _, a := range accounts {
		for _, m := range a.Machines {
			if fits(m) {
				keys[m.Key.String()] = true
			}
		}
	}
	if err := machineKind.only(typed, len(keys)); err != nil {
		return barred, err
	}
	for _, a := range accounts {
		i := slices.IndexFunc(a.Machines, fits)
		if i < 0 {
			continue
		}
		if err := s.Store.Accounts.Bar(ctx, a.ID, a.Machines[i].Key); err != nil {
			return barred, err
		}
		a.Machines[i].Barred = true
		barred = accountOf(a).Machines[i]
		s.record(request, "machine barred", a.Attr(), "machine", barred.Name, "key", a.Machines[i].Key, "code", barred.Code)
	}
	return barred, nil
}
