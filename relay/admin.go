package relay

import (
	"cmp"
	"compress/flate"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"baton/relay/dashboard"
)

// The paths of the operator's API.
const (
	invitePath   = "/api/invite"
	accountsPath = "/api/accounts"
)

// An Invitation opens one account.
type Invitation struct {
	Code string `json:"code"`
	URL  string `json:"url"`
}

// An adminAPI serves the admin listener.
type adminAPI struct {
	node      *node
	registry  *registry
	dashboard *dashboard.Dashboard
}

func (a adminAPI) routes(token string) http.Handler {
	routes := chi.NewRouter()
	routes.Get(healthPath, serveHealth)
	routes.Get(readyPath, a.registry.serveReadiness)
	routes.Method(http.MethodGet, "/metrics", promhttp.HandlerFor(a.node.metrics.registry, promhttp.HandlerOpts{}))
	routes.Method(http.MethodGet, "/*", dashboard.Page())
	routes.Group(func(routes chi.Router) {
		routes.Use(requireToken(token, viewToken(token)), middleware.Compress(flate.BestSpeed))
		routes.Get(dashboard.OverviewPath, a.dashboard.ServeOverview)
		routes.Get(dashboard.MachinesPath, a.dashboard.ServeMachines)
	})
	routes.Group(func(routes chi.Router) {
		routes.Use(requireToken(token))
		routes.Post(invitePath, answer(a.invite))
		routes.Get(accountsPath, answer(a.listAccounts))
		routes.Delete(accountsPath, answer(a.removeAccount))
		routes.Mount("/debug", middleware.Profiler())
	})
	return routes
}

// A statusError is the caller's mistake, and has the HTTP status for it.
type statusError struct {
	error
	status int
}

// answer serves what work returns as JSON. An error with no status is the store's.
func answer[T any](work func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		result, err := work(request)
		if err != nil {
			mistake, _ := errors.AsType[statusError](err)
			http.Error(w, err.Error(), cmp.Or(mistake.status, http.StatusServiceUnavailable))
			return
		}
		writeJSON(w, result)
	}
}

func (a adminAPI) invite(request *http.Request) (Invitation, error) {
	code, err := newCode(request.Context(), a.node.store)
	return Invitation{Code: code.Text(), URL: a.node.url}, err
}

// viewToken opens only the dashboard. It goes into a link, which a browser
// remembers and a person may paste, so it must not be able to open an account.
func viewToken(adminToken string) string {
	mac := hmac.New(sha256.New, []byte(adminToken))
	mac.Write([]byte("baton.dashboard.v1"))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// requireToken takes a token only from a header, which no other site can make a browser send.
func requireToken(tokens ...string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			given, _ := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
			matches := func(token string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
			if !slices.ContainsFunc(tokens, matches) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "the admin token is missing or wrong: pass --data with the folder of this relay", http.StatusUnauthorized)
				return
			}
			w.Header().Set("Cache-Control", "no-store")
			next.ServeHTTP(w, request)
		})
	}
}
