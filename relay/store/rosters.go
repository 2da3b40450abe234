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
	verified
	stamp stamp
}

// verified is an account whose roster's signatures have been checked.
type verified struct {
	account
	roster trust.Roster
}

func verifyAccount(data []byte) (v verified, err error) {
	if v.account, err = accountFormat.Unmarshal(data); err == nil && v.Removed.IsZero() {
		v.roster, err = v.Roster.Verify()
	}
	return v, err
}

// A stamp tells one write of a record from any other. Revisions alone start again if the stream does.
type stamp struct {
	revision uint64
	written  int64
}

func stampOf(record jetstream.KeyValueEntry) stamp {
	return stamp{record.Revision(), record.Created().UnixNano()}
}

func (c *rosterCache) read(id trust.Hash, record jetstream.KeyValueEntry) (verified, error) {
	c.mu.Lock()
	known := c.rosters[id]
	c.mu.Unlock()
	if known.stamp == stampOf(record) {
		return known.verified, nil
	}
	a, err := verifyAccount(record.Value())
	if err != nil {
		return verified{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rosters == nil || c.entries > cachedEntries {
		c.rosters, c.entries = map[trust.Hash]cachedRoster{}, 0
		time.AfterFunc(cacheTime, c.clear)
	}
	c.entries += a.roster.Len() - c.rosters[id].roster.Len()
	c.rosters[id] = cachedRoster{a, stampOf(record)}
	return a, nil
}

func (c *rosterCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rosters = nil
}
