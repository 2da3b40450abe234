package shaper

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestALineCarriesEveryByteAndIsNeverFasterThanItsShape(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
			conn.Close()
		}
	}()
	line := New(Shape{RoundTrip: 30 * time.Millisecond, BitsPerSecond: 40e6})
	defer line.Close()
	address, err := line.Proxy("127.0.0.1:0", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}

	sent, began := make([]byte, 250_000), time.Now()
	rand.Read(sent)
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write(sent); err != nil {
		t.Fatal(err)
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	got, err := io.ReadAll(conn)
	if err != nil || !bytes.Equal(got, sent) || line.Sent() != int64(len(sent)) {
		t.Fatalf("%d of %d bytes came back, and %d were counted: %v", len(got), len(sent), line.Sent(), err)
	}
	// The handshake, the round trip, and 50 ms of bytes each way.
	if took := time.Since(began); took < 160*time.Millisecond {
		t.Errorf("it took only %v", took)
	}
}
