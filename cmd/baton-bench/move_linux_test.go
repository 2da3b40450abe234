package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
)

// traffic is how many bytes a process has read and written, files and sockets alike.
// It goes by threads, because the process's own count takes in the agent's when that exits.
func traffic(p *rig.Process) (total int64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/io", p.PID()))
	for _, thread := range threads {
		var read, written int64
		counts, _ := os.ReadFile(thread)
		_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written)
		total += read + written
	}
	return total
}

func TestAFreezeCostsOnlyTheTail(t *testing.T) {
	const size, tail = 24e6, 4e6 // the agent's store alone is a third of the size
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b := new(bench)
	check(b.prepare(ctx))
	defer os.RemoveAll(b.dir)
	p, err := startMachinePair(ctx, b.baton, filepath.Join(b.dir, "rig"), shaper.Shape{})
	check(err)
	defer p.close()
	trip := &trip{from: p.laptop, to: p.desktop}
	trip.text, err = corpus.NewText(1)
	check(err)
	trip.chat, err = corpus.Write(filepath.Join(b.dir, "chat"), corpus.Profile{Bytes: size}, trip.text, "scripted", project(p.laptop))
	check(err)
	check(trip.begin(ctx))

	await := func(done func(move.Report) bool) {
		t.Helper()
		for moves, deadline := []move.Report(nil), time.Now().Add(2*time.Minute); moves == nil ||
			!done(moves[0]); time.Sleep(20 * time.Millisecond) {
			check(trip.from.JSON(ctx, &moves, "moves"))
			if time.Now().After(deadline) {
				t.Fatalf("the move is %+v", moves[0])
			}
		}
	}
	processes := map[string]*rig.Process{
		"laptop's daemon": p.laptop.Daemon, "laptop's link": p.laptop.Link,
		"desktop's daemon": p.desktop.Daemon, "desktop's link": p.desktop.Link,
	}
	since := func() func(what string, limit float64, only string) {
		before := map[string]int64{}
		for name, process := range processes {
			before[name] = traffic(process)
		}
		return func(what string, limit float64, only string) {
			for name, process := range processes {
				spent := traffic(process) - before[name]
				t.Logf("%s, the %s read and wrote %d bytes", what, name, spent)
				if (spent <= 0 || float64(spent) > limit) && strings.HasSuffix(name, only) {
					t.Errorf("%s, that is not within %.0f", what, limit)
				}
			}
		}
	}

	// The turn ends only once the copy has, so it adds to the log and the store as an agent's exit does.
	gate := filepath.Join(b.dir, "gate")
	_, err = trip.from.Run(ctx, "send", trip.chat.ID, "--no-wait", "/wait "+gate+"\n/say the tail")
	check(err)
	_, err = trip.from.Run(ctx, "move", trip.chat.ID, "--to", trip.to.Name, "--no-wait")
	check(err)
	await(func(r move.Report) bool { return r.Progress.Phase == move.PhaseWait })
	spent := since()
	check(os.WriteFile(gate, nil, 0o600))
	await(func(r move.Report) bool { return r.State == move.Landed })
	// The turn changed the store, so the source reads that again.
	spent("while frozen", tail+size/3, "laptop's link")
	spent("while frozen", tail, "daemon")
	spent("while frozen", tail, "desktop's link")

	trip.from, trip.to, trip.turn = trip.to, trip.from, "more"
	check(standBy(ctx, trip))
	moveAgain := func(what string, limit float64, only string) {
		arrived, err := trip.checker(ctx)
		check(err)
		var report move.Report
		spent := since()
		check(trip.from.JSON(ctx, &report, "move", trip.chat.ID, "--to", trip.to.Name))
		spent(what, limit, only)
		check(arrived())
		if report.WireBytes > 10_000 {
			t.Errorf("%s, %d bytes were sent", what, report.WireBytes)
		}
	}
	moveAgain("in a whole move to a standby", tail, "")

	// On a way back each link reads its copy once.
	trip.from, trip.to = trip.to, trip.from
	check(trip.work(ctx))
	moveAgain("on the way back", size+tail, "link")
}
