package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"baton/client/relayproto"
	"baton/relay/store"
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
	closing  context.Context // ends every session
}

// ServeHTTP routes by the end of a path, so that it does not matter whether a
// proxy strips the prefix under which it serves the relay.
func (p publicAPI) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch path := request.URL.Path; {
	case strings.HasSuffix(path, relayproto.LinkPath):
		p.acceptLink(w, request)
	case strings.HasSuffix(path, relayproto.JoinPath) && request.Method == http.MethodPost:
		p.join(w, request)
	case strings.HasSuffix(path, healthPath):
		serveHealth(w, request)
	case strings.HasSuffix(path, readyPath):
		p.registry.serveReadiness(w, request)
	case strings.HasSuffix(path, "/"):
		fmt.Fprintln(w, "This is a Baton relay. Join it with `baton join` and this URL.")
	default:
		http.NotFound(w, request)
	}
}

func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (r *registry) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch {
	case r.draining.Load():
		http.Error(w, drainingText, http.StatusServiceUnavailable)
	case r.node.store.Lost():
		http.Error(w, store.ErrLost.Error(), http.StatusServiceUnavailable)
	case !r.node.store.Ready():
		http.Error(w, "the store is unreachable, or cannot write", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

const (
	drainingText = "the relay is shutting down"
	lostText     = "the relay has lost its data, and waits for its operator to restore it: your chats are safe, and this machine reconnects by itself"
)

// canServe refuses a machine of another version, and any while the store is lost.
func (p publicAPI) canServe(w http.ResponseWriter, request *http.Request) bool {
	switch err := relayproto.CheckVersion(w, request); {
	case errors.Is(err, relayproto.ErrNoLink): // no machine, so no cause for an alert
	case err != nil:
		p.node.metrics.refused(refusedVersion)
	case p.node.store.Lost():
		http.Error(w, lostText, http.StatusServiceUnavailable)
	default:
		return true
	}
	return false
}

func (p publicAPI) acceptLink(w http.ResponseWriter, request *http.Request) {
	if !p.canServe(w, request) {
		return
	}
	if p.registry.draining.Load() {
		http.Error(w, drainingText, http.StatusServiceUnavailable)
		return
	}
	handshake, release, over := p.gate.connect(p.closing, p.gate.client(request))
	if over != nil {
		p.turnAway(w, over)
		return
	}
	transport, challenge, err := relayproto.Accept(w, request, handshake.meter)
	if err != nil {
		release()
		return
	}
	// The handler returns, which frees net/http's buffers for as long as the machine idles.
	s := &session{
		node: p.node, registry: p.registry, challenge: challenge, host: request.Host, since: time.Now().Round(0), endHandshake: handshake.end,
	}
	s.start(p.closing, transport, release)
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
