package mover_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/uuid"

	"baton/client/link/internal/mover"
	"baton/client/move"
)

// A scam is a move from A to B, where B has a chat of its own and a folder lies outside its home.
type scam struct {
	*plot
	*mover.Forgery
	victim, victimAgent string // the ids of B's chat
	outside             string
}

// memory returns the path of the chat's agent file in the pass, with the agent's id for it.
func (s scam) memory() (path, id string) {
	id = *s.Manifest.Session.AgentSessionID
	for path := range s.Files {
		if strings.Contains(path, id) {
			return path, id
		}
	}
	s.Fatal("the pass has no file of the agent's")
	return "", ""
}

func (s scam) replaceInSession(old, with string) {
	const path = "bundle/session.json"
	if !bytes.Contains(s.Files[path], []byte(old)) {
		s.Fatalf("%s has no %q", path, old)
	}
	s.Files[path] = bytes.ReplaceAll(s.Files[path], []byte(old), []byte(with))
}

func plant(path string) func(scam) { return func(s scam) { s.Files[path] = []byte("planted") } }

func runScam(p *plot, lie func(scam), target func(scam, move.Target) move.Target) (report move.Report, unchanged func()) {
	s := scam{plot: p, victim: p.NewChat(p.B, "victim"), outside: filepath.Join(filepath.Dir(p.B.UserHome), "outside")}
	_, err := p.B.Daemon().Send(p.ctx, s.victim, "a memory worth keeping")
	p.must(err)
	victim, err := p.B.Daemon().Chat(p.ctx, s.victim)
	p.must(err)
	s.victimAgent = *victim.AgentSessionID
	p.must(os.Mkdir(s.outside, 0o700))
	p.must(os.Symlink(s.outside, filepath.Join(p.B.UserHome, "way-out")))
	unchanged = p.watch(p.B)

	report, m := p.order(p.A, p.B)
	source, err := p.forger(p.A).Source(p.ctx, m.Order, m.Source, func(f *mover.Forgery) {
		s.Forgery = f
		lie(s)
	})
	p.must(err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _ = move.Run(p.ctx, source, target(s, m.Target), unobserved) // the machines tell what came of it
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 128<<20 {
		p.Errorf("the target allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
	return report, unchanged
}

func asItIs(_ scam, t move.Target) move.Target { return t }

func TestForgerThatTellsTheTruthIsBelieved(t *testing.T) {
	hatch(t, func(p *plot) {
		runScam(p, func(scam) {}, asItIs)
		p.expectOwners(p.B)
	})
}

func TestDishonestSenderChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		lie    func(scam)
		reason move.Reason
	}{
		"a path that climbs out":   {plant("bundle/../../../../../outside/planted"), move.ReasonCorrupt},
		"a path beside the bundle": {plant("receive.json"), move.ReasonCorrupt},
		"the landed chat's folder": {plant("chat/chat.json"), move.ReasonCorrupt},
		"a path with a NUL":        {plant("bundle/session.json\x00"), move.ReasonFailed},
		"the agent's settings":     {plant("bundle/native/claude/settings.json"), move.ReasonCorrupt},
		"a git hook":               {plant("link/.git/hooks/post-checkout"), move.ReasonCorrupt},
		"an absolute path":         {func(s scam) { plant(filepath.Join(s.outside, "planted"))(s) }, move.ReasonCorrupt},
		"a file as if it were a symlink": {func(s scam) {
			path, _ := s.memory()
			s.Files[path], s.Files[path+"/planted"] = []byte(s.outside), []byte("planted")
		}, move.ReasonFailed},
		"a folder outside the home":  {func(s scam) { s.Workspace.HomePath = "../outside" }, move.ReasonFolder},
		"another move's folder":      {func(s scam) { s.Rides = uuid.New() }, move.ReasonUnauthorized},
		"a folder through a symlink": {func(s scam) { s.Workspace.HomePath = "way-out" }, move.ReasonFolder},
		"another chat's agent file": {func(s scam) {
			path, id := s.memory()
			plant(strings.ReplaceAll(path, id, s.victimAgent))(s)
		}, move.ReasonCorrupt},
		"another chat's agent session": {func(s scam) {
			path, id := s.memory()
			s.Files[strings.ReplaceAll(path, id, s.victimAgent)] = s.Files[path]
			delete(s.Files, path)
			s.replaceInSession(id, s.victimAgent)
			s.Manifest.Session.AgentSessionID, s.Manifest.Files = &s.victimAgent, nil
		}, move.ReasonExists},
		"another agent session in the bundle alone": {func(s scam) {
			_, id := s.memory()
			s.replaceInSession(id, s.victimAgent)
		}, move.ReasonFailed},
		"another chat than the ordered one": {func(s scam) {
			s.replaceInSession(s.chat, s.victim)
			s.Manifest.SessionID = s.victim
		}, move.ReasonUnauthorized},
		"another chat in the bundle alone": {func(s scam) { s.replaceInSession(s.chat, s.victim) }, move.ReasonFailed},
		"a program of its own": {func(s scam) {
			s.replaceInSession(`"harness":"scripted"`, `"harness":"/bin/sh"`)
			s.Manifest.Session.Harness = "/bin/sh"
		}, move.ReasonAgent},
		"a release of another bundle":    {func(s scam) { s.Unsent = "bundle/more" }, move.ReasonCorrupt},
		"a zstd bomb after the files":    {func(s scam) { s.Padding = 256 << 20 }, move.ReasonCorrupt},
		"a zstd bomb as the header":      {func(s scam) { s.Padding, s.Claimed = 256<<20, 256<<20 }, move.ReasonCorrupt},
		"a zstd bomb as the description": {func(s scam) { s.DescriptionPadding = 160 << 20 }, move.ReasonSize},
	} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				report, unchanged := runScam(p, c.lie, asItIs)
				p.expectEnd(p.A, report, p.A, c.reason)
				unchanged()
			})
		})
	}
}

// A pass cannot hold a symlink. One that got into the stage some other way is not followed.
func TestSymlinkInTheStageIsNotFollowed(t *testing.T) {
	hatch(t, func(p *plot) {
		var outside string
		runScam(p, func(s scam) { outside = s.outside }, func(s scam, t move.Target) move.Target { return boobyTrapped{t, s} })
		if written, err := os.ReadDir(outside); err != nil || len(written) > 0 {
			p.Errorf("the folder outside holds %v, %v", written, err)
		}
	})
}

type boobyTrapped struct {
	move.Target
	scam scam
}

func (b boobyTrapped) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	s := b.scam
	stage := filepath.Join(s.B.Home.Dir, "transfers", "in-"+s.Manifest.TransferID, "bundle")
	s.must(os.Remove(stage))
	s.must(os.Symlink(s.outside, stage))
	return b.Target.Write(ctx, page)
}
