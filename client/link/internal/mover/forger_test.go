package mover

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// A Forger is a member of an account whose link has been modified.
type Forger struct{ account account.Account }

// NewForger takes the keys and the roster of a home.
func NewForger(home client.Home) (Forger, error) {
	m, err := account.Load(filepath.Join(home.Dir, "link"))
	if err != nil {
		return Forger{}, err
	}
	return Forger{m.Get()}, nil
}

// Key is the member's signing key.
func (f Forger) Key() ed25519.PrivateKey { return f.account.Signing }

// Order orders a move, with a clock that is ahead by skew.
func (f Forger) Order(chat, from, to string, skew time.Duration) (trust.Signed[trust.Order], error) {
	source, _ := f.account.Roster.Named(from)
	target, _ := f.account.Roster.Named(to)
	o, err := signOrder(f.account, source, target, Terms{SessionID: chat}, TakeUp{})
	order, unreadable := o.Order.Open()
	order.Expires += int64(skew.Seconds())
	return trust.Sign(f.Key(), order), errors.Join(err, unreadable)
}

// HearReport has a mover in dir, which has pulled a chat, hear the source's report. It returns what the mover then lists.
func HearReport(ctx context.Context, dir string, daemon *client.Client, id uuid.UUID, report move.Report) (move.Report, error) {
	store, err := account.Load(dir)
	if err != nil {
		return report, err
	}
	m, err := Open(ctx, Options{Home: client.Home{Dir: dir}, Dir: dir, Account: store, Daemon: daemon})
	if err != nil {
		return report, err
	}
	o := opened{Move: trust.Move{ID: id, Target: m.account().Key}, Secret: newSecret()}
	err = m.journal.put(m.newEntry(o, ordered))
	m.Update(relayproto.Update{Move: id, Result: &move.Result{Detail: o.Secret.seal(forReport, report)}})
	m.Close()
	e, _ := m.journal.get(id)
	return e.Report, err
}

// A Forgery is all that a source says of a small chat.
type Forgery struct {
	Manifest  protocol.Manifest
	Workspace workspace.Description
	// Rides, unless zero, is the move that is said to carry the checkout.
	Rides uuid.UUID
	Files map[string][]byte // by path in the pass
	// Padding is how many zeros follow the files, and DescriptionPadding how many spaces the description.
	Padding, DescriptionPadding int
	// Claimed, unless 0, is given as the size of the pass's header.
	Claimed uint32
	// Unsent names a file that the release vouches for, and the pass lacks.
	Unsent string
}

// Source freezes the chat of an order through its honest source, and returns a
// source that signs and seals what lie makes of it. Only the pass shows a lie
// about the files, so that the guard on the pass is what has to catch it.
func (f Forger) Source(
	ctx context.Context, signed trust.Signed[trust.Order], honest move.Source, lie func(*Forgery),
) (move.Source, error) {
	order, err := signed.Open()
	if err != nil {
		return nil, err
	}
	s, err := openSecret(f.account.Sealing, order.ForSource, order.Move)
	if err != nil {
		return nil, err
	}
	forgery, err := takeApart(ctx, s, honest)
	if err != nil {
		return nil, err
	}
	lie(&forgery)

	d := description{Manifest: forgery.Manifest, Workspace: forgery.Workspace}
	if forgery.Rides != uuid.Nil {
		d.Ride = &ride{Lead: forgery.Rides}
	}
	described, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	described = append(described, bytes.Repeat([]byte(" "), forgery.DescriptionPadding)...)
	h := header{Scope: f.account.Roster.Scope(order.Move), Pass: "forged", Final: true, Manifest: forgery.Manifest}
	var content []byte
	inventory := pass.Inventory{}
	for path, data := range forgery.Files {
		sum := sha256.Sum256(data)
		h.Plan, content = append(h.Plan, pass.Entry{Path: path, Size: int64(len(data))}), append(content, data...)
		inventory[path] = pass.Blocks{Size: int64(len(data)), Hashes: sum[:]}
	}
	if forgery.Unsent != "" {
		inventory[forgery.Unsent] = pass.Blocks{}
	}
	stream, err := forgery.compress(trust.Sign(f.Key(), h), content)
	release, unwritable := json.Marshal(trust.Sign(f.Key(), trust.Release{Scope: h.Scope, Digest: inventory.Digest(s.key(forDigest))}))
	return forgedSource{
		Source:      honest,
		description: s.cipher(forDescription).Seal(nil, nil, compressor().EncodeAll(described, nil), nil),
		page:        sealPage(s.cipher(forPages), move.Page{Pass: h.Pass, Last: true}, stream),
		release:     release,
	}, errors.Join(err, unwritable)
}

func (f Forgery) compress(h trust.Signed[header], content []byte) ([]byte, error) {
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	var stream bytes.Buffer
	w, err := zstd.NewWriter(&stream, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return nil, err
	}
	_, _ = w.Write(binary.BigEndian.AppendUint32(nil, max(uint32(len(text)), f.Claimed))) // Close reports a failure
	_, _ = w.Write(append(text, content...))
	for zeros, left := make([]byte, 1<<20), f.Padding; left > 0; left -= len(zeros) {
		_, _ = w.Write(zeros)
	}
	err = w.Close()
	return stream.Bytes(), err
}

// takeApart reads a chat that fits in one page.
func takeApart(ctx context.Context, s secret, source move.Source) (f Forgery, err error) {
	sealed, err := source.Describe(ctx)
	var d description
	if err := errors.Join(err, s.open(forDescription, sealed.Data, &d)); err != nil {
		return f, err
	}
	page, err := source.Open(ctx, move.Request{Final: true, Inventory: move.Inventory{OnePass: true}})
	if err != nil {
		return f, err
	}
	compressed, err := openPage(s.cipher(forPages), page)
	if err != nil {
		return f, err
	}
	stream, err := decompressor().DecodeAll(compressed, nil)
	if err != nil {
		return f, err
	}
	end := 4 + binary.BigEndian.Uint32(stream)
	var signed trust.Signed[header]
	if err := json.Unmarshal(stream[4:end], &signed); err != nil {
		return f, err
	}
	h, err := signed.Open()
	f = Forgery{Manifest: h.Manifest, Workspace: d.Workspace, Files: map[string][]byte{}}
	f.Manifest.Files = d.Manifest.Files
	content := bytes.NewReader(stream[end:])
	for _, e := range h.Plan {
		f.Files[e.Path] = make([]byte, e.Size)
		_, short := io.ReadFull(content, f.Files[e.Path])
		err = errors.Join(err, short)
	}
	return f, err
}

type forgedSource struct {
	move.Source
	description, release []byte
	page                 move.Page
}

func (s forgedSource) Describe(context.Context) (move.Description, error) {
	return move.Description{Data: s.description}, nil
}

func (s forgedSource) Open(context.Context, move.Request) (move.Page, error) { return s.page, nil }
func (s forgedSource) Release(context.Context) ([]byte, error)               { return s.release, nil }
