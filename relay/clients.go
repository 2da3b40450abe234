package relay

import (
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	// sightingInterval bounds how wrong "last seen" is after a node has died.
	sightingInterval = time.Hour
	// maxVersions bounds the series that machines can make a node keep, since each says what it likes.
	maxVersions = 32
)

var (
	plainVersion   = regexp.MustCompile(`^[\w.+-]{1,64}$`)
	releaseVersion = regexp.MustCompile(`^v?(\d{1,4}\.\d{1,4}\.\d{1,4})\b`)
)

// clients tell the operator which versions of baton connect, and when each machine last did.
type clients struct {
	node      *node
	connected *prometheus.GaugeVec
	versions  map[string]bool // that have a series; guarded by registry.mu
	swept     time.Time
}

func newClients(n *node) *clients {
	c := &clients{node: n, versions: map[string]bool{}, swept: time.Now()}
	c.connected = promauto.With(n.metrics.registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "baton_clients_connected", Help: "Machines connected to this node, by their release of baton.",
	}, []string{"version"})
	c.connected.WithLabelValues(c.series(""))
	return c
}

// versionOf returns what a machine says that it runs, unless that is no version.
func versionOf(said string) string { return plainVersion.FindString(said) }

func (c *clients) series(version string) string {
	release := releaseVersion.FindStringSubmatch(version)
	switch {
	case version == "":
		return "unknown"
	case release == nil || !c.versions[release[1]] && len(c.versions) == maxVersions:
		return "other"
	}
	c.versions[release[1]] = true
	return release[1]
}

// count notes a machine that comes or goes.
func (c *clients) count(m *member, delta float64) {
	c.connected.WithLabelValues(c.series(m.version)).Add(delta)
	c.note(m)
}

func (c *clients) note(m *member) { c.node.store.Sightings.Note(m.at.Account, m.at.Machine, m.version) }

// sweep notes the machines that stay.
func (c *clients) sweep(r *registry) {
	if time.Since(c.swept) < sightingInterval {
		return
	}
	c.swept = time.Now()
	for _, s := range r.all() {
		c.note(s.member)
	}
}
