package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns the raw client end of a socket that a Conn with options serves.
func serve(t *testing.T, options Options) (*net.UnixConn, *Conn) {
	t.Helper()
	path, err := unixsock.Path(t.TempDir(), "s")
	if err != nil {
		t.Fatal(err)
	}
	l, err := unixsock.Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	raw, err := net.DialUnix("unix", nil, l.Addr().(*net.UnixAddr))
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := l.AcceptUnix()
	if err != nil {
		t.Fatal(err)
	}
	if pid, err := unixsock.PeerPID(accepted); pid != os.Getpid() {
		t.Fatalf("PeerPID = %d, %v", pid, err)
	}
	server := NewConn(Lines(accepted), options)
	t.Cleanup(func() {
		raw.Close()
		<-server.Done()
	})
	return raw, server
}

func echoMux() Mux {
	mux := Mux{
		"echo":  func(_ context.Context, r *Request) (any, error) { return r.Params, nil },
		"panic": func(context.Context, *Request) (any, error) { panic("boom") },
	}
	Serve(mux, protocol.TransferWrite, func(_ context.Context, p protocol.WriteParams) (protocol.WriteResult, error) {
		return protocol.WriteResult{Next: p.Offset + int64(len(p.Data))}, nil
	})
	Serve(mux, protocol.TransferRead, func(_ context.Context, p protocol.ReadParams) (protocol.ReadResult, error) {
		return protocol.ReadResult{Page: protocol.Page{Data: bytes.Repeat([]byte{0xff}, int(p.Offset))}, EOF: true}, nil
	})
	return mux
}

func TestEveryLineGetsAnAnswer(t *testing.T) {
	raw, _ := serve(t, Options{Handle: echoMux().Handle})
	replies := bufio.NewReader(raw)
	const write = `{"id":1,"method":"_acpmux/transfer_write","params":`
	for _, tc := range []struct{ line, want string }{
		{`{"id":1,"method":`, `"id":null,"error":{"code":-32700`},
		{strings.Repeat("[", 1<<20), `"code":-32700`},
		{`[{"id":1,"method":"echo"}]`, `"code":-32600,"message":"batches`},
		{`null`, `"code":-32600`},
		{`{}`, `"code":-32600`},
		{`{"id":4,"params":{}}`, `"id":4,"error":{"code":-32600`},
		{`{"id":1.5,"method":"echo"}`, `"id":1.5,"error":{"code":-32600`},
		{`{"id":1,"method":"nope"}`, `"code":-32601`},
		{`{"id":1,"method":"panic"}`, `"code":-32603`},
		{"\r\n" + `{"id":9,"result":{}}` + "\n " + `{"id":"a","method":"echo","params":{"z":1,"data":"QQ=="}}` +
			"\r", `"id":"a","result":{"z":1,"data":"QQ=="}`},
		{`{"id":0,"method":"echo"}`, `"id":0,"result":null`},
		{write + `{"path":"data","offset":1,"data" : "QUJD"}}`, `"next":4`},
		{write + `{"data":"\/\/\/\/"}}`, `"next":3`},
		{write + `{"data":"!"}}`, `"code":-32602`},
		{write + `{"offset":"1"}}`, `\"offset\" cannot be a JSON string`},
		{`{"id":1,"method":"_acpmux/transfer_read","params":{"offset":3}}`, `"result":{"data":"////","next":0,"eof":true}`},
		{`{"id":1,"method":"_acpmux/transfer_read"}`, `"result":{"data":"",`},
	} {
		fmt.Fprintln(raw, tc.line)
		if got, err := replies.ReadString('\n'); !strings.Contains(got, tc.want) {
			t.Errorf("%.80s\n got %s, %v\nwant %s", tc.line, got, err, tc.want)
		}
	}
}

func TestOversizedLineIsRefusedByName(t *testing.T) {
	raw, _ := serve(t, Options{})
	if _, err := raw.Write(append(bytes.Repeat([]byte("x"), MaxLine+1<<20), '\n')); err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(raw)
	if err != nil || !bytes.Contains(got, []byte(protocol.ReasonTooLarge)) || bytes.Count(got, []byte("\n")) != 1 {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPagesCrossBothWays(t *testing.T) {
	raw, _ := serve(t, Options{Handle: echoMux().Handle})
	conn := NewConn(Lines(raw), Options{})
	read, err := protocol.TransferRead.Call(t.Context(), conn, protocol.ReadParams{Offset: protocol.MaxPage})
	if err != nil || !bytes.Equal(read.Data, bytes.Repeat([]byte{0xff}, protocol.MaxPage)) {
		t.Fatalf("read %d bytes, %v", len(read.Data), err)
	}
	if wrote, err := protocol.TransferWrite.Call(t.Context(), conn, protocol.WriteParams{Page: read.Page}); wrote.Next != protocol.MaxPage {
		t.Errorf("wrote %d bytes, %v", wrote.Next, err)
	}
	conn.Close()
	<-conn.Done()
	if err := conn.Call(t.Context(), "echo", nil, nil); !errors.Is(err, protocol.ErrClosed) {
		t.Errorf("Call after Close: %v", err)
	}
}

func TestOrderedRequestsAreAnsweredAfterHalfClose(t *testing.T) {
	var order []string
	raw, _ := serve(t, Options{
		Ordered: func(string) bool { return true },
		Handle: func(_ context.Context, r *Request) (any, error) {
			order = append(order, string(r.ID))
			return nil, nil
		},
	})
	var want []string
	for i := range 200 {
		want = append(want, fmt.Sprint(i))
		fmt.Fprintf(raw, `{"id":%d,"method":"m"}`+"\n", i)
	}
	if err := raw.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	replies, _ := io.ReadAll(raw)
	if n := bytes.Count(replies, []byte("\n")); n != len(want) || fmt.Sprint(order) != fmt.Sprint(want) {
		t.Errorf("%d replies, in the order %v", n, order)
	}
}

func TestAPeerThatDoesNotReadStallsNobody(t *testing.T) {
	_, server := serve(t, Options{})
	text := Notification("tick", fmt.Appendf(nil, "%q", strings.Repeat("x", 1000)))
	for sent := 0; server.TryNotify(text); sent += len(text) {
		if sent > 2*outboxLimit {
			t.Fatalf("took %d bytes for a peer that reads nothing", sent)
		}
	}
	server.Close()
	if err := server.Notify(t.Context(), "tick", nil); !errors.Is(err, protocol.ErrClosed) {
		t.Errorf("Notify after Close: %v", err)
	}
}

func TestOnlyAPageIsAPage(t *testing.T) {
	raw, _ := serve(t, Options{Handle: echoMux().Handle})
	conn := NewConn(Lines(raw), Options{})
	defer conn.Close()
	for _, body := range []string{`{"data":"QUJD","eof":true}`, `{"eof":false,"next":3,"data":"AAAA"}`, `{"data":"","eof":null}`} {
		var got json.RawMessage
		if err := conn.Call(t.Context(), "echo", json.RawMessage(body), &got); err != nil || string(got) != body {
			t.Errorf("%s came back as %s, %v", body, got, err)
		}
	}
}

// FuzzLine checks the hand-written scans against encoding/json.
func TestPipelinedRequestsAreReadOnlyAsFastAsTheyAreServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pages = 3 * maxLinedUp / protocol.MaxPage
		var read atomic.Int64
		proceed := make(chan struct{})
		ours, theirs := net.Pipe()
		server := NewConn(Lines(ours), Options{
			Ordered:  func(string) bool { return true },
			Received: func(Message) { read.Add(1) },
			Handle:   func(context.Context, *Request) (any, error) { <-proceed; return protocol.Empty{}, nil },
		})
		client := NewConn(Lines(theirs), Options{})
		var calls errgroup.Group
		for range pages {
			calls.Go(func() error {
				_, err := protocol.TransferWrite.Call(t.Context(), client, protocol.WriteParams{Page: protocol.Page{Data: make([]byte, protocol.MaxPage)}})
				return err
			})
		}
		synctest.Wait()
		if n := read.Load(); n > maxLinedUp/protocol.MaxPage+1 {
			t.Errorf("%d of %d pages were read before the first was served", n, pages)
		}
		close(proceed)
		if err := errors.Join(calls.Wait(), client.Close()); err != nil {
			t.Error(err)
		}
		<-client.Done()
		<-server.Done()
	})
}

func TestBadParamsAreNamedAsOnTheWire(t *testing.T) {
	r := Request{Method: "offer", Params: []byte(`{"title":5}`)}
	if err, want := r.Decode(new(protocol.OfferParams)), `offer: "title" cannot be a JSON number`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

// A link that never answers must not grow the relay.
func TestAnAbandonedCallLeavesNothingBehind(t *testing.T) {
	_, c := serve(t, Options{})
	// jsonrpc2 does not show what it keeps.
	kept := func() (ours, theirs int) {
		return len(c.replies), reflect.ValueOf(c.rpc).Elem().FieldByName("pending").Len()
	}
	wait, err := c.Start(t.Context(), "unanswered", nil)
	if ours, theirs := kept(); err != nil || ours != 1 || theirs != 1 {
		t.Fatalf("Start = %v, with %d replies and %d calls awaited", err, ours, theirs)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err = wait(ctx, nil)
	if ours, theirs := kept(); !errors.Is(err, context.Canceled) || ours != 0 || theirs != 0 {
		t.Fatalf("wait = %v, with %d replies and %d calls still awaited", err, ours, theirs)
	}
}
