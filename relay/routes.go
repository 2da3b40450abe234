package relay

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"baton/client/relayproto"
)

const (
	healthPath = "/healthz"
	readyPath  = "/readyz"
)

func (r *Relay) publicRoutes() http.Handler {
	routes := chi.NewRouter()
	routes.Use(ignorePrefix(relayproto.LinkPath, relayproto.JoinPath, healthPath, readyPath, "/"))
	r.healthRoutes(routes)
	routes.Get(relayproto.LinkPath, r.acceptLink)
	routes.Post(relayproto.JoinPath, r.join)
	routes.Get("/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "This is a Baton relay. Join it with `baton join` and this URL.")
	})
	return routes
}

// ignorePrefix routes by the end of a path, so that it does not matter whether a
// proxy strips the prefix under which it serves the relay.
func ignorePrefix(paths ...string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			for _, path := range paths {
				if strings.HasSuffix(request.URL.Path, path) {
					chi.RouteContext(request.Context()).RoutePath = path
				}
			}
			next.ServeHTTP(w, request)
		})
	}
}

func (r *Relay) healthRoutes(routes chi.Router) {
	routes.Get(healthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.Get(readyPath, func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case r.draining.Load():
			http.Error(w, drainingText, http.StatusServiceUnavailable)
		case !r.store.Ready():
			http.Error(w, "the store is unreachable, or cannot write", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
}

const drainingText = "the relay is shutting down"

// turnAway refuses a request that is past a limit, and says when to come back.
func (r *Relay) turnAway(w http.ResponseWriter, e *excess) {
	r.metrics.refused(e.why)
	seconds := int(math.Ceil(e.retry.Seconds()))
	w.Header().Set("Retry-After", fmt.Sprint(seconds))
	http.Error(w, fmt.Sprintf("%s: try again in %d s", e.text, seconds), http.StatusTooManyRequests)
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}
