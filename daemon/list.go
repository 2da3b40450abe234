package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

func (d *Daemon) sessions(r *call, p protocol.SessionsParams) (jsonrpc.Encoded, error) {
	if err := r.awaitRoom(); err != nil {
		return nil, err
	}
	listings := d.chats.listings()
	if p.Cleared {
		forwards, err := d.forwards()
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
			return nil, invalid("cursor must be the nextCursor of an earlier page")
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
	return append(appendArray(append(page, `"sessions":`...), summaries), '}'), nil
}

func (d *Daemon) watch(r *call, p protocol.WatchParams) (jsonrpc.Encoded, error) {
	d.setWatching(r.client, p.Enabled == nil || *p.Enabled)
	return d.sessions(r, p.SessionsParams)
}

func (d *Daemon) list(r *call, _ protocol.Empty) (jsonrpc.Encoded, error) {
	if err := r.awaitRoom(); err != nil {
		return nil, err
	}
	cwd := gjson.GetBytes(r.Params, "cwd").Str // ACP's own filter
	var entries [][]byte
	for _, l := range d.chats.listings() {
		if cwd == "" || cwd == l.get("cwd").Str {
			entries = append(entries, fmt.Appendf(nil, `{"sessionId":%q,"cwd":%s,"title":%s,"updatedAt":%q,"_meta":{"acpmux":%s}}`,
				l.id, l.get("cwd").Raw, mustJSON(cmp.Or(l.get("title").Str, l.name)),
				time.UnixMilli(l.updatedAt).UTC().Format(time.RFC3339Nano), l.summary))
		}
	}
	return append(appendArray([]byte(`{"sessions":`), entries), '}'), nil
}
