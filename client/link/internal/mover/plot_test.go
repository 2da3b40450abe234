package mover_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"baton/client/link/internal/mover"
	"baton/client/link/linktest"
	"baton/client/move"
)

// A plot is a world with a chat on A, whose relay does only what the test does.
type plot struct {
	*testing.T
	*linktest.World
	ctx  context.Context
	chat string
}

func hatch(t *testing.T, test func(p *plot)) {
	linktest.Run(t, 1, nil, func(t *testing.T, w *linktest.World) {
		w.Relay.Manual = true
		p := &plot{T: t, World: w, ctx: t.Context(), chat: w.NewChat(w.A, "secret-name")}
		p.say(w.A, "the codeword is heron")
		test(p)
	})
}

func (p *plot) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// say sends a prompt, and waits until all that can happen has.
func (p *plot) say(m *linktest.Machine, text string) {
	p.Helper()
	_, err := m.Daemon().Send(p.ctx, p.chat, text)
	p.must(err)
	synctest.Wait()
}

// fatten makes the chat's pass several pages long.
func (p *plot) fatten() {
	noise := make([]byte, 300<<10)
	rand.Read(noise)
	p.say(p.A, "/say ok\n"+base64.StdEncoding.EncodeToString(noise))
}

// order starts a move, with a prompt queued that must run once wherever the chat ends up.
func (p *plot) order(from, to *linktest.Machine) (move.Report, *linktest.Move) {
	p.Helper()
	report := p.Order(from, p.chat, to)
	p.say(from, "queued "+report.MoveID)
	return report, p.Relay.Move(report)
}

// expectEnd has the relay turn honest, and checks how the move ends.
func (p *plot) expectEnd(from *linktest.Machine, report move.Report, owner *linktest.Machine, reason move.Reason) move.Report {
	p.Helper()
	p.Relay.Drive(p.Relay.Move(report))
	report = p.Await(from, report)
	time.Sleep(time.Minute)
	if report.Reason != reason {
		p.Errorf("the move ended %s for the reason %q (%s), want %q", report.State, report.Reason, report.Error, reason)
	}
	if heard := p.Heard("queued " + report.MoveID); heard != 1 {
		p.Errorf("the queued prompt ran %d times", heard)
	}
	p.expectOwners(owner)
	return report
}

func (p *plot) expectOwners(want ...*linktest.Machine) {
	p.Helper()
	synctest.Wait()
	for _, m := range p.Machines {
		chat, err := m.Daemon().Chat(p.ctx, p.chat)
		if owns := err == nil && !chat.Moving && chat.MovedTo == nil; owns != slices.Contains(want, m) {
			p.Errorf("%s owns the chat: %t (%v)", m.Name, owns, err)
		}
	}
}

// watch returns a check that no file has changed on m, or beside the machines,
// apart from m's records of how moves ended.
func (p *plot) watch(m *linktest.Machine) (unchanged func()) {
	skipped := []string{filepath.Join(m.Home.Dir, "outcomes"), filepath.Join(m.Home.Dir, "link", "journal")}
	for _, other := range p.Machines {
		if other != m {
			skipped = append(skipped, other.UserHome)
		}
	}
	list := func() map[string]string {
		synctest.Wait()
		files := map[string]string{}
		p.must(filepath.WalkDir(filepath.Dir(m.UserHome), func(path string, e fs.DirEntry, err error) error {
			if slices.Contains(skipped, path) {
				return fs.SkipDir
			} else if err != nil || e.IsDir() {
				return err
			}
			data, _ := os.ReadFile(path) // a link to a folder has no bytes
			files[path] = string(data)
			return nil
		}))
		return files
	}
	before := list()
	return func() {
		p.Helper()
		if after := list(); !maps.Equal(before, after) {
			p.Errorf("files have changed on %s. Before:\n%s\nAfter:\n%s", m.Name,
				strings.Join(slices.Sorted(maps.Keys(before)), "\n"), strings.Join(slices.Sorted(maps.Keys(after)), "\n"))
		}
	}
}

func (p *plot) forger(m *linktest.Machine) mover.Forger {
	p.Helper()
	f, err := mover.NewForger(m.Home)
	p.must(err)
	return f
}

func unobserved(move.Progress) {}
