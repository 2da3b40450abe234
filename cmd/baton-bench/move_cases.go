package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/peers"
)

// A moveCase is a chat, and what happens to it before the move that is timed.
type moveCase struct {
	name    string
	profile corpus.Profile
	// before sets the scene. Without it, the move is a cold one from a plain folder.
	before func(context.Context, *trip) error
	peers  []string // that have something like it
}

var (
	smallChat   = corpus.Profile{Bytes: 200e3}
	typicalChat = corpus.Profile{Bytes: 5e6}
	largeChat   = corpus.Profile{Bytes: 55e6}
	hugeChat    = corpus.Profile{Bytes: 1e9}
)

var moveCases = []moveCase{
	{"small", smallChat, nil, peers.Names},
	{"typical", typicalChat, nil, peers.Names},
	{"large", largeChat, nil, peers.Names},
	{"huge", hugeChat, nil, peers.Names},
	{"many", corpus.Profile{Bytes: 20e3, Files: 9_990}, nil, peers.Names},
	{"noise", corpus.Profile{Bytes: 20e3, Noise: 256e6}, nil, peers.Names},
	{"return", largeChat, goAndWork, []string{"rsync"}},
	{"return-huge", hugeChat, goAndWork, []string{"rsync"}},
	{"standby", largeChat, standBy, nil},
	{"standby-turn", largeChat, standByAndWork, nil},
	{"standby-huge", hugeChat, standBy, nil},
	{"parked", typicalChat, sleepTarget, nil},
	{"git", typicalChat, shareRepository, nil},
	{"git-200", corpus.Profile{Bytes: 5e6, Untracked: 200}, shareRepositoryAndAddFiles, nil},
	{"untracked", corpus.Profile{Bytes: 20e3, Untracked: 10_000}, shareRepositoryAndAddFiles, []string{"rsync", "pipe"}},
	{"git-standby", typicalChat, shareRepositoryAndStandBy, nil},
	{"git-turn", typicalChat, shareRepositoryAndWork, nil},
	{"clone", smallChat, makeLargeRepository, nil},
}

// turnBytes is how much the last turn before a return or a standby move adds to the chat.
const turnBytes = 100_000

// work takes the turn that adds turnBytes.
func (t *trip) work(ctx context.Context) error {
	path := filepath.Join(t.from.UserHome, "output")
	if err := os.WriteFile(path, []byte(t.turn), 0o600); err != nil {
		return err
	}
	_, err := t.from.Run(ctx, "send", t.chat.ID, "/run cat "+path)
	return err
}

func goAndWork(ctx context.Context, t *trip) error {
	if _, err := t.from.Run(ctx, "move", t.chat.ID, "--to", t.to.Name); err != nil {
		return err
	}
	t.from, t.to = t.to, t.from
	return t.work(ctx)
}

// standBy lets the copy catch up with a turn, as it does while the person reads the reply.
func standBy(ctx context.Context, t *trip) error {
	warm := func() error {
		_, err := t.from.Run(ctx, "standby", t.chat.ID, "--on", t.to.Name, "--wait")
		return err
	}
	return errors.Join(warm(), t.work(ctx), warm())
}

// standByAndWork orders the move as soon as a turn has ended, while its copy is under way.
func standByAndWork(ctx context.Context, t *trip) error {
	t.lastTurn = true
	return standBy(ctx, t)
}

func shareRepositoryAndWork(ctx context.Context, t *trip) error {
	return errors.Join(shareRepository(ctx, t), standByAndWork(ctx, t))
}

func sleepTarget(_ context.Context, t *trip) error {
	t.to.Link.Stop()
	t.asleep = true
	return nil
}

// shareRepository gives both machines a checkout, and the source some uncommitted work.
func shareRepository(ctx context.Context, t *trip) error {
	if err := t.commitFiles(ctx, 500); err != nil {
		return err
	}
	if err := git(ctx, t.to, "clone", "--no-hardlinks", project(t.from), "."); err != nil {
		return err
	}
	return errors.Join(t.writeFile(0), t.writeFile(1), t.writeFile(2), t.writeFile(500))
}

func shareRepositoryAndAddFiles(ctx context.Context, t *trip) error {
	return errors.Join(shareRepository(ctx, t), os.CopyFS(filepath.Join(project(t.from), "new"), os.DirFS(t.chat.Untracked())))
}

func shareRepositoryAndStandBy(ctx context.Context, t *trip) error {
	return errors.Join(shareRepository(ctx, t), standBy(ctx, t))
}

// makeLargeRepository makes one that the target has never seen.
func makeLargeRepository(ctx context.Context, t *trip) error {
	return errors.Join(t.commitFiles(ctx, 5_000), git(ctx, t.from, "gc", "--quiet"), os.Remove(project(t.to)))
}

func (t *trip) commitFiles(ctx context.Context, n int) error {
	for i := range n {
		if err := t.writeFile(i); err != nil {
			return err
		}
	}
	return errors.Join(git(ctx, t.from, "init", "-b", "main"), git(ctx, t.from, "add", "."), git(ctx, t.from, "commit", "-m", "Begin"))
}

func (t *trip) writeFile(n int) error {
	dir := filepath.Join(project(t.from), fmt.Sprint(n/50))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".go")), []byte(t.text.Code(10_000)), 0o600)
}
