package relay

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"

	"baton/client/wire"
)

func (r *Relay) publicRoutes() http.Handler {
	routes := chi.NewRouter()
	r.healthRoutes(routes)
	routes.Get(wire.LinkPath, r.acceptLink)
	routes.Post(wire.JoinPath, r.join)
	routes.Get("/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "This is a Baton relay. Join it with `baton join` and this URL.")
	})
	return routes
}

func (r *Relay) healthRoutes(routes chi.Router) {
	routes.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.Get("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case r.draining.Load():
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !r.store.Ready():
			http.Error(w, "the store is unreachable", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
}

// turnAway refuses a request that is past a limit, and says when to come back.
func (r *Relay) turnAway(w http.ResponseWriter, why refusal, seconds int, format string, args ...any) {
	r.metrics.refused(why)
	w.Header().Set("Retry-After", fmt.Sprint(seconds))
	http.Error(w, fmt.Sprintf(format, args...)+fmt.Sprintf(": try again in %d s", seconds), http.StatusTooManyRequests)
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}
