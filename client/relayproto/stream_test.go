package relayproto

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"baton/daemon/jsonrpc"
)

type countedWrites struct {
	io.ReadWriteCloser
	writes int
}

func (c *countedWrites) Write(p []byte) (int, error) {
	c.writes++
	return c.ReadWriteCloser.Write(p)
}

func TestALinkWritesAPageInAFewSystemCalls(t *testing.T) {
	sent := []jsonrpc.Frame{
		{Text: []byte(`{}`)}, {Text: []byte(`{"a":1}`), Page: bytes.Repeat([]byte("page"), MaxPage/4)},
		{Text: []byte(`[]`), Page: []byte{}},
	}
	arrived := make(chan jsonrpc.Frame, len(sent))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(arrived)
		transport, _, err := Accept(w, r, Unmetered)
		if err != nil {
			return
		}
		defer transport.Close()
		for range sent {
			frame, _ := transport.Read() // an error shows as a wrong frame
			arrived <- frame
		}
	}))
	defer server.Close()
	transport, _, err := Relay{URL: server.URL}.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer transport.Close()
	under := transport.(*socket).stream
	counted := &countedWrites{ReadWriteCloser: under.conn}
	under.conn = counted

	if err := transport.Write(sent); err != nil || counted.writes != MaxPage/batchSize+1 {
		t.Errorf("the frames took %d writes: %v", counted.writes, err)
	}
	for _, want := range sent {
		if got := <-arrived; !bytes.Equal(got.Text, want.Text) || !bytes.Equal(got.Page, want.Page) ||
			(got.Page == nil) != (want.Page == nil) {
			t.Errorf("%s arrived as %s, with a page of %d bytes", want.Text, got.Text, len(got.Page))
		}
	}
}

func TestAStreamEndsWhenItStopsMoving(t *testing.T) {
	for name, wait := range map[string]func(s *stream, peer net.Conn) error{
		"nothing arrives": func(s *stream, _ net.Conn) error {
			_, err := s.Read(make([]byte, 1))
			return err
		},
		"the peer sends and does not read": func(s *stream, peer net.Conn) error {
			go io.Copy(io.Discard, s) //nolint:errcheck // it ends with the stream
			go func() {
				for err := error(nil); err == nil; time.Sleep(time.Second) {
					_, err = peer.Write([]byte("x"))
				}
			}()
			_, err := s.Write([]byte("x"))
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ours, theirs := net.Pipe()
			s, began := newStream(ours), time.Now()
			if err := wait(s, theirs); err == nil || time.Since(began) != silenceLimit {
				t.Errorf("%s: after %v, the stream says %v", name, time.Since(began), err)
			}
			s.Close()
			time.Sleep(2 * time.Second) // for the peer to notice
		})
	}
}
