package relay

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"baton/client/relayproto"
)

const (
	healthPath = "/healthz"
	readyPath  = "/readyz"
)

// A publicAPI serves the listener that machines connect to.
type publicAPI struct {
	node     *node
	registry *registry
	gate     *gate
}

func (p publicAPI) routes() http.Handler {
	routes := chi.NewRouter()
	routes.Use(ignorePrefix(relayproto.LinkPath, relayproto.JoinPath, healthPath, readyPath, "/"))
	healthRoutes(routes, p.node, p.registry)
	routes.Get(relayproto.LinkPath, p.acceptLink)
	routes.Post(relayproto.JoinPath, p.join)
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

func healthRoutes(routes chi.Router, n *node, r *registry) {
	routes.Get(healthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.Get(readyPath, func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case r.draining.Load():
			http.Error(w, drainingText, http.StatusServiceUnavailable)
		case !n.store.Ready():
			http.Error(w, "the store is unreachable, or cannot write", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
}

const drainingText = "the relay is shutting down"

func (p publicAPI) acceptLink(w http.ResponseWriter, request *http.Request) {
	if relayproto.CheckVersion(w, request) != nil {
		return
	}
	if p.registry.draining.Load() {
		http.Error(w, drainingText, http.StatusServiceUnavailable)
		return
	}
	endConnection, over := p.gate.connect()
	if over != nil {
		p.turnAway(w, over)
		return
	}
	endHandshake, over := p.gate.handshake(p.gate.client(request))
	if over != nil {
		endConnection()
		p.turnAway(w, over)
		return
	}
	release := func() { endHandshake(); endConnection() }
	transport, challenge, err := relayproto.Accept(w, request)
	if err != nil {
		release()
		return
	}
	// The handler returns, which frees net/http's buffers for as long as the machine idles.
	s := &session{
		node: p.node, registry: p.registry, challenge: challenge, host: request.Host, since: time.Now().Round(0), endHandshake: endHandshake,
	}
	if !s.start(transport, release) {
		transport.Close()
		release()
	}
}

// turnAway refuses a request that is past a limit, and says when to come back.
func (p publicAPI) turnAway(w http.ResponseWriter, e *excess) {
	p.node.metrics.refused(e.why)
	seconds := int(math.Ceil(e.retry.Seconds()))
	w.Header().Set("Retry-After", fmt.Sprint(seconds))
	http.Error(w, fmt.Sprintf("%s: try again in %d s", e.text, seconds), http.StatusTooManyRequests)
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}
