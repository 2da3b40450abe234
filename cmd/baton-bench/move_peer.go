package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/peers"
)

func (m *moveBench) timePeer(
	ctx context.Context, peer *peers.Peer, c moveCase, chat corpus.Chat, turn string,
) (run moveRun, err error) {
	job := peers.Job{From: chat.Dir, To: filepath.Join(m.dir, "copy"), ManyFiles: c.profile.Files > 0}
	defer os.RemoveAll(job.To)
	if err := os.Mkdir(job.To, 0o700); err != nil {
		return run, err
	}
	if c.profile.Untracked > 0 {
		job.From = chat.Untracked()
	} else if c.before != nil { // the receiver has the chat as it was a turn ago
		if err := exec.CommandContext(ctx, "cp", "-Rp", job.From, job.To).Run(); err != nil {
			return run, err
		}
		for _, path := range []string{chat.Log(), chat.Transcript()} {
			undo, err := extend(path, turn)
			if err != nil {
				return run, err
			}
			defer undo()
		}
	}
	sent, err := fingerprint(job.From)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return run, err
	}
	bounded, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	before := peer.Line.Sent()
	run.Usage, err = peer.Copy(bounded, job)
	if errors.Is(bounded.Err(), context.DeadlineExceeded) {
		return run, fmt.Errorf("stopped after %v", m.timeout)
	} else if err != nil {
		return run, err
	}
	run.wire = peer.Line.Sent() - before
	return run, sent.arrivedIn(filepath.Join(job.To, filepath.Base(job.From)))
}

func extend(path, text string) (undo func(), err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(f, "%q\n", text)
	return func() { _ = os.Truncate(path, info.Size()) }, errors.Join(err, f.Close())
}
