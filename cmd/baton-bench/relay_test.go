package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheRelayBenchmarkRuns(t *testing.T) {
	b := new(bench)
	if err := b.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(b.dir) })
	var out strings.Builder
	cmd := newRelayBench(b)
	cmd.SetArgs(strings.Fields("--machines 20 --moves 4 --pages 3 --runs 1 --cases small"))
	cmd.SetOut(&out)
	const want = `(?s)20 machines in 4 accounts.*20 are back.*4 moves of 0.7 MB at once all landed.*median of 10 moves.*across two`
	if err := cmd.ExecuteContext(t.Context()); err != nil || !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("%v\n%s", err, &out)
	}
}
