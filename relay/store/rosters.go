package store

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
)

const (
	// cachedEntries bounds a rosterCache to some 60 MB.
	cachedEntries = 16 << 10
	// cacheTime covers the logins after a restart, and leaves idle accounts no memory.
	cacheTime = 30 * time.Second
)

// A rosterCache spares decoding a roster and checking its signatures at every
// call. It is never stale: each use comes with the record as it is stored now.
type rosterCache struct {
	mu      sync.Mutex
	rosters map[trust.Hash]cachedRoster
	entries int
}

type cachedRoster struct {
	trust.Roster
	revision uint64
	written  time.Time // revisions start again if the stream does
}

func (c *rosterCache) read(id trust.Hash, record jetstream.KeyValueEntry) (trust.Roster, error) {
	c.mu.Lock()
	known := c.rosters[id]
	c.mu.Unlock()
	if known.revision == record.Revision() && known.written.Equal(record.Created()) {
		return known.Roster, nil
	}
	a, err := decodeAccount(record.Value())
	if err != nil {
		return trust.Roster{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rosters == nil || c.entries > cachedEntries {
		c.rosters, c.entries = map[trust.Hash]cachedRoster{}, 0
		time.AfterFunc(cacheTime, c.clear)
	}
	c.entries += a.Roster.Len() - c.rosters[id].Len()
	c.rosters[id] = cachedRoster{a.Roster, record.Revision(), record.Created()}
	return a.Roster, nil
}

func (c *rosterCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rosters = nil
}
