package registry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/rawjson"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Sessions returns a page of summaries, most recently updated first.
func (g *Registry) Sessions(_ *chat.Call, p protocol.SessionsParams) (jsonrpc.Encoded, error) {
	listings := g.listings()
	if p.Cleared {
		forwards, err := g.cleared()
		if err != nil {
			return nil, err
		}
		for _, f := range forwards {
			listings = append(listings, listingOf(f.summary()))
		}
		slices.SortFunc(listings, listing.compare)
	}
	if p.Cursor != "" {
		var after listing
		if _, err := fmt.Sscanf(p.Cursor, "%d:%s", &after.updatedAt, &after.id); err != nil {
			return nil, protocol.Invalidf("cursor must be the nextCursor of an earlier page")
		}
		listings = slices.DeleteFunc(listings, func(l listing) bool { return l.compare(after) <= 0 })
	}
	page := []byte("{")
	if p.Limit > 0 && p.Limit < len(listings) {
		listings = listings[:p.Limit]
		last := listings[p.Limit-1]
		page = fmt.Appendf(page, `"nextCursor":"%d:%s",`, last.updatedAt, last.id)
	}
	summaries := make([][]byte, len(listings))
	for i, l := range listings {
		summaries[i] = l.summary
	}
	return rawjson.Array(append(page, `"sessions":`...), summaries, []byte("}")), nil
}

// Watch is [Registry.Sessions], and tells the caller of changes from then on.
func (g *Registry) Watch(r *chat.Call, p protocol.WatchParams) (jsonrpc.Encoded, error) {
	g.host.Watch(r.Client, p.Enabled == nil || *p.Enabled)
	return g.Sessions(r, p.SessionsParams)
}

// List lists the chats as ACP does.
func (g *Registry) List(r *chat.Call, _ protocol.Empty) (jsonrpc.Encoded, error) {
	cwd := gjson.GetBytes(r.Request.Params, "cwd").Str // ACP's own filter
	var entries [][]byte
	for _, l := range g.listings() {
		if cwd == "" || cwd == l.get("cwd").Str {
			entries = append(entries, fmt.Appendf(nil, `{"sessionId":%q,"cwd":%s,"title":%s,"updatedAt":%q,"_meta":{"acpmux":%s}}`,
				l.id, l.get("cwd").Raw, rawjson.Must(cmp.Or(l.get("title").Str, l.name)),
				time.UnixMilli(l.updatedAt).UTC().Format(time.RFC3339Nano), l.summary))
		}
	}
	return rawjson.Array([]byte(`{"sessions":`), entries, []byte("}")), nil
}

// Info describes a chat, or says where it went.
func (g *Registry) Info(r *chat.Call, p protocol.SessionRef) (protocol.Detail, error) {
	c, f, err := g.find(r.SessionKey())
	if f != nil {
		return protocol.Detail{Summary: f.summary(), Pending: []protocol.PermissionRequest{}, Offers: []protocol.Offer{}}, nil
	} else if err != nil {
		return protocol.Detail{}, err
	}
	return c.Info(r, p)
}

// Find is [Registry.Resolve], but says where a chat went whose old copy has been cleared.
func (g *Registry) Find(key string) (*chat.Chat, error) {
	c, _, err := g.find(key)
	return c, err
}

// find prefers a forward's whole id or name to the start of a chat's.
func (g *Registry) find(key string) (*chat.Chat, *forward, error) {
	c, err := g.Resolve(key)
	if err == nil && (c.ID() == key || c.About().Name == key) {
		return c, nil, nil
	}
	all, unreadable := g.cleared()
	g.home.Warn("cannot read where chats went", unreadable)
	if i := slices.IndexFunc(all, func(f forward) bool { return f.ID == key || f.Name == key }); i >= 0 {
		return nil, &all[i], chat.MovedError(all[i].Name, all[i].MovedTo)
	}
	return c, nil, err
}

// cleared returns the forwards that no chat hides.
func (g *Registry) cleared() ([]forward, error) {
	all, err := g.forwards.load()
	return slices.DeleteFunc(all, func(f forward) bool { return g.Get(f.ID) != nil }), err
}

// LatestByHarness returns the most recently updated chat of each harness.
func (g *Registry) LatestByHarness() map[string]*chat.Chat {
	latest := map[string]*chat.Chat{}
	for _, l := range g.listings() {
		if harness := l.get("harness").Str; latest[harness] == nil {
			latest[harness] = g.Get(l.id)
		}
	}
	return latest
}
