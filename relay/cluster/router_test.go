package cluster

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/relay/store/natstest"
)

const (
	echo  protocol.Method[protocol.Page, protocol.Page]   = "echo"
	fail  protocol.Method[protocol.Empty, protocol.Empty] = "fail"
	block protocol.Method[protocol.Empty, protocol.Empty] = "block"
)

// A standIn is a machine that tells when a call blocks, and when it is given up.
type standIn struct{ events chan string }

func (m standIn) Told(message []byte) { m.events <- string(message) }

func (m standIn) Call(ctx context.Context, method string, params, result any) error {
	switch method {
	case string(fail):
		return protocol.Errorf(protocol.CodeRefused, "no")
	case string(block):
		m.events <- "blocked"
		<-ctx.Done()
		m.events <- "given up"
		return ctx.Err()
	}
	return params.(jsonrpc.Body).Decode(result)
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRouter(t *testing.T, url string) *Router {
	conn, err := nats.Connect(url)
	check(t, err)
	t.Cleanup(conn.Close)
	r := NewRouter(conn)
	t.Cleanup(r.Close)
	return r
}

func TestCallsReachAMachineOnAnotherNode(t *testing.T) {
	t.Parallel()
	server, err := natstest.New(t.TempDir(), 1, "")
	check(t, err)
	t.Cleanup(server.Stop)
	check(t, server.Start())
	here, there := newRouter(t, server.URL), newRouter(t, server.URL)
	ctx, address, machine := t.Context(), Address{trust.Hash{1}, trust.Key{2}}, standIn{make(chan string, 4)}
	expect := func(want string) {
		t.Helper()
		select {
		case got := <-machine.events:
			if got != want {
				t.Fatalf("the machine saw %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("the machine never saw %q", want)
		}
	}
	remote := here.Machine(address)
	if _, err := fail.Call(ctx, remote, protocol.Empty{}); !errors.Is(err, ErrOffline) {
		t.Errorf("a call to nobody: %v", err)
	}
	if online, err := here.Online(ctx, address); online || err != nil {
		t.Errorf("nobody is online: %t, %v", online, err)
	}
	_, err = there.Attach(address, machine)
	check(t, errors.Join(err, there.conn.Flush()))
	if online, err := here.Online(ctx, address); !online || err != nil {
		t.Errorf("the machine is online: %t, %v", online, err)
	}

	data := bytes.Repeat([]byte{7}, 256<<10)
	if got, err := echo.Call(ctx, remote, protocol.Page{Data: data}); err != nil || !bytes.Equal(got.Data, data) {
		t.Errorf("%d bytes came back: %v", len(got.Data), err)
	}
	if _, err := fail.Call(ctx, remote, protocol.Empty{}); protocol.Code(err) != protocol.CodeRefused {
		t.Errorf("a refusal came back as %v", err)
	}
	check(t, here.Tell(address, []byte("news")))
	expect("news")

	t.Log("a call may outlast the silence limit, and its node lets go when the caller does")
	patient, cancel := context.WithTimeout(ctx, silenceLimit+time.Second)
	defer cancel()
	if _, err := block.Call(patient, remote, protocol.Empty{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a long call: %v", err)
	}
	expect("blocked")
	expect("given up")
}
