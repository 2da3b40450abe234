package store

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

const parkedSubjects = "baton.parked."

var pageFormat = durable.Format[move.Page]{Name: "baton.relay.page", Version: 1}

// A Pass is the place for one move's sealed description and pages.
type Pass struct {
	store  *Store
	prefix string
}

// Pass returns the place for a move's parked pass.
func (s *Store) Pass(m trust.Move) Pass { return Pass{s, parkedSubjects + moveKey(m) + "."} }

// PutDescription stores the sealed description of the chat.
func (p Pass) PutDescription(ctx context.Context, data []byte) error {
	return p.put(ctx, "chat", move.Page{Data: data})
}

// Description returns what PutDescription stored.
func (p Pass) Description(ctx context.Context) ([]byte, error) {
	page, err := p.get(ctx, "chat")
	return page.Data, err
}

// PutPage stores a page. Pages must be stored in order.
func (p Pass) PutPage(ctx context.Context, page move.Page) error {
	return p.put(ctx, "page."+strconv.Itoa(page.Index), page)
}

// Page returns a stored page.
func (p Pass) Page(ctx context.Context, index int) (move.Page, error) {
	return p.get(ctx, "page."+strconv.Itoa(index))
}

// LastPage returns the page that was stored last.
func (p Pass) LastPage(ctx context.Context) (move.Page, error) { return p.get(ctx, "page.*") }

// DropPages deletes the pages.
func (p Pass) DropPages(ctx context.Context) error {
	return p.store.parked.Purge(ctx, jetstream.WithPurgeSubject(p.prefix+"page.*"))
}

// Drop deletes the pages and the description.
func (p Pass) Drop(ctx context.Context) error {
	return p.store.parked.Purge(ctx, jetstream.WithPurgeSubject(p.prefix+">"))
}

func (p Pass) put(ctx context.Context, name string, page move.Page) error {
	text, err := pageFormat.Marshal(page)
	if err == nil {
		_, err = p.store.js.Publish(ctx, p.prefix+name, wire.JoinFrame(protocol.Frame{Text: text, Page: page.Data}))
	}
	return err
}

func (p Pass) get(ctx context.Context, name string) (move.Page, error) {
	message, err := p.store.parked.GetLastMsgForSubject(ctx, p.prefix+name)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return move.Page{}, ErrNotFound
	} else if err != nil {
		return move.Page{}, err
	}
	frame, err := wire.SplitFrame(message.Data)
	if err != nil {
		return move.Page{}, err
	}
	page, err := pageFormat.Unmarshal(frame.Text)
	page.Data = frame.Page
	return page, err
}
