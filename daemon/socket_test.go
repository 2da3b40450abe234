package daemon_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"baton/daemon/protocol"
)

func TestACallerThatClosesItsWritingSideGetsItsReply(t *testing.T) {
	h, id := single(t)
	for range 50 {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: h.Socket})
		check(t, err)
		_, err = fmt.Fprintf(conn, `{"jsonrpc":"2.0","id":1,"method":%q}`+"\n", protocol.Sessions)
		check(t, errors.Join(err, conn.CloseWrite()))
		reply, err := io.ReadAll(conn)
		check(t, errors.Join(err, conn.Close()))
		contains(t, string(reply), id)
	}
}
