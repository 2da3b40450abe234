// Package workspacetest judges package workspace from outside. It plays seeded
// stories of three machines and three chats on real git, and checks that no
// move loses what anyone wrote. It shares no code with what it judges.
package workspacetest

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 15, "how many seeds to play")
	moves     = flag.Int("moves", 4, "how many moves a story has")
	shrink    = flag.Bool("shrink", true, "cut a failing story down to the steps that it needs")
	keep      = flag.String("keep", "", "a new folder, in which a failing story is played once more and left")
)

func TestNothingIsLost(t *testing.T) {
	isolateGit(t)
	clones := newTemplates(t)
	dir := filepath.Join(t.TempDir(), "world")
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		try := func(s story) outcome {
			defer os.RemoveAll(dir)
			return play(t.Context(), dir, clones, s)
		}
		s := newStory(seed, *moves)
		got := try(s)
		for _, event := range got.events {
			seen[event]++
		}
		if got.fault == nil {
			continue
		}
		if *shrink {
			s, got = shorten(s, got, try)
		}
		if *keep != "" {
			got = play(t.Context(), filepath.Join(*keep, fmt.Sprint(seed)), clones, s)
		}
		t.Errorf("seed %d: %v\n%s\nreplay: go test ./client/workspace/workspacetest -first %d -seeds 1 -moves %d",
			seed, got.fault, strings.Join(got.log, "\n"), seed, *moves)
	}
	for _, event := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d %s", seen[event], event)
	}
}

// shorten drops each step without which the story still fails in the same way.
func shorten(s story, failed outcome, try func(story) outcome) (story, outcome) {
	for i := range slices.Backward(s.steps) {
		shorter := s
		shorter.steps = slices.Delete(slices.Clone(s.steps), i, i+1)
		if got := try(shorter); got.fault != nil && got.fault.kind == failed.fault.kind {
			s, failed = shorter, got
		}
	}
	return s, failed
}

// isolateGit keeps the machine's settings out, and makes commit ids repeatable.
func isolateGit(t *testing.T) {
	home := t.TempDir()
	const config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n" +
		"[core]\nfsync = none\n[maintenance]\nauto = false\n[gc]\nauto = 0\n"
	if err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_AUTHOR_DATE", "2026-01-01T00:00:00Z")
	t.Setenv("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z")
}
