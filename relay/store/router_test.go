package store

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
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

func TestCallsReachAMachineOnAnotherNode(t *testing.T) {
	t.Parallel()
	server := servers(t, 1, "")
	check(t, server.Start())
	options := Options{Cluster: Cluster{URL: server.URL}}
	here, there := open(t, options), open(t, options)
	ctx, address, machine := t.Context(), Address{trust.Hash{1}, trust.Key{2}}, standIn{make(chan string, 4)}
	expect := func(want string) {
		t.Helper()
		eventually(t, want, func() bool { return len(machine.events) > 0 })
		if got := <-machine.events; got != want {
			t.Fatalf("the machine saw %q, want %q", got, want)
		}
	}
	remote := here.Machine(address)
	if _, err := fail.Call(ctx, remote, protocol.Empty{}); !errors.Is(err, ErrOffline) {
		t.Errorf("a call to nobody: %v", err)
	}
	_, err := there.Attach(address, machine)
	check(t, errors.Join(err, there.conn.Flush()))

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
