package store

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/durable"
	"baton/daemon/jsonrpc"
)

const parkedSubjects = "baton.parked."

var pageFormat = durable.Format[Page]{Name: "baton.relay.page", Version: 1}

// A Page is a page as it is parked.
type Page struct {
	move.Page
	// Stored is the [PageCost] of this page and the earlier ones.
	Stored int64 `json:"stored"`
}

// PageCost is what a page takes of a quota: its bytes, and the record around them.
func PageCost(p move.Page) int64 { return int64(len(p.Data) + len(p.Pass) + 512) }

// Passes are what is parked for targets that are offline.
type Passes struct {
	backend *backend
	stream  jetstream.Stream
	moves   *Moves
	limit   int64 // 0 is as much as fits
}

// A Pass is the place for one move's sealed description and pages.
type Pass struct {
	passes *Passes
	prefix string
}

// Of returns the place for a move's parked pass.
func (s *Passes) Of(m trust.Move) Pass { return Pass{s, parkedSubjects + moveKey(m) + "."} }

// CheckRoom returns [ErrFull] if the store is known to have no room for size more bytes.
func (s *Passes) CheckRoom(size int64) error {
	room := s.limit
	for _, m := range s.moves.All() {
		room -= m.ParkedBytes()
	}
	if s.limit > 0 && size > room {
		return fmt.Errorf("%w: it has %d bytes left of its limit of %d, and %d are needed", ErrFull, max(room, 0), s.limit, size)
	}
	return s.backend.embedded.checkRoom(size)
}

// Capacity is how many parked bytes the store can hold, given those that it has,
// or 0 if that is not known.
func (s *Passes) Capacity(parked int64) int64 {
	if room, known := s.backend.embedded.room(); known && (s.limit == 0 || parked+room < s.limit) {
		return parked + room
	}
	return s.limit
}

// PutDescription stores the sealed description of the chat.
func (p Pass) PutDescription(ctx context.Context, data []byte) error {
	return p.put(ctx, "chat", Page{Page: move.Page{Data: data}})
}

// Description returns what PutDescription stored.
func (p Pass) Description(ctx context.Context) ([]byte, error) {
	page, err := p.get(ctx, "chat")
	return page.Data, err
}

// PutPage stores a page. Pages must be stored in order.
func (p Pass) PutPage(ctx context.Context, page Page) error {
	return p.put(ctx, "page."+strconv.Itoa(page.Index), page)
}

// Page returns a stored page.
func (p Pass) Page(ctx context.Context, index int) (Page, error) {
	return p.get(ctx, "page."+strconv.Itoa(index))
}

// LastPage returns the page that was stored last.
func (p Pass) LastPage(ctx context.Context) (Page, error) { return p.get(ctx, "page.*") }

// DropPages deletes the pages.
func (p Pass) DropPages(ctx context.Context) error { return p.passes.purge(ctx, p.prefix+"page.*") }

// Drop deletes the pages and the description.
func (p Pass) Drop(ctx context.Context) error { return p.passes.purge(ctx, p.prefix+">") }

func (s *Passes) purge(ctx context.Context, subjects string) error {
	return s.backend.write(ctx, func(ctx context.Context) error { return s.stream.Purge(ctx, jetstream.WithPurgeSubject(subjects)) })
}

func (p Pass) put(ctx context.Context, name string, page Page) error {
	text, err := pageFormat.Marshal(page)
	if err != nil {
		return err
	}
	data := relayproto.JoinFrame(jsonrpc.Frame{Text: text, Page: page.Data})
	b := p.passes.backend
	if err := b.embedded.checkRoom(int64(len(data))); err != nil {
		return err
	}
	err = b.write(ctx, func(ctx context.Context) error {
		_, err := b.js.Publish(ctx, p.prefix+name, data)
		return err
	})
	if hasCode(err, codeStoreFailed, codeNoResources, codeAccountFull) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

func (p Pass) get(ctx context.Context, name string) (Page, error) {
	message, err := fetch(ctx, p.passes.backend, p.passes.stream.GetLastMsgForSubject, p.prefix+name)
	if err != nil {
		return Page{}, err
	}
	frame, err := relayproto.SplitFrame(message.Data)
	if err != nil {
		return Page{}, err
	}
	page, err := pageFormat.Unmarshal(frame.Text)
	page.Data = frame.Page
	return page, err
}
