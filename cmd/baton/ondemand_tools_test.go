//go:build tools

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each prompt and move is timed to meet the machine at another point of its way down.
func TestNothingIsLostToAnIdleExit(t *testing.T) {
	t.Parallel()
	const idle, rounds = time.Second, 9
	s := newOnDemand(t, idle.String())
	s.lightChat(s.laptop, "fix")
	s.land("fix", "--to", "cloud", "--cwd", "~")
	var want []string
	for round := range rounds {
		time.Sleep(idle*3/4 + time.Duration(round)*idle/2/rounds)
		name := fmt.Sprint("round", round)
		switch round % 3 {
		case 0:
			s.run(s.laptop, "send", "cloud:fix", "--no-wait", "/append log "+name)
			want = append(want, name)
		case 1:
			s.lightChat(s.laptop, name)
			s.land(name, "--to", "cloud", "--cwd", "~")
		default:
			s.land(fmt.Sprint("round", round-1), "--to", "here")
		}
	}
	s.awaitStop()
	if log := must(s.cloud.Command(t.Context(), "cat", "log").Output())(t); !slices.Equal(strings.Fields(string(log)), want) {
		t.Errorf("the prompts left:\n%s", log)
	}
	t.Log("boots:", strings.Count(s.handler.Output(), "starting the machine"))
}
