//go:build tools

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// Each benchmark checks what it moves, so a tiny run is also a test from end to end.
func TestTheSpeedBenchmarksRun(t *testing.T) {
	built := new(bench)
	if err := built.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(built.dir) })
	for _, c := range []struct {
		command    func(*bench) *cobra.Command
		args, want string
	}{
		{newMoveBench, "--runs 1 --peers= --cases small,git-standby", `(?s)small +baton +\d.*git-standby +baton +\d`},
		{newWearBench, "--earlier 2 --moves 2 --runs 1", `after 2 moves \(\d`},
		{newTransferBench, "--runs 1 --bytes 600000", `stock stream +\d`},
		{newDaemonBench, "--runs 1 --updates 100 --chats 2 --bytes 300000", `(?s)a second +\d.*2 of 0.2 MB +\d.*baton ls +\d.*round trips\nbaton ls +\d`},
	} {
		var out strings.Builder
		dir, err := os.MkdirTemp(built.dir, "") //nolint:usetesting // a socket's path must be short
		if err != nil {
			t.Fatal(err)
		}
		cmd := c.command(&bench{baton: built.baton, dir: dir})
		cmd.SetArgs(strings.Fields(c.args))
		cmd.SetOut(&out)
		if err := cmd.ExecuteContext(t.Context()); err != nil || !regexp.MustCompile(c.want).MatchString(out.String()) {
			t.Errorf("%s: %v\n%s", cmd.Name(), err, &out)
		}
	}
}
