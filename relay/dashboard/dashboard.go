// Package dashboard owns the operator's page, the JSON API behind it, and the judgement of
// what is wrong with a relay. What it keeps and sends does not grow with the number of moves.
//
//	dashboard.go, api.go   what it needs of a relay, its routes, and their answers
//	overview.go            the first page; timeline.go keeps the history for it
//	problems.go            the conditions behind both the headline and the alerts
//	standing.go, move.go   what an unsettled move means, and any move as a row
//	remedies.go            the commands that settle a move
//	search.go, accounts.go finding moves, and accounts with their machines
//	page/                  the page: main.js has its map
package dashboard

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"sync"
	"time"

	"baton/relay/cluster"
	"baton/relay/store"
)

// The paths of the API.
const (
	OverviewPath     = "/api/overview"
	MachinesPath     = "/api/machines"
	MovesPath        = "/api/moves"
	MovePath         = "/api/move"
	AccountPath      = "/api/account"
	FindAccountsPath = "/api/search/accounts"
	FindMachinesPath = "/api/search/machines"
)

// Rows is the most that a list has on one page.
const Rows = 50

const (
	// patience bounds an overview's wait for other nodes and the store, so that it comes even without them.
	patience = 2 * time.Second
	// searchPatience is for the answers that are nothing without the store.
	searchPatience = 8 * time.Second
)

// A Relay is all nodes of a relay, as one of them sees them.
type Relay interface {
	URL() string
	Storage() Storage
	// Nodes are there, and Missing have lately gone without a word.
	Nodes() []cluster.Node
	Missing() []cluster.Node
	Census(context.Context, cluster.Query) cluster.Census
	// Absent reports whether it is certain that no node has the machine.
	Absent(context.Context, cluster.Address) bool
	Accounts(context.Context) ([]store.Account, error)
	Unsettled(context.Context) []store.Move
	Tally(context.Context) (store.Tally, error)
	Search(ctx context.Context, match func(store.Brief) bool, after store.Place, limit int) ([]store.Ended, int, error)
}

// Storage is the state of the store, and the limits on it.
type Storage struct {
	Ready, Lost bool
	// Capacity is for the parked bytes of all accounts, or 0 if that is not known.
	Capacity     int64
	AccountBytes int64
	AccountMoves int
}

// A Dashboard shows a relay.
type Dashboard struct {
	relay Relay

	mu       sync.Mutex
	history  *digest   // nil until it has been read
	accounts directory // as they were last read
}

// New returns a dashboard that has not read the history yet.
func New(relay Relay) *Dashboard { return &Dashboard{relay: relay} }

// Routes returns the API's handlers, by path. The caller checks the token.
func (d *Dashboard) Routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		OverviewPath:     serve(patience, d.overview),
		MachinesPath:     serve(patience, d.connected),
		MovesPath:        serve(searchPatience, d.findMoves),
		MovePath:         serve(searchPatience, d.move),
		AccountPath:      serve(searchPatience, d.account),
		FindAccountsPath: serve(searchPatience, d.findAccounts),
		FindMachinesPath: serve(searchPatience, d.findMachines),
	}
}

// A mistake is the caller's, and has the HTTP status for it. Any other error is the store's.
type mistake struct {
	status int
	text   string
}

func (m mistake) Error() string { return m.text }

func serve[T any](limit time.Duration, answer func(context.Context, url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), limit)
		defer cancel()
		result, err := answer(ctx, r.URL.Query())
		if err != nil {
			m, _ := errors.AsType[mistake](err)
			http.Error(w, err.Error(), cmp.Or(m.status, http.StatusServiceUnavailable))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the client has gone
	}
}

//go:embed page
var files embed.FS

// policy lets the page load only its own files, and turn no string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Page serves the page's files. They hold nothing of the relay, so they need no token.
func Page() http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	serve := http.FileServerFS(page)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		serve.ServeHTTP(w, r)
	})
}
