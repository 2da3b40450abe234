package relay

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"baton/client/trust"
	"baton/relay/store"
)

const tenantsPath = "/api/accounts"

// ShortAccount is how much of an account's id is shown, and enough to name it.
const ShortAccount = 8

// A Tenant is an account as its operator sees it.
type Tenant struct {
	ID          string          `json:"id"`
	Opened      time.Time       `json:"opened"`
	Machines    []TenantMachine `json:"machines"`
	Moves       int             `json:"moves"` // under way
	ParkedBytes int64           `json:"parkedBytes"`
}

// A TenantMachine is a member of a [Tenant].
type TenantMachine struct {
	Name string     `json:"name"`
	Role trust.Role `json:"role"`
}

// Tenants lists the accounts, oldest first.
func (o Operator) Tenants(ctx context.Context) (tenants []Tenant, err error) {
	err = o.call(ctx, http.MethodGet, tenantsPath, &tenants)
	return tenants, err
}

// RemoveTenant deletes the account whose id starts with id, and ends its machines' connections.
func (o Operator) RemoveTenant(ctx context.Context, id string) (removed Tenant, err error) {
	err = o.call(ctx, http.MethodDelete, tenantsPath+"?id="+url.QueryEscape(id), &removed)
	return removed, err
}

func (r *Relay) tenantRoutes(routes chi.Router) {
	routes.Get(tenantsPath, r.getTenants)
	routes.Delete(tenantsPath, r.deleteTenant)
}

// typable drops the dashes that would make an id look like a flag.
func typable(id string) string { return strings.TrimLeft(strings.TrimSpace(id), "-") }

func (r *Relay) tenant(a store.Account) Tenant {
	t := Tenant{ID: typable(a.Roster.Account().String()), Opened: a.Opened}
	for _, m := range a.Roster.Machines() {
		t.Machines = append(t.Machines, TenantMachine{m.Name, m.Role})
	}
	for _, m := range r.store.AccountMoves(a.Roster.Account()) {
		t.Moves, t.ParkedBytes = t.Moves+1, t.ParkedBytes+m.ParkedBytes()
	}
	return t
}

func (r *Relay) getTenants(w http.ResponseWriter, request *http.Request) {
	accounts, err := r.store.Accounts(request.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	tenants := []Tenant{}
	for _, a := range accounts {
		tenants = append(tenants, r.tenant(a))
	}
	slices.SortFunc(tenants, func(a, b Tenant) int { return a.Opened.Compare(b.Opened) })
	writeJSON(w, tenants)
}

func (r *Relay) deleteTenant(w http.ResponseWriter, request *http.Request) {
	id := typable(request.URL.Query().Get("id"))
	accounts, err := r.store.Accounts(request.Context())
	accounts = slices.DeleteFunc(accounts, func(a store.Account) bool {
		return !strings.HasPrefix(typable(a.Roster.Account().String()), id)
	})
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case len(accounts) == 0:
		http.Error(w, fmt.Sprintf("no account has the id %q: see `baton relay accounts`", id), http.StatusNotFound)
	case len(accounts) > 1 || len(id) < ShortAccount:
		http.Error(w,
			fmt.Sprintf("%q is too little of an id: give at least %d characters, or all of it from `baton relay accounts --json`",
				id, ShortAccount),
			http.StatusConflict)
	default:
		removed := r.tenant(accounts[0])
		if err := r.store.RemoveAccount(request.Context(), accounts[0].Roster.Account()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		r.log.Info("account removed", "account", accounts[0].Roster.Account())
		writeJSON(w, removed)
	}
}
