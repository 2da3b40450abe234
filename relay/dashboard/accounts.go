package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/client/trust"
	"baton/relay/cluster"
	"baton/relay/store"
)

// MaxProbes bounds the questions about machines that one listing has open.
const MaxProbes = 32

// A directory has every account. Its readers share it, and do not change it.
type directory map[trust.Hash]store.Account

// directory reads the accounts. With an error, it gives those that it read last.
func (d *Dashboard) directory(ctx context.Context) (directory, error) {
	all, err := d.relay.Accounts(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.accounts = make(directory, len(all))
		for _, account := range all {
			d.accounts[account.ID] = account
		}
	}
	return d.accounts, err
}

func (d directory) owner(id trust.Hash) Owner { return Owner{Account: id.String(), Label: d[id].Label} }

// size counts the accounts that are open, and their machines.
func (d directory) size() (accounts, machines int) {
	for _, account := range d {
		if account.Removed.IsZero() {
			accounts, machines = accounts+1, machines+len(account.Machines)
		}
	}
	return accounts, machines
}

// An end is a move's source or target as it is now.
type end struct {
	store.Machine
	removed bool
}

// end finds a machine. One that is not listed keeps the name that it had.
func (d directory) end(id trust.Hash, machine trust.Key, name string) end {
	account, known := d[id]
	if i := slices.IndexFunc(account.Machines, func(m store.Machine) bool { return m.Key == machine }); i >= 0 {
		return end{Machine: account.Machines[i]}
	}
	return end{store.Machine{Name: name}, known}
}

// shutOut reports whether it is certain that a machine cannot connect.
func (d directory) shutOut(id trust.Hash, machine trust.Key) bool {
	e := d.end(id, machine, "")
	return e.removed || e.Barred
}

func (d directory) members(id trust.Hash) []Member {
	members, owner := []Member{}, d.owner(id)
	for _, m := range d[id].Machines {
		members = append(members, Member{
			Owner: owner, Name: m.Name, Role: m.Role, Key: m.Key, Barred: m.Barred, Version: m.Version, LastSeenAt: unixMilli(m.Seen),
		})
	}
	return members
}

// byLabel puts the accounts that have no label last.
func byLabel(a, b Owner) int {
	if (a.Label == "") != (b.Label == "") {
		return cmp.Compare(b.Label, a.Label)
	}
	return cmp.Or(cmp.Compare(strings.ToLower(a.Label), strings.ToLower(b.Label)), cmp.Compare(a.Account, b.Account))
}

// pageOf cuts out the rows that a query asks for.
func pageOf[T any](all []T, query url.Values) (rows []T, p Paging, err error) {
	from, err := strconv.Atoi(cmp.Or(query.Get("after"), "0"))
	if err != nil || from < 0 {
		return nil, p, errAfter
	}
	if rows, p.Matched = all[min(from, len(all)):], len(all); len(rows) > Rows {
		rows, p.Next = rows[:Rows], strconv.Itoa(from+Rows)
	}
	return rows, p, nil
}

func (d *Dashboard) searchDirectory(ctx context.Context, query url.Values) (directory, search, error) {
	accounts, err := d.directory(ctx)
	if err != nil {
		return nil, nil, err
	}
	words, err := parseSearch(query.Get("q"), accounts)
	return accounts, words, err
}

func (d *Dashboard) findAccounts(ctx context.Context, query url.Values) (found FoundAccounts, err error) {
	accounts, words, err := d.searchDirectory(ctx, query)
	if err != nil {
		return found, err
	}
	var ids []trust.Hash
	for id := range accounts {
		if words.finds("", store.AccountTag(id)) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b trust.Hash) int { return byLabel(accounts.owner(a), accounts.owner(b)) })
	ids, found.Paging, err = pageOf(ids, query)
	found.Accounts = d.describeAccounts(ctx, ids, accounts)
	return found, err
}

func (d *Dashboard) findMachines(ctx context.Context, query url.Values) (found FoundMachines, err error) {
	accounts, words, err := d.searchDirectory(ctx, query)
	if err != nil {
		return found, err
	}
	machines := []Member{}
	for id := range accounts {
		tag := store.AccountTag(id)
		for _, m := range accounts.members(id) {
			if words.finds("", tag, strings.ToLower(m.Name)) {
				machines = append(machines, m)
			}
		}
	}
	slices.SortFunc(machines, func(a, b Member) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return byLabel(a.Owner, b.Owner)
	})
	found.Machines, found.Paging, err = pageOf(machines, query)
	d.probe(ctx, found.Machines)
	return found, err
}

func (d *Dashboard) account(ctx context.Context, query url.Values) (AccountDetail, error) {
	accounts, err := d.directory(ctx)
	if err != nil {
		return AccountDetail{}, err
	}
	for id := range accounts {
		if strings.TrimLeft(id.String(), "-") == strings.TrimLeft(query.Get("id"), "-") {
			return d.describeAccounts(ctx, []trust.Hash{id}, accounts)[0], nil
		}
	}
	return AccountDetail{}, mistake{http.StatusNotFound, "No account has this id."}
}

func (d *Dashboard) describeAccounts(ctx context.Context, ids []trust.Hash, accounts directory) []AccountDetail {
	described, limits := make([]AccountDetail, len(ids)), d.relay.Storage()
	for i, id := range ids {
		a := &described[i]
		*a = AccountDetail{
			Owner: accounts.owner(id), OpenedAt: unixMilli(accounts[id].Opened), RemovedAt: unixMilli(accounts[id].Removed),
			Machines: accounts.members(id), MovesLimit: limits.AccountMoves, ParkedLimit: limits.AccountBytes,
		}
		d.probe(ctx, a.Machines)
	}
	for _, m := range d.relay.Unsettled(ctx) {
		if i := slices.Index(ids, m.Account); i >= 0 {
			described[i].Moves++
			described[i].ParkedBytes += m.ParkedBytes()
		}
	}
	return described
}

// probe finds out which of the machines are online.
func (d *Dashboard) probe(ctx context.Context, machines []Member) {
	var probes errgroup.Group
	probes.SetLimit(MaxProbes)
	for i, m := range machines {
		probes.Go(func() error {
			at := cluster.Address{Machine: m.Key}
			_ = at.Account.UnmarshalText([]byte(m.Account)) // it was made from a hash
			machines[i].Online = !d.relay.Absent(ctx, at)
			return nil
		})
	}
	_ = probes.Wait() // none fails
}
