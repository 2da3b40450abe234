//go:build tools

package main

import (
	"os"
	"testing"
)

func newTestBench(t *testing.T, baton string) *bench {
	b := &bench{baton: baton}
	t.Cleanup(func() { os.RemoveAll(b.dir) })
	if err := b.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestPromisesHoldUnderKillsAndCuts(t *testing.T) {
	if err := runFaults(t.Context(), newTestBench(t, ""), faultOptions{moves: 30, seed: 1}, t.Output()); err != nil {
		t.Fatal(err)
	}
}
