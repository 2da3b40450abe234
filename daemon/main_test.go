package daemon_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"testing"

	"go.uber.org/goleak"

	"baton/daemon"
	"baton/daemon/jsonrpc"
	"baton/daemon/scripted"
)

// TestMain lets the test binary stand in for the programs that tests start.
func TestMain(m *testing.M) {
	var err error
	switch os.Args[min(1, len(os.Args)-1)] {
	case "scripted-agent":
		err = scripted.Run(context.Background(), os.Stdin, os.Stdout, os.Environ())
	case "daemon":
		err = daemon.Run(context.Background(), daemon.Options{Home: os.Args[2], Env: os.Environ()})
	case "call":
		err = callOnce(os.Args[2], os.Args[3], os.Args[4])
	default:
		// Property tests are seeded and quick, unless the command line says otherwise.
		for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
			if err := flag.Set(name, value); err != nil {
				panic(err)
			}
		}
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// callOnce prints the answer to one call.
func callOnce(socket, method, params string) error {
	raw, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	var result json.RawMessage
	conn := jsonrpc.NewConn(jsonrpc.Lines(raw), jsonrpc.Options{Notified: func(jsonrpc.Message) {}})
	err = conn.Call(context.Background(), method, json.RawMessage(params), &result)
	fmt.Printf("%s\n", result)
	return err
}
