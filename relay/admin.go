package relay

import (
	"compress/flate"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"baton/relay/dashboard"
)

const invitePath = "/api/invite"

// An Invitation opens one account.
type Invitation struct {
	Code string `json:"code"`
	URL  string `json:"url"`
}

func (r *Relay) adminRoutes() http.Handler {
	routes := chi.NewRouter()
	r.healthRoutes(routes)
	routes.Method(http.MethodGet, "/metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{}))
	routes.Method(http.MethodGet, "/*", dashboard.Page())
	routes.Group(func(routes chi.Router) {
		routes.Use(requireToken(r.token, viewToken(r.token)), middleware.Compress(flate.BestSpeed))
		routes.Get(dashboard.OverviewPath, r.monitor.dashboard.ServeOverview)
		routes.Get(dashboard.MachinesPath, r.monitor.dashboard.ServeMachines)
	})
	routes.Group(func(routes chi.Router) {
		routes.Use(requireToken(r.token))
		routes.Post(invitePath, r.postInvite)
		r.tenantRoutes(routes)
		routes.Mount("/debug", middleware.Profiler())
	})
	return routes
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

func (r *Relay) postInvite(w http.ResponseWriter, request *http.Request) {
	code, err := r.NewCode(request.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, Invitation{Code: code.Text(), URL: r.URL()})
}
