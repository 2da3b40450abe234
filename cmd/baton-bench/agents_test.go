//go:build agents

package main

import (
	"os/exec"
	"regexp"
	"testing"
)

// It enters the sandbox by running its own program again, which a test cannot stand in for.
func TestTheBenchmarkOfRealAgentsRuns(t *testing.T) {
	out, err := exec.Command("go", "run", ".", "agents", "--agents=claude", "--cases=cold", "--runs=1", "--turns=1").CombinedOutput()
	if err != nil || !regexp.MustCompile(`claude +cold +this +\d`).Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}
