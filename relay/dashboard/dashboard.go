// Package dashboard owns the operator's page and the JSON API behind it. What it
// keeps and what it sends are bounded, however many machines and moves there are.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"time"

	"baton/relay/cluster"
	"baton/relay/store"
)

// The paths of the API.
const (
	OverviewPath = "/api/overview"
	MachinesPath = "/api/machines"
)

// How much history a [Dashboard] has use for.
const (
	Memory = 24 * time.Hour
	Rows   = 50 // of any one list
)

// patience bounds a request's wait for other nodes.
const patience = time.Second

// A Relay is all nodes of a relay, as one of them sees them.
type Relay interface {
	URL() string
	// Ready reports whether the store can be reached.
	Ready() bool
	Unsettled(context.Context) []store.Move
	// Absent reports whether it is certain that no node has the machine.
	Absent(context.Context, cluster.Address) bool
	Nodes() []cluster.Node
	Census(context.Context, cluster.Query) cluster.Census
}

// A Dashboard shows a relay.
type Dashboard struct {
	relay   Relay
	started time.Time

	mu        sync.Mutex
	recent    []store.Ended // newest first
	timelines map[string]*timeline
}

// New returns a dashboard with no history.
func New(relay Relay) *Dashboard {
	return &Dashboard{relay: relay, started: time.Now(), timelines: map[string]*timeline{
		"5m":  newTimeline(5*time.Minute, 5*time.Second),
		"1h":  newTimeline(time.Hour, time.Minute),
		"24h": newTimeline(Memory, 30*time.Minute),
	}}
}

// Ended adds a move to the history.
func (d *Dashboard) Ended(e store.Ended) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recent = slices.Insert(d.recent[:min(len(d.recent), Rows-1)], 0, e)
	for _, t := range d.timelines {
		t.at(e.At).count(e)
		// Of the time before it ran, a node knows only what the ended moves carried.
		if e.At.Before(d.started) {
			t.at(e.At).WireBytes += e.Progress.Wire
		}
	}
}

// Relayed adds bytes that some node has just carried.
func (d *Dashboard) Relayed(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.timelines {
		t.at(time.Now()).WireBytes += bytes
	}
}

func respond(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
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
