package mover_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"baton/client/link"
	"baton/client/move"
)

func TestAbandonedMoveIsFreedWhileTheTargetRuns(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		p.must(move.Copy(p.ctx, m.Source, m.Target))
		staging, err := os.Stat(filepath.Join(p.B.Home.Dir, "transfers", "in-"+report.MoveID))
		p.must(err)
		descriptors := func() (n int) { // the simulated disk has some of its own
			all, _ := filepath.Glob("/proc/self/fd/*")
			for _, fd := range all {
				if info, err := os.Stat(fd); err == nil && os.SameFile(info, staging) {
					n++
				}
			}
			return n
		}
		open := descriptors()
		if time.Sleep(7 * 24 * time.Hour); descriptors() != open {
			p.Error("the target has closed the staging folder within a week")
		}
		if time.Sleep(2 * 24 * time.Hour); descriptors() >= open {
			p.Error("the target keeps the staging folder open after nine days")
		}
		p.expectEnd(p.A, report, p.B, "")
	})
}

func TestRepeatingAMoveWithInterruptCutsTheTurn(t *testing.T) {
	for name, waited := range map[string]time.Duration{"before the wait": 0, "during the wait": time.Minute} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				p.say(p.A, "/wait "+filepath.Join(p.A.Project, "never"))
				first := p.Order(p.A, p.chat, p.B)
				if waited > 0 {
					p.Relay.Drive(p.Relay.Move(first))
					time.Sleep(waited)
				}
				again, err := p.A.Link().Order(p.ctx, link.OrderParams{Chat: p.chat, To: p.B.Name, Interrupt: true})
				if err != nil || again.MoveID != first.MoveID {
					p.Fatalf("the second order gives %+v, %v", again, err)
				}
				if waited == 0 {
					p.Relay.Drive(p.Relay.Move(first))
				}
				if report := p.Await(p.A, again); report.State != move.Landed {
					p.Errorf("the move ended as %+v", report)
				}
				p.expectOwners(p.B)
			})
		})
	}
}
