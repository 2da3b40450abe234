package linktest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing/synctest"
	"time"

	"baton/client"
	"baton/client/link/linktest"
	"baton/client/move"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

var errDown = errors.New("the daemon is down")

func (p *person) look(m *linktest.Machine) (protocol.Summary, error) {
	daemon := m.Daemon()
	if daemon == nil {
		return protocol.Summary{}, errDown
	}
	chat, err := daemon.Chat(context.Background(), p.chat)
	return chat.Summary, err
}

// owners returns the machines that would run a prompt at this instant. There are never two.
func (p *person) owners() (owners []*linktest.Machine) {
	synctest.Wait()
	for _, m := range p.w.Machines {
		if s, err := p.look(m); err == nil && !s.Moving && s.MovedTo == nil {
			owners = append(owners, m)
		}
	}
	if len(owners) > 1 && !p.forces {
		p.t.Fatalf("two owners: %s and %s", owners[0].Name, owners[1].Name)
	}
	return owners
}

// judge waits for all to come to rest with no help but resuming a held queue,
// and checks the promises.
func (p *person) judge() {
	time.Sleep(lateCalls)
	for wait := time.Second; ; wait *= 2 {
		err := p.atRest()
		if err == nil {
			break
		} else if wait > 5*time.Minute {
			p.t.Fatal("never at rest: ", err)
		}
		time.Sleep(wait)
	}
	if p.dice.IntN(2) == 0 { // what has ended stays so
		for _, m := range p.w.Machines {
			m.Crash(linktest.Fate{Crash: linktest.PowerCut, Down: time.Millisecond})
		}
		time.Sleep(time.Minute)
		if err := p.atRest(); err != nil {
			p.t.Fatal("never at rest after a last power cut: ", err)
		}
	}
	owners := p.owners()
	if len(owners) == 0 {
		p.t.Fatal("no owner")
	}
	p.judgeBackup()
	p.judgeRevivals(owners[0])
	started, waiting := map[string]int{}, map[string]bool{}
	for _, m := range owners {
		p.readLog(m, started)
		p.findDamage(m)
		s, _ := p.look(m)
		for _, entry := range s.Queue {
			waiting[entry.PromptID] = true
		}
	}
	for _, sent := range p.prompts {
		switch heard := p.w.Heard(sent.id); {
		case heard > 1 || started[sent.id] > 1:
			p.t.Errorf("started twice: agents heard %s %d times, and a log has it %d times", sent.id, heard, started[sent.id])
		case (sent.acknowledged || heard > 0) && started[sent.id] == 0 && !waiting[sent.id]:
			p.t.Errorf("lost: %s was acknowledged or run, and no owner has it", sent.id)
		case sent.acknowledged:
			totals.add("prompts: acknowledged")
		}
	}
	p.countMoves()
}

// atRest fails while a move is open, a chat is frozen, or a prompt has yet to run.
func (p *person) atRest() error {
	ctx := context.Background()
	for _, m := range p.w.Machines {
		status, err := m.Link().Status(ctx)
		if err != nil || status.Moving > 0 {
			return errors.Join(fmt.Errorf("%s has %d open moves", m.Name, status.Moving), err)
		}
		switch s, err := p.look(m); {
		case client.IsNoChat(err):
		case err != nil:
			return fmt.Errorf("%s: %w", m.Name, err)
		case s.Moving || s.Move != nil:
			return fmt.Errorf("the chat is left frozen on %s", m.Name)
		case s.Turn != nil:
			return fmt.Errorf("a turn runs on %s", m.Name)
		case len(s.Queue) > 0 && !p.forces: // after force, resuming is outside the promise
			return errors.Join(fmt.Errorf("prompts wait on %s", m.Name), m.Daemon().ResumeQueue(ctx, p.chat))
		}
	}
	return nil
}

// readLog raises each prompt's count to the number of turns that it has started in m's log.
func (p *person) readLog(m *linktest.Machine, started map[string]int) {
	turns, err := daemontest.JudgeTurns(p.logOf(m, p.chat))
	if err != nil {
		p.t.Error(err)
	}
	for id, n := range turns.Started {
		started[id] = max(started[id], n)
	}
	for range turns.Continued {
		totals.add("reached: a cut turn continued")
	}
}

// findDamage fails if changed bytes have come to be part of the chat on m.
func (p *person) findDamage(m *linktest.Machine) {
	for _, dir := range []string{filepath.Join(m.Home.Dir, "sessions"), filepath.Join(m.UserHome, ".claude")} {
		p.eachCopy(dir, func(path string, content []byte) error {
			if at := bytes.Index(content, []byte(damaged)); at >= 0 {
				p.t.Errorf("damage landed: at byte %d of %s", at, path)
			}
			return nil
		})
	}
}

func (p *person) countMoves() {
	for _, m := range p.w.Machines {
		reports, err := m.Link().Moves(context.Background())
		if err != nil {
			p.t.Fatal(err)
		}
		for _, r := range reports {
			if r.Reason == move.ReasonCorrupt {
				p.t.Errorf("a move between honest machines was given back as corrupt: %s", r.Error)
			}
			if r.From == m.Name {
				totals.add(strings.TrimSpace(fmt.Sprint("moves: ", r.State, " ", r.Reason)))
			}
		}
	}
}
