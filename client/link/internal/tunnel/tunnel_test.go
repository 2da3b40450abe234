package tunnel

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

// A hop is a relay in one direction. It reorders segments and keeps what it saw.
type hop struct {
	ctx  context.Context
	from trust.Key
	to   *Switch
	back *hop
	// delay is the time of each way, and cut makes it refuse.
	delay time.Duration
	cut   atomic.Bool

	mu   sync.Mutex
	seen []byte
}

func (h *hop) Context() context.Context { return h.ctx }

func (h *hop) Call(ctx context.Context, _ string, params, _ any) error {
	segment := params.(relayproto.Segment)
	h.mu.Lock()
	h.seen = append(h.seen, segment.Data...)
	h.mu.Unlock()
	time.Sleep(time.Duration(window-segment.Index%window) * 100 * time.Microsecond)
	time.Sleep(h.delay)
	defer time.Sleep(h.delay)
	if h.cut.Load() {
		return protocol.Errorf(protocol.CodeRefused, "cut")
	}
	segment.Peer = h.from
	if err := h.to.Deliver(ctx, h.back, segment); err != nil {
		return protocol.Errorf(protocol.CodeInternal, "%v", err)
	}
	return nil
}

func newSwitch(t *testing.T, seed byte) *Switch {
	s := &Switch{
		Key: func() ed25519.PrivateKey { return newKey(seed) }, Log: slog.New(slog.DiscardHandler),
		Services: map[string]func(net.Conn){"echo": func(conn net.Conn) { _, _ = io.Copy(conn, conn) }},
	}
	t.Cleanup(s.Wait)
	return s
}

// connect returns a way from machine 1 to an echo on machine 2, which hold the keys with these seeds.
func connect(ctx context.Context, t *testing.T, nearSeed, farSeed byte) (dial func() (net.Conn, error), out *hop) {
	near, far := newSwitch(t, nearSeed), newSwitch(t, farSeed)
	out = &hop{ctx: ctx, from: trust.KeyOf(newKey(1)), to: far}
	out.back = &hop{ctx: ctx, from: trust.KeyOf(newKey(2)), to: near, back: out}
	return func() (net.Conn, error) { return near.Dial(t.Context(), out, out.back.from, "echo") }, out
}

func TestBytesCrossInOrderAndUnread(t *testing.T) {
	dial, relay := connect(t.Context(), t, 1, 2)
	conn, err := dial()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sent := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go conn.Write(sent) //nolint:errcheck // the read below fails if this does
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the echo differs: %v", err)
	}
	relay.mu.Lock()
	defer relay.mu.Unlock()
	if len(relay.seen) < len(sent) || bytes.Contains(relay.seen, sent[:32]) {
		t.Errorf("the relay saw %d bytes, or could read them", len(relay.seen))
	}
}

func TestEachEndMustHoldItsKey(t *testing.T) {
	dial, _ := connect(t.Context(), t, 1, 3)
	if _, err := dial(); !errors.Is(err, errImpostor) {
		t.Errorf("dialling an impostor: %v", err)
	}

	dial, _ = connect(t.Context(), t, 3, 2)
	conn, err := dial()
	if err == nil { // in TLS 1.3 a client learns of its refusal with the first read
		defer conn.Close()
		_, _ = conn.Write([]byte("x"))
		_, err = conn.Read(make([]byte, 1))
	}
	if err == nil {
		t.Error("an impostor was served")
	}
}

func TestTunnelsAreBoundedAndEndWithTheirConnection(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	dial, _ := connect(ctx, t, 1, 2)
	var last net.Conn
	for range maxTunnels {
		var err error
		if last, err = dial(); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := dial(); !errors.Is(err, errTooMany) {
		t.Errorf("past the limit: %v", err)
	}
	hangUp()
	if _, err := last.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("read after the hang-up: %v", err)
	}
}

const roundTrip = 40 * time.Millisecond

// distant is two machines a round trip apart, on a simulated clock.
type distant struct {
	t      *testing.T
	near   *Switch
	out    *hop
	served atomic.Int32
}

func apart(t *testing.T, test func(*distant)) {
	synctest.Test(t, func(t *testing.T) {
		_, out := connect(t.Context(), t, 1, 2)
		out.delay, out.back.delay = roundTrip/2, roundTrip/2
		d := &distant{t: t, near: out.back.to, out: out}
		out.to.Services["echo"] = func(conn net.Conn) {
			d.served.Add(1)
			for b := make([]byte, 1); ; time.Sleep(time.Millisecond) { // a segment for each byte
				if _, err := io.CopyBuffer(struct{ io.Writer }{conn}, io.LimitReader(conn, 1), b); err != nil || b[0] == '.' {
					return
				}
			}
		}
		test(d)
	})
}

// echo returns how many whole round trips it took, once all has settled.
func (d *distant) echo(text string) (trips int, _ error) {
	began := time.Now()
	conn, err := d.near.Redial(d.t.Context(), d.out, d.out.back.from, "echo")
	if err != nil {
		return 0, err
	}
	defer time.Sleep(time.Second)
	defer conn.Close()
	go io.WriteString(conn, text+".") //nolint:errcheck // the read below fails if this does
	_, err = io.ReadFull(conn, make([]byte, len(text)+1))
	return int(time.Since(began) / roundTrip), err
}

func (d *distant) expect(text string, want int) {
	d.t.Helper()
	if trips, err := d.echo(text); trips != want || err != nil {
		d.t.Errorf("echoing %q took %d round trips, and not %d: %v", text, trips, want, err)
	}
}

func (d *distant) pipes() (n int) {
	for _, s := range []*Switch{d.near, d.out.to} {
		s.mu.Lock()
		n += len(s.pipes)
		s.mu.Unlock()
	}
	return n
}

func TestASpareSavesTheHandshakeAndIsNotInUseMeanwhile(t *testing.T) {
	apart(t, func(d *distant) {
		d.expect("", 2)
		time.Sleep(spareTime - time.Minute)
		if d.pipes() != 2 || d.near.Len() != 0 || d.out.to.Len() != 0 || d.served.Load() != 1 {
			d.t.Errorf("of %d ends, %d and %d count as open, and %d were served", d.pipes(), d.near.Len(), d.out.to.Len(), d.served.Load())
		}
		d.expect("", 1)
		d.expect("many pieces", 1)
		time.Sleep(spareTime)
		if d.pipes() != 0 || d.served.Load() != 3 {
			d.t.Errorf("%d ends outlived their time, and %d were served", d.pipes(), d.served.Load())
		}
		d.expect("", 2)
	})
}

func TestASpareEndsWhenItsPeerIsRefused(t *testing.T) {
	apart(t, func(d *distant) {
		cut := func(on bool) {
			d.out.cut.Store(on)
			d.out.back.cut.Store(on)
		}
		d.expect("", 2)
		cut(true)
		if time.Sleep(probeTime + time.Second); d.pipes() != 0 {
			d.t.Errorf("%d ends are left", d.pipes())
		}
		cut(false)
		d.expect("", 2)
		cut(true)
		if _, err := d.echo(""); !errors.Is(err, io.EOF) || d.served.Load() != 2 {
			d.t.Errorf("using a spare just after the cut gave %v, and %d were served", err, d.served.Load())
		}
	})
}
