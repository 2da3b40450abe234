package relay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"baton/client/trust"
	"baton/relay/store"
)

// ShortAccount is how much of an account's id is shown, and enough to name it.
const ShortAccount = 8

// An Account is an account as its operator sees it.
type Account struct {
	ID          string           `json:"id"`
	Opened      time.Time        `json:"opened"`
	Machines    []AccountMachine `json:"machines"`
	Moves       int              `json:"moves"` // under way
	ParkedBytes int64            `json:"parkedBytes"`
}

// An AccountMachine is a member of an [Account].
type AccountMachine struct {
	Name string     `json:"name"`
	Role trust.Role `json:"role"`
}

// withoutDashes drops the dashes that would make an id look like a flag.
func withoutDashes(id string) string { return strings.TrimLeft(strings.TrimSpace(id), "-") }

func (a adminAPI) describe(stored store.Account) Account {
	id := stored.Roster.Account()
	account := Account{ID: withoutDashes(id.String()), Opened: stored.Opened}
	for _, m := range stored.Roster.Machines() {
		account.Machines = append(account.Machines, AccountMachine{m.Name, m.Role})
	}
	for _, m := range a.node.store.Moves.Of(id) {
		account.Moves++
		account.ParkedBytes += m.ParkedBytes()
	}
	return account
}

func (a adminAPI) listAccounts(request *http.Request) ([]Account, error) {
	all, err := a.node.store.Accounts.All(request.Context())
	accounts := []Account{}
	for _, stored := range all {
		accounts = append(accounts, a.describe(stored))
	}
	slices.SortFunc(accounts, func(a, b Account) int { return a.Opened.Compare(b.Opened) })
	return accounts, err
}

func (a adminAPI) removeAccount(request *http.Request) (removed Account, err error) {
	id := withoutDashes(request.URL.Query().Get("id"))
	matches, err := a.node.store.Accounts.All(request.Context())
	matches = slices.DeleteFunc(matches, func(stored store.Account) bool {
		return !strings.HasPrefix(withoutDashes(stored.Roster.Account().String()), id)
	})
	switch {
	case err != nil:
		return removed, err
	case len(matches) == 0:
		return removed, statusError{fmt.Errorf("no account has the id %q: see `baton relay accounts`", id), http.StatusNotFound}
	case len(matches) > 1 || len(id) < ShortAccount:
		err = fmt.Errorf("%q is too little of an id: give at least %d characters, or all of it from `baton relay accounts --json`",
			id, ShortAccount)
		return removed, statusError{err, http.StatusConflict}
	}
	removed, account := a.describe(matches[0]), matches[0].Roster.Account()
	if err = a.node.store.Accounts.Remove(request.Context(), account); err == nil {
		a.node.log.Info("account removed", "account", account)
	}
	return removed, err
}
