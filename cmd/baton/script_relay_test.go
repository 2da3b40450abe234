package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"

	"baton/cmd/internal/rig"
)

type relayKey struct{}

// cmdRelay starts a relay, or stops it. Started again, it has the same address and data.
func cmdRelay(ts *testscript.TestScript, neg bool, args []string) {
	r, ctx := ts.Value(relayKey{}).(*rig.Rig), context.Background()
	switch {
	case neg || len(args) != 1 || args[0] != "start" && args[0] != "stop":
		ts.Fatalf("usage: relay start|stop")
	case args[0] == "stop":
		r.Relay.Stop()
	case r.Relay != nil:
		ts.Check(r.Relay.Start(ctx))
		ready := eventually(func() bool {
			response, err := http.Get(r.URL + "/readyz")
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
		if !ready {
			ts.Fatalf("the relay did not come back:\n%s", r.Relay.Output())
		}
	default:
		started, err := rig.Start(ctx, filepath.Join(ts.Getenv("PATH"), "baton"), filepath.Join(ts.Getenv("WORK"), "relay"))
		ts.Check(err)
		*r = *started
		ts.Defer(r.Close)
		ts.Setenv("RELAY", r.URL)
		ts.Setenv("RELAY_ADMIN", r.Admin)
		ts.Setenv("RELAY_DATA", r.RelayData())
	}
}

// cmdPair has the current machine invite another, and first join the relay if it has not.
func cmdPair(ts *testscript.TestScript, neg bool, args []string) {
	cloud := len(args) == 2 && args[0] == "-cloud"
	if neg || len(args) != 1 && !cloud {
		ts.Fatalf("usage: pair [-cloud] NAME")
	}
	name, inviter := args[len(args)-1], filepath.Base(ts.Getenv("HOME"))
	const join = `baton join "$RELAY" --name "$0"`
	if ts.Exec("baton", "machines") != nil {
		ts.Check(ts.Exec("sh", "-c", `baton relay invite --data "$RELAY_DATA" | `+join, inviter))
	}
	ts.Check(ts.Exec("sh", "-c", fmt.Sprintf(`baton invite --cloud=%t > "$WORK/code"`, cloud)))
	cmdMachine(ts, false, []string{name})
	ts.Check(ts.Exec("sh", "-c", join+` < "$WORK/code"`, name))
	cmdMachine(ts, false, []string{inviter})
	ts.Check(ts.Exec("baton", "status")) // takes the announcement
}
