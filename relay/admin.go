package relay

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
	routes.Group(func(routes chi.Router) {
		routes.Use(r.requireToken)
		routes.Post(invitePath, r.postInvite)
		r.tenantRoutes(routes)
		routes.Mount("/debug", middleware.Profiler())
	})
	return routes
}

// requireToken takes the token only from a header, which no other site can make a browser send.
func (r *Relay) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		token, _ := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
		if subtle.ConstantTimeCompare([]byte(token), []byte(r.token)) != 1 {
			http.Error(w, "the admin token is missing or wrong: pass --data with the folder of this relay", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, request)
	})
}

func (r *Relay) postInvite(w http.ResponseWriter, request *http.Request) {
	code, err := r.NewCode(request.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, Invitation{Code: code.Text(), URL: r.URL()})
}
