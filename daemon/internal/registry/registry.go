// Package registry has all the chats of a daemon: it lists, finds, makes and removes
// them, and opens each on first use.
//
//	registry  by id and by name            create     new, fork, adopt
//	names     which are valid and free     lifecycle  rename, delete, replace
//	list      lists, and one chat's info   relocate   a folder's chats to another
//	catalog   chats at rest, on disk       leftovers  what gc clears
//	forward   where a cleared chat went    wait       until a chat is in a state
//
// The registry's mutex is taken after [home.Home.LockChat], and before any chat's.
package registry

import (
	"os"
	"slices"
	"strings"
	"sync"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A Registry is the chats of one daemon.
type Registry struct {
	host      *chat.Host
	home      *home.Home
	harnesses *harness.Set
	catalog   catalog
	forwards  forwards

	mu      sync.Mutex
	entries map[string]*entry
	names   map[string]string // to the id; also reserved for chats about to appear
}

// New returns a registry that is empty until [Registry.Load].
func New(host *chat.Host) *Registry {
	h := host.Home
	return &Registry{host: host, home: h, harnesses: host.Harnesses, catalog: catalog(h.Path(catalogFile)), forwards: forwards{h}}
}

// An entry is an open chat, or else its listing from the catalog.
type entry struct {
	listing
	chat *chat.Chat
}

func (e entry) current() listing {
	if e.chat != nil {
		return listingOf(e.chat.Summary())
	}
	return e.listing
}

// Load lists the chats on disk, opens those that the catalog does not have, and starts their queues.
func (g *Registry) Load() error {
	catalog, err := g.catalog.load()
	if err != nil {
		return err
	}
	folders, err := os.ReadDir(g.home.Path(home.SessionsDir))
	g.entries, g.names = make(map[string]*entry, len(folders)), make(map[string]string, len(folders))
	for _, folder := range folders {
		id := folder.Name()
		e := &entry{listing: catalog[id]}
		if e.id == "" {
			if !folder.IsDir() || !chat.Exists(g.home.ChatDir(id)) {
				continue // its creation was never acknowledged
			}
			e.chat = chat.Open(g.host, id)
			e.id, e.name = id, e.chat.About().Name
		}
		g.entries[id], g.names[e.name] = e, id
	}
	for id := range catalog {
		if g.entries[id] == nil && err == nil { // removed by hand, and may arrive again
			err = g.StrikeOff(id)
		}
	}
	if err != nil {
		return err
	}
	opened := g.Opened()
	for _, c := range opened {
		c.Advance()
	}
	g.home.Tasks.Go(func() { // frees their descriptors, and spares the next start the same folding
		for _, c := range opened {
			c.Rest()
		}
	})
	return nil
}

// SaveCatalog closes the chats, and spares the next daemon the opening of those at rest.
func (g *Registry) SaveCatalog() error {
	var listings []listing
	for _, e := range g.snapshot() {
		if e.chat == nil || e.chat.Rest() {
			listings = append(listings, e.current())
		}
	}
	return g.catalog.save(listings)
}

// StrikeOff says that a chat's folder is about to change while the chat is not open.
func (g *Registry) StrikeOff(id string) error { return g.catalog.strikeOff(id) }

// add lists a chat under the name reserved for it, in place of any older copy.
func (g *Registry) add(c *chat.Chat, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.entries[c.ID()]; old != nil {
		delete(g.names, old.name)
	}
	g.entries[c.ID()], g.names[name] = &entry{listing{id: c.ID(), name: name}, c}, c.ID()
}

// Get returns the chat with exactly this id, or nil.
func (g *Registry) Get(id string) *chat.Chat {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.getLocked(id)
}

func (g *Registry) getLocked(id string) *chat.Chat {
	e := g.entries[id]
	if e == nil {
		return nil
	}
	if e.chat == nil {
		g.home.Warn("cannot update the catalog", g.StrikeOff(id))
		e.chat, e.summary = chat.Open(g.host, id), nil
	}
	return e.chat
}

// Resolve finds a chat by id, by name, by a unique prefix of either, or by its title.
func (g *Registry) Resolve(key string) (*chat.Chat, error) {
	if key == "" {
		return nil, protocol.Invalidf("sessionId is missing: name a chat by its id or its name")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range []string{key, g.names[key]} {
		if c := g.getLocked(id); c != nil {
			return c, nil
		}
	}
	var matches []string
	for id, e := range g.entries {
		if strings.HasPrefix(id, key) || strings.HasPrefix(e.name, key) {
			matches = append(matches, e.name)
		}
	}
	if len(matches) == 0 {
		matches = g.titledLocked(key)
	}
	slices.Sort(matches)
	switch len(matches) {
	case 0:
		return nil, chat.NotFound(key)
	case 1:
		return g.getLocked(g.names[matches[0]]), nil
	}
	return nil, protocol.Invalidf("%q matches %d chats, such as %s and %s: type more of it", key, len(matches), matches[0], matches[1])
}

// titledLocked names the chats whose title the key stands for.
func (g *Registry) titledLocked(key string) (names []string) {
	for _, e := range g.entries {
		if protocol.TitleFits(e.current().get("title").Str, key) {
			names = append(names, e.name)
		}
	}
	return names
}

func (g *Registry) snapshot() []entry {
	g.mu.Lock()
	defer g.mu.Unlock()
	entries := make([]entry, 0, len(g.entries))
	for _, e := range g.entries {
		entries = append(entries, *e)
	}
	return entries
}

// Opened returns the chats that are open. The others are at rest.
func (g *Registry) Opened() (chats []*chat.Chat) {
	for _, e := range g.snapshot() {
		if e.chat != nil {
			chats = append(chats, e.chat)
		}
	}
	return chats
}

// listings describes every chat without opening any, most recently updated first.
func (g *Registry) listings() []listing {
	entries := g.snapshot()
	listings := make([]listing, len(entries))
	for i, e := range entries {
		listings[i] = e.current()
	}
	slices.SortFunc(listings, listing.compare)
	return listings
}

// OwnerOf names the chat, other than except, whose agent has this session.
func (g *Registry) OwnerOf(family, agentSessionID, except string) (name string, ok bool) {
	for _, l := range g.listings() {
		if l.id != except && l.get("agentSessionId").Str == agentSessionID && l.get("family").Str == family &&
			!l.get("movedTo").Exists() {
			return l.name, true
		}
	}
	return "", false
}

// Len counts the chats.
func (g *Registry) Len() int { return len(g.snapshot()) }
