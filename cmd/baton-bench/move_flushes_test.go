//go:build tools

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/shaper"
	"baton/daemon/durable"
)

func TestAFreezeMakesAtMostTwelveFullFlushes(t *testing.T) {
	ctx, b := t.Context(), &bench{slowDisk: true}
	defer func() { os.RemoveAll(b.dir) }()
	if err := b.prepare(ctx); err != nil {
		t.Fatal(err)
	}
	p, err := startMachinePair(ctx, b.baton, filepath.Join(b.dir, "rig"), shaper.Shape{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.close()
	commit := func(ctx context.Context, t *trip) error {
		return errors.Join(shareRepositoryAndStandBy(ctx, t), git(ctx, t.from, "commit", "-am", "Work"), t.writeFile(3), git(ctx, t.from, "add", "."))
	}
	diverge := func(ctx context.Context, t *trip) error {
		return errors.Join(shareRepository(ctx, t), os.WriteFile(filepath.Join(project(t.to), "0", "0.go"), nil, 0o600))
	}
	clone := func(ctx context.Context, t *trip) error {
		return errors.Join(t.commitFiles(ctx, 100), t.writeFile(0), os.Remove(project(t.to)))
	}
	for _, c := range []moveCase{
		{name: "many files of the agent's", profile: corpus.Profile{Bytes: 20e3, Files: 300}},
		{name: "a return", profile: smallChat, before: goAndWork},
		{name: "untracked files", profile: corpus.Profile{Bytes: 20e3, Untracked: 300}, before: shareRepositoryAndAddFiles},
		{name: "a late commit", profile: smallChat, before: commit},
		{name: "a new worktree", profile: smallChat, before: diverge},
		{name: "a new clone", profile: smallChat, before: clone},
	} {
		t.Run(c.name, func(t *testing.T) {
			text, err := corpus.NewText(1)
			if err != nil {
				t.Fatal(err)
			}
			chat, err := corpus.Write(filepath.Join(t.TempDir(), "chat"), c.profile, text, "scripted", project(p.laptop))
			if err != nil {
				t.Fatal(err)
			}
			run, err := p.time(ctx, c, &trip{chat: chat, text: text, turn: "more"})
			if err != nil {
				t.Fatal(err)
			}
			full, barriers := run.count(durable.Full), run.count(durable.Ordered)
			t.Logf("%d full flushes and %d barriers", full, barriers)
			if full == 0 || full > 12 || barriers > 40 {
				for _, f := range run.flushes {
					fmt.Fprintln(t.Output(), f.Level, f.Path)
				}
				t.Error("want 1 to 12 full flushes, and at most 40 barriers")
			}
		})
	}
}
