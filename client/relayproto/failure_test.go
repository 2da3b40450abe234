package relayproto

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAnUnreachableRelayNamesTheLikelyCause(t *testing.T) {
	failed := func(op string, cause error) error {
		return &net.OpError{Op: op, Err: os.NewSyscallError("connect", cause)}
	}
	for _, tc := range []struct {
		goos string
		err  error
		want string
	}{
		{"darwin", failed("dial", syscall.EHOSTUNREACH), "Local Network"},
		{"darwin", failed("proxyconnect", syscall.EHOSTUNREACH), "Local Network"},
		{"darwin", failed("dial", syscall.ECONNREFUSED), "check the URL"},
		{"linux", failed("dial", syscall.EHOSTUNREACH), "check the URL"},
		{"linux", failed("proxyconnect", syscall.ECONNREFUSED), "check the proxy's address"},
	} {
		if got := (Relay{URL: "http://localhost:7420"}).unreachable(tc.err, tc.goos); !strings.Contains(got.Error(), tc.want) {
			t.Errorf("on %s: %v; want %q", tc.goos, got, tc.want)
		}
	}
}
