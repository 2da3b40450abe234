package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/cmd/internal/rig"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// tallyFile is a tracked file to which each prompt has the agent append its id.
	tallyFile = "tally.txt"
	// uncommitted is what git says of the chat's folder, wherever that is.
	uncommitted = "A  staged.txt\n M tally.txt\n?? untracked.txt\n"
)

func (o *ordeal) makeChat(ctx context.Context) error {
	m := o.from
	write := func(name, text string) error {
		return os.WriteFile(filepath.Join(project(m), name), []byte(text), 0o600)
	}
	err := errors.Join(
		os.Mkdir(project(m), 0o700), git(ctx, m, "init", "-b", "main"),
		write(tallyFile, ""), git(ctx, m, "add", "."), git(ctx, m, "commit", "-m", "Start"),
		write("staged.txt", "staged"), git(ctx, m, "add", "."), write("untracked.txt", "untracked"), write(tallyFile, "edited\n"),
	)
	if err != nil {
		return err
	}
	return m.WithDaemon(ctx, func(c *client.Client) error {
		chat, err := c.NewChat(ctx, project(m), protocol.NewOptions{Name: "work"})
		o.chat = chat.SessionID
		return err
	})
}

// startTyping keeps a few prompts queued on whichever machine takes them. They are
// p0, p1 and so on, and each is repeated until it is acknowledged.
func (o *ordeal) startTyping(ctx context.Context, seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var typing sync.WaitGroup
	typing.Go(func() {
		dice := rand.New(rand.NewPCG(seed, 1))
		for pause := time.Duration(0); wait.For(ctx, pause); pause = time.Duration(dice.IntN(300)) * time.Millisecond {
			for _, m := range o.Machines {
				if o.sendNext(ctx, m) == nil {
					o.acknowledged++
				}
			}
		}
	})
	return func() { cancel(); typing.Wait() }
}

func (o *ordeal) sendNext(ctx context.Context, m *rig.Machine) error {
	return m.WithDaemon(ctx, func(c *client.Client) error {
		if chat, err := c.Chat(ctx, o.chat); err != nil || chat.Queued >= 3 {
			return errors.Join(err, errors.New("not now"))
		}
		id := fmt.Sprint("p", o.acknowledged)
		prompt := protocol.PromptParams{SessionID: o.chat, Text: fmt.Sprintf("/append %s %s\n/sleep 40ms", tallyFile, id)}
		prompt.Meta.Acpmux.PromptID = id
		_, err := c.SendPrompt(ctx, prompt)
		return err
	})
}

// look describes the chat on m, and says whether m would run its prompts.
func (o *ordeal) look(ctx context.Context, m *rig.Machine) (chat protocol.Detail, owns bool, err error) {
	chat, err = describeChat(ctx, m, o.chat)
	if client.IsNoChat(err) {
		return chat, false, nil
	}
	return chat, err == nil && !chat.Moving && chat.MovedTo == nil, err
}

// awaitEnd waits until the move has ended on both machines, and notes who has the chat.
func (o *ordeal) awaitEnd(ctx context.Context) error {
	return eventually(ctx, func() error {
		open, linkErr := openMoves(ctx, o.from)
		// Once the target owns the chat the source never does, so the target is asked first.
		there, landed, targetErr := o.look(ctx, o.to)
		here, stayed, sourceErr := o.look(ctx, o.from)
		switch err := errors.Join(linkErr, targetErr, sourceErr); {
		case landed && stayed:
			return brokenPromise{errors.New("both machines own the chat")}
		case err != nil:
			return err
		case open > 0 || here.Moving || here.Move != nil || there.Moving:
			return fmt.Errorf("the move does not end: %d open, frozen on the source: %t, on the target: %t",
				open, here.Moving, there.Moving)
		case !landed && !stayed:
			return errors.New("no machine owns the chat")
		case landed:
			o.from, o.to, here = o.to, o.from, there
		}
		return o.checkWork(ctx, here.Cwd)
	})
}

func (o *ordeal) checkWork(ctx context.Context, dir string) error {
	status, err := o.from.Command(ctx, "git", "-C", dir, "--no-optional-locks", "status", "--porcelain").CombinedOutput()
	if err != nil || string(status) != uncommitted {
		return brokenPromise{errors.Join(fmt.Errorf("the uncommitted work in %s has changed:\n%s", dir, status), err)}
	}
	return nil
}

// judge lets the queue run out, and checks every prompt against the log and the agent's work.
func (o *ordeal) judge(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var chat protocol.Detail
	err := eventually(ctx, func() (err error) {
		if chat, _, err = o.look(ctx, o.from); err != nil || chat.Queued == 0 && chat.Turn == nil {
			return err
		}
		return errors.Join(errors.New("the queue does not run out"), o.resumeIfHeld(ctx, chat))
	})
	log, logErr := os.ReadFile(filepath.Join(o.from.Home.Dir, "sessions", o.chat, daemontest.LogFile))
	work, workErr := os.ReadFile(filepath.Join(chat.Cwd, tallyFile))
	if err := errors.Join(err, logErr, workErr); err != nil {
		return err
	}
	turns, err := daemontest.JudgeTurns(log)
	if err != nil {
		return err
	}
	started, completed, appended := turns.Started, turns.Completed, map[string]int{}
	o.counts["cut turns continued"] = turns.Continued
	for id := range strings.FieldsSeq(string(work)) {
		appended[id]++
	}
	for n := range o.acknowledged {
		id := fmt.Sprint("p", n)
		if started[id] != 1 || appended[id] > 1 || completed[id] && appended[id] == 0 {
			return fmt.Errorf("prompt %s started %d times, and its line is in %s %d times", id, started[id], tallyFile, appended[id])
		}
		o.counts["prompts acknowledged"]++
		if !completed[id] {
			o.counts["prompts whose turn was cut short"]++
		}
	}
	return o.countMoves(ctx)
}

// resumeIfHeld does what the person is told to after a turn that failed.
func (o *ordeal) resumeIfHeld(ctx context.Context, chat protocol.Detail) error {
	if !chat.QueuePaused {
		return nil
	}
	o.counts["held queues resumed"]++
	return o.from.WithDaemon(ctx, func(c *client.Client) error { return c.ResumeQueue(ctx, o.chat) })
}

func (o *ordeal) countMoves(ctx context.Context) (err error) {
	for _, m := range o.Machines {
		err = errors.Join(err, withLink(ctx, m, func(l *link.Client) error {
			reports, err := l.Moves(ctx)
			for _, r := range reports {
				if r.From == m.Name {
					o.counts[strings.TrimSpace(fmt.Sprint("moves ", r.State, " ", r.Reason))]++
				}
			}
			return err
		}))
	}
	return err
}
