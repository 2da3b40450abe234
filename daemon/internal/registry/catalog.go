package registry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// A catalog, named by its path, lets a daemon list its chats without opening them. It
// holds the chats that were at rest when a daemon last closed. A chat is struck
// off before it is opened, so what is left holds after a crash too. After the
// header, each line is an id, a name, a time and a summary, with tabs between,
// or an id alone, which strikes that chat off.
type catalog string

const catalogFile = "catalog"

var catalogFormat = durable.Format[protocol.Empty]{Name: "baton.catalog", Version: 1}

// A listing is a chat as lists need it.
type listing struct {
	id, name  string
	updatedAt int64
	summary   []byte // a protocol.Summary
}

func listingOf(s protocol.Summary) listing {
	return listing{s.SessionID, s.Name, s.UpdatedAt, rawjson.Must(s)}
}

func (l listing) compare(other listing) int {
	return cmp.Or(cmp.Compare(other.updatedAt, l.updatedAt), strings.Compare(other.id, l.id))
}

func (l listing) get(member string) gjson.Result { return gjson.GetBytes(l.summary, member) }

func (c catalog) load() (map[string]listing, error) {
	data, err := os.ReadFile(string(c))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// A daemon that was killed may have struck a chat off and not flushed that.
	return parseCatalog(data), durable.SyncPath(string(c))
}

// parseCatalog skips what it cannot read: those chats are opened instead.
func parseCatalog(data []byte) map[string]listing {
	header, rest, _ := bytes.Cut(data, []byte("\n"))
	if _, err := catalogFormat.Unmarshal(header); err != nil {
		return nil
	}
	catalog := make(map[string]listing, bytes.Count(rest, []byte("\n")))
	for line := range bytes.Lines(rest) {
		f := bytes.SplitN(bytes.TrimSpace(line), []byte("\t"), 4)
		id := string(f[0])
		if len(f) < 4 || !bytes.HasSuffix(line, []byte("}\n")) {
			delete(catalog, id)
		} else if updatedAt, err := strconv.ParseInt(string(f[2]), 10, 64); err == nil {
			catalog[id] = listing{id, string(f[1]), updatedAt, f[3]}
		}
	}
	return catalog
}

// strikeOff takes a chat out of the catalog on disk, before it changes.
func (c catalog) strikeOff(id string) error {
	f, err := os.OpenFile(string(c), os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		_, err = f.WriteString("\n" + id + "\n") // the line before may be torn
		err = errors.Join(err, durable.Sync(f), f.Close())
	}
	if err != nil {
		return durable.RemoveAll(string(c)) // which a full disk still allows
	}
	return nil
}

func (c catalog) save(listings []listing) error {
	data, _ := catalogFormat.Marshal(protocol.Empty{}) // which always encodes
	for _, l := range listings {
		data = fmt.Appendf(data, "%s\t%s\t%d\t%s\n", l.id, l.name, l.updatedAt, l.summary)
	}
	return durable.WriteFile(string(c), data)
}
