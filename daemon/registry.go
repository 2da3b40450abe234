package daemon

import (
	"os"
	"slices"
	"strings"
	"sync"

	"baton/daemon/protocol"
)

// A registry knows every chat by id and name, and opens each on first use.
type registry struct {
	daemon *Daemon

	mu      sync.Mutex
	entries map[string]*entry
	names   map[string]string // to the id; also reserved for chats about to appear
}

// An entry is an open chat, or else its listing from the catalog.
type entry struct {
	listing
	chat *chat
}

// load lists the chats on disk, and opens those that the catalog does not vouch for.
func (r *registry) load() error {
	catalog, err := r.daemon.loadCatalog()
	if err != nil {
		return err
	}
	folders, err := os.ReadDir(r.daemon.path(sessionsDir))
	r.entries, r.names = make(map[string]*entry, len(folders)), make(map[string]string, len(folders))
	for _, folder := range folders {
		id := folder.Name()
		e := &entry{listing: catalog[id]}
		if e.id == "" {
			if !folder.IsDir() || !exists(r.daemon.path(sessionsDir, id, metaFile)) {
				continue // its creation was never acknowledged
			}
			e.chat = r.daemon.openChat(id)
			e.id, e.name = id, e.chat.about().Name
		}
		r.entries[id], r.names[e.name] = e, id
	}
	for id := range catalog {
		if r.entries[id] == nil && err == nil { // removed by hand, and may arrive again
			err = r.daemon.strikeOff(id)
		}
	}
	return err
}

// add lists a chat under the name reserved for it, in place of any older copy.
func (r *registry) add(c *chat, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.entries[c.id]; old != nil {
		delete(r.names, old.name)
	}
	r.entries[c.id], r.names[name] = &entry{listing{id: c.id, name: name}, c}, c.id
}

func (r *registry) remove(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.names, r.entries[id].name)
	delete(r.entries, id)
}

// get returns the chat with exactly this id, or nil.
func (r *registry) get(id string) *chat {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.getLocked(id)
}

func (r *registry) getLocked(id string) *chat {
	e := r.entries[id]
	if e == nil {
		return nil
	}
	if e.chat == nil {
		r.daemon.warn("cannot update the catalog", r.daemon.strikeOff(id))
		e.chat, e.summary = r.daemon.openChat(id), nil
	}
	return e.chat
}

// resolve finds a chat by id, by name, or by a unique prefix of either.
func (r *registry) resolve(key string) (*chat, error) {
	if key == "" {
		return nil, invalid("sessionId is missing: name a chat by its id or its name")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range []string{key, r.names[key]} {
		if c := r.getLocked(id); c != nil {
			return c, nil
		}
	}
	var matches []string
	for id, e := range r.entries {
		if strings.HasPrefix(id, key) || strings.HasPrefix(e.name, key) {
			matches = append(matches, e.name)
		}
	}
	slices.Sort(matches)
	switch len(matches) {
	case 0:
		return nil, noSuchChat(key)
	case 1:
		return r.getLocked(r.names[matches[0]]), nil
	}
	return nil, invalid("%q matches %d chats, such as %s and %s: type more of it", key, len(matches), matches[0], matches[1])
}

func noSuchChat(key string) error {
	return protocol.Errorf(protocol.CodeNotFound, "no session matches %.200q", key)
}

func (r *registry) snapshot() []entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := make([]entry, 0, len(r.entries))
	for _, e := range r.entries {
		entries = append(entries, *e)
	}
	return entries
}

func (r *registry) loaded() (chats []*chat) {
	for _, e := range r.snapshot() {
		if e.chat != nil {
			chats = append(chats, e.chat)
		}
	}
	return chats
}

// listings describes every chat without opening any, most recently updated first.
func (r *registry) listings() []listing {
	entries := r.snapshot()
	listings := make([]listing, len(entries))
	for i, e := range entries {
		listings[i] = e.listing
		if e.chat != nil {
			listings[i] = listingOf(e.chat.summary())
		}
	}
	slices.SortFunc(listings, listing.compare)
	return listings
}
