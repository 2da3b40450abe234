//go:build tools && linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// insideMounts names the program under test, for the copy of this test that has mounts of its own.
const insideMounts = "BATON_TEST_INSIDE_MOUNTS"

func TestFullDiskLosesNothing(t *testing.T) {
	baton := os.Getenv(insideMounts)
	if baton == "" {
		cmd := exec.CommandContext(t.Context(),
			"unshare", "--map-root-user", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideMounts+"="+newTestBench(t, "").baton), t.Output(), t.Output()
		if err := cmd.Run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	for name, disk := range map[string]func(*ordeal) string{
		"source": func(o *ordeal) string { return o.from.UserHome },
		"target": func(o *ordeal) string { return o.to.UserHome },
		"relay":  (*ordeal).RelayData,
	} {
		t.Run(name, func(t *testing.T) {
			b := newTestBench(t, baton)
			for _, name := range []string{"laptop", "desktop", "relay"} {
				dir := filepath.Join(b.dir, name)
				if err := errors.Join(os.Mkdir(dir, 0o700), syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=96m,mode=700")); err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
			}
			o, err := startOrdeal(t.Context(), b)
			if err != nil {
				t.Fatal(err)
			}
			defer o.close()
			if err := o.moveWithFullDisk(t.Context(), disk); err != nil {
				t.Fatalf("%v\n%s", err, o.lastWords())
			}
			t.Log(o.counts)
		})
	}
}

// moveWithFullDisk fills a disk before some moves and during others, of which
// half are parked. With room again, each must end, and a last one must land.
func (o *ordeal) moveWithFullDisk(ctx context.Context, disk func(*ordeal) string) error {
	const moves, full = 8, 500 * time.Millisecond
	stopTyping := o.startTyping(ctx, 1)
	defer stopTyping()
	calm, err := o.timeCalmMove(ctx)
	for n, dice := 0, rand.New(rand.NewPCG(1, 0)); n < moves && err == nil; n++ {
		ballast := filepath.Join(disk(o), "ballast")
		if n < 2 {
			err = fill(ballast)
		}
		parks := n%2 == 1
		if parks {
			o.to.Link.Stop()
		}
		err = errors.Join(err, o.move(ctx, false, func() (err error) {
			time.Sleep(time.Duration(dice.Float64() * float64(calm)))
			for end := time.Now().Add(full); err == nil && time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
				err = fill(ballast)
			}
			if err = errors.Join(err, os.Remove(ballast)); err == nil && parks {
				err = o.to.Link.Start(ctx)
			}
			return err
		}))
	}
	stopTyping()
	if err != nil {
		return err
	}
	target := o.to
	err = eventually(ctx, func() error {
		if _, err := o.timeCalmMove(ctx); err != nil || o.counts[calmMoves] > 5 && o.from != target {
			return brokenPromise{errors.Join(err, errors.New("no move lands, although there is room again"))}
		} else if o.from != target {
			time.Sleep(time.Second)
			return errors.New("given back")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return o.judge(ctx)
}

// fill lets a file take all the room there is.
func fill(path string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}
