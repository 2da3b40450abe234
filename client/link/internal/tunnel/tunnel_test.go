package tunnel

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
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
	from trust.Key
	to   **Switch

	mu   sync.Mutex
	seen []byte
}

func (h *hop) Call(ctx context.Context, _ string, params, _ any) error {
	segment := params.(relayproto.Segment)
	h.mu.Lock()
	h.seen = append(h.seen, segment.Data...)
	h.mu.Unlock()
	time.Sleep(time.Duration(window-segment.Index%window) * 100 * time.Microsecond)
	segment.Peer = h.from
	if _, err := (*h.to).Deliver(ctx, segment); err != nil {
		return protocol.Errorf(protocol.CodeInternal, "%v", err)
	}
	return nil
}

// connect returns the switch of machine 1, whose tunnels reach an echo that holds serverKey.
func connect(t *testing.T, serverKey ed25519.PrivateKey) (*Switch, *hop) {
	var near, far *Switch
	out := &hop{from: trust.KeyOf(newKey(1)), to: &far}
	near = NewSwitch(out, nil)
	far = NewSwitch(&hop{from: trust.KeyOf(newKey(2)), to: &near}, func(peer trust.Key, raw net.Conn) {
		if conn, service, err := Server(t.Context(), raw, serverKey, peer, "echo"); err == nil && service == "echo" {
			_, _ = io.Copy(conn, conn)
		}
	})
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, out
}

func dial(t *testing.T, s *Switch, self ed25519.PrivateKey) (net.Conn, error) {
	peer := trust.KeyOf(newKey(2))
	raw, err := s.Open(peer)
	if err != nil {
		t.Fatal(err)
	}
	return Client(t.Context(), raw, self, peer, "echo")
}

func TestBytesCrossInOrderAndUnread(t *testing.T) {
	near, relay := connect(t, newKey(2))
	conn, err := dial(t, near, newKey(1))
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
	near, _ := connect(t, newKey(3))
	if _, err := dial(t, near, newKey(1)); !errors.Is(err, errImpostor) {
		t.Errorf("dialling an impostor: %v", err)
	}

	near, _ = connect(t, newKey(2))
	conn, err := dial(t, near, newKey(3))
	if err == nil { // in TLS 1.3 a client learns of its refusal with the first read
		defer conn.Close()
		_, _ = conn.Write([]byte("x"))
		_, err = conn.Read(make([]byte, 1))
	}
	if err == nil {
		t.Error("an impostor was served")
	}
}

func TestTunnelsAreBoundedAndEndWithTheSwitch(t *testing.T) {
	near, _ := connect(t, newKey(2))
	var last net.Conn
	for range maxTunnels {
		var err error
		if last, err = near.Open(trust.Key{}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := near.Open(trust.Key{}); !errors.Is(err, errTooMany) {
		t.Errorf("past the limit: %v", err)
	}
	near.Close()
	if _, err := last.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("read after Close: %v", err)
	}
}
