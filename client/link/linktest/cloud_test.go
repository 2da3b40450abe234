package linktest_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"baton/client/link"
	"baton/client/link/linktest"
	"baton/client/move"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// A revival is a chat that the person was told has been revived, with the prompts that it must have.
type revival struct {
	id       string
	backedUp []*prompt
}

// comeHome takes up the standby at home, and may give the chat back, which needs a new one.
func comeHome(p *person) {
	if !p.workInTheCloud() {
		return
	}
	p.say()
	p.pause(2 * time.Second)
	if p.dice.IntN(2) == 0 {
		p.cancel(p.order(p.cloud, p.w.A, true), false)
		p.pause(2 * time.Second)
	} else if p.moveTo(p.w.A) {
		totals.add("reached: home from the cloud")
	}
}

// loseTheCloud revives the chat at home, perhaps in the middle of a pass or of a move. The machine comes back later.
func loseTheCloud(p *person) {
	if !p.workInTheCloud() {
		return
	}
	backedUp := p.backedUp()
	for range p.dice.IntN(3) {
		p.say()
	}
	if p.dice.IntN(4) == 0 {
		p.order(p.cloud, p.w.A, true)
	}
	time.Sleep(upTo(p.dice, 1500*time.Millisecond))
	p.cloud.Crash(linktest.Fate{Crash: linktest.PowerCut, Down: 20 * time.Second})
	if p.dice.IntN(2) == 0 {
		p.w.A.Crash(linktest.Fate{Crash: linktest.PowerCut, Down: time.Millisecond})
	}
	for range 4 {
		time.Sleep(2 * time.Second)
		if p.revive(backedUp) == nil {
			totals.add("reached: revived")
			return
		}
	}
}

func (p *person) workInTheCloud() bool {
	if p.dice.IntN(2) == 0 {
		defer p.pause(time.Second)
		defer p.settle() // so the first refresh comes before the commit
	} else {
		p.settle()
	}
	arrived := p.moveTo(p.cloud)
	for range p.dice.IntN(3) {
		p.say()
	}
	return arrived
}

// backedUp returns the prompts that have been run and, by the cloud machine's word, have reached home.
func (p *person) backedUp() []*prompt {
	time.Sleep(5 * time.Second)
	chat, err := p.look(p.cloud)
	time.Sleep(15 * time.Second) // even a keeper whose daemon has crashed hears of the last turn
	if err != nil || chat.Turn != nil || chat.Queued > 0 || p.standbyAtHome().State != move.StandbyWarm {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.prompts), func(sent *prompt) bool { return !sent.acknowledged })
}

func (p *person) standbyAtHome() move.Standby {
	standbys, _ := p.cloud.Link().Standbys(context.Background()) // none while the link is down
	if len(standbys) != 1 {
		return move.Standby{}
	}
	return standbys[0]
}

func (p *person) revive(backedUp []*prompt) error {
	r, err := p.w.A.Link().Revive(context.Background(), link.ReviveParams{Chat: p.chat})
	p.w.Note("person: revive: %s %v %v", r.Chat.Name, r.Notes, err)
	if err == nil {
		p.revivals = append(p.revivals, revival{r.Chat.SessionID, backedUp})
	}
	return err
}

// judgeBackup checks, at rest, that a chat in the cloud could be revived with every turn.
func (p *person) judgeBackup() {
	if !slices.Contains(p.owners(), p.cloud) {
		return
	}
	time.Sleep(3 * time.Minute) // the longest wait between two tries
	backedUp := p.backedUp()
	if standby := p.standbyAtHome(); (standby.State == "" || strings.Contains(standby.Problem, "has ended")) && p.chaos.forgets.Load() {
		return // whoever can have a move forgotten can end a standby too
	} else if standby.State != move.StandbyWarm {
		p.t.Fatalf("no standby at home: %+v", standby)
	}
	if err := p.revive(backedUp); err != nil {
		p.t.Fatal("no revival: ", err)
	}
	totals.add("reached: every turn at home")
}

// judgeRevivals checks that each revived chat is a beginning of the original, which started nothing by itself.
func (p *person) judgeRevivals(owner *linktest.Machine) {
	original := p.logOf(owner, p.chat)
	for _, r := range p.revivals {
		chat, err := p.w.A.Daemon().Chat(context.Background(), r.id)
		if err != nil {
			p.t.Fatal("a revived chat is lost: ", err)
		}
		if r.id == p.chat || slices.ContainsFunc(chat.Queue, func(e protocol.QueueEntry) bool { return !e.Held }) {
			p.t.Errorf("a revived chat has the old id, or a prompt that is not held: %+v", chat.Summary)
		}
		log := p.logOf(p.w.A, r.id)
		copied := log[:bytes.LastIndexByte(log[:bytes.LastIndex(log, []byte(`"kind":"imported"`))], '\n')+1]
		if !bytes.HasPrefix(original, copied) {
			p.t.Error("a revived chat's log is not a beginning of the original's")
		}
		turns, _ := daemontest.JudgeTurns(copied) // the original's log is judged
		for _, sent := range r.backedUp {
			if turns.Started[sent.id] != 1 {
				p.t.Errorf("a revived chat lacks %s, which had reached home", sent.id)
			}
		}
		p.judgeMemory(chat.Summary, owner, r.backedUp)
	}
}

// judgeMemory checks that a revived chat's agent remembers what the original's does of some prompts.
func (p *person) judgeMemory(revived protocol.Summary, owner *linktest.Machine, prompts []*prompt) {
	memory := func(m *linktest.Machine, chat protocol.Summary) (text string) {
		p.eachCopy(filepath.Join(m.UserHome, ".claude"), func(path string, content []byte) error {
			if chat.AgentSessionID != nil && strings.Contains(path, *chat.AgentSessionID) {
				text += string(content)
			}
			return nil
		})
		return text
	}
	original, _ := p.look(owner)
	ours, theirs := memory(p.w.A, revived), memory(owner, original)
	for _, sent := range prompts {
		if start := `"` + sent.id + `\n`; strings.Contains(theirs, start) && !strings.Contains(ours, start) {
			p.t.Errorf("a revived chat's agent does not remember %s", sent.id)
		} else if strings.Contains(ours, start) {
			totals.add("reached: a revived memory")
		}
	}
}

func (p *person) logOf(m *linktest.Machine, chat string) []byte {
	log, err := os.ReadFile(filepath.Join(m.Home.Dir, "sessions", chat, daemontest.LogFile))
	if err != nil {
		p.t.Fatal(err)
	}
	return log
}
