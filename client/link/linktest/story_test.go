package linktest_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/client/link/linktest"
	"baton/client/move"
	"baton/daemon/protocol"
)

// A person uses one chat while things go wrong.
type person struct {
	t      *testing.T
	w      *linktest.World
	chaos  *chaos
	dice   *rand.Rand
	chat   string
	settle func() // lets receipts through

	forces  bool // may use cancel --force, and so gives up the promise of one owner
	prompts []*prompt

	cloud    *linktest.Machine // nil unless the story needs one
	revivals []revival
}

type prompt struct {
	id, text     string
	acknowledged bool
}

// A story is what the person does.
type story struct {
	name string
	play func(*person)
}

var stories = []story{
	{"one move", func(p *person) {
		p.settle()
		p.moveTo(p.w.B)
	}},
	{"A-B-A before the first commit", func(p *person) {
		if p.moveTo(p.w.B) && p.comeBack() {
			totals.add("reached: back on A before the first commit")
		}
	}},
	{"A-B-C-A", func(p *person) {
		if p.dice.IntN(2) == 0 {
			p.settle()
		}
		if p.moveTo(p.w.B) && p.moveTo(p.w.C) && p.comeBack() {
			totals.add("reached: round all three machines")
		}
	}},
	{"two orders at once", func(p *person) {
		p.settle()
		var orders sync.WaitGroup
		for _, to := range []*linktest.Machine{p.w.B, pick(p.dice, p.w.B, p.w.C, p.w.C)} {
			wait, interrupt := upTo(p.dice, 400*time.Millisecond), p.dice.IntN(2) == 0
			orders.Go(func() {
				time.Sleep(wait)
				p.order(p.w.A, to, interrupt)
			})
		}
		orders.Wait()
		p.pause(time.Second)
	}},
	{"cancel", func(p *person) {
		p.settle()
		p.chaos.sluggish.Store(p.dice.IntN(2) == 0) // so that the cancel overtakes a step
		p.cancel(p.order(p.w.A, p.w.B, p.dice.IntN(2) == 0), false)
		if p.dice.IntN(2) == 0 {
			p.moveTo(pick(p.dice, p.w.B, p.w.C))
		}
		p.pause(time.Second)
	}},
	{"a standby that is taken up", func(p *person) {
		p.settle()
		p.standBy(false)
		p.pause(time.Second)
		p.damage(p.w.B)
		switch p.dice.IntN(4) {
		case 0:
			p.w.Go(func(context.Context) { p.standBy(true) })
		case 1:
			p.cancel(p.order(p.w.A, p.w.B, true), false)
		}
		if p.moveTo(p.w.B) && p.dice.IntN(2) == 0 {
			p.comeBack()
		}
	}},
	{"home from the cloud", comeHome},
	{"the cloud is lost", loseTheCloud},
	{"cancel by force", func(p *person) {
		p.forces = true
		report := p.order(p.w.A, p.w.B, true)
		if p.dice.IntN(2) == 0 {
			p.pause(2 * time.Second) // so that it has mostly landed
		}
		p.cancel(report, true)
		p.settle()
		// If there are two copies now, neither may replace the other, not even while that is frozen.
		p.say()
		if p.dice.IntN(4) > 0 {
			p.chaos.choked.Store(p.w.C)
		}
		p.order(p.w.A, p.w.C, true)
		p.pause(time.Second)
		p.order(p.w.B, pick(p.dice, p.w.A, p.w.A, p.w.C), true)
		p.pause(time.Second)
	}},
}

// begin leaves the chat with a past, and often a running turn with prompts behind it.
func (p *person) begin() {
	p.chat = p.w.NewChat(p.w.A, "work")
	if p.dice.IntN(32) == 0 { // enough for a live pass, and for pages to overtake each other
		noise := make([]byte, 100<<10)
		for i := range noise {
			noise[i] = byte(p.dice.Uint32())
		}
		p.send(p.newPrompt("/say ok\n" + base64.StdEncoding.EncodeToString(noise)))
	}
	if p.chaos.dice("length").IntN(128) == 0 { // so that damage lies many blocks from the log's end
		p.send(p.newPrompt("/sleep 0s\n/big 4300000"))
	}
	for range p.dice.IntN(4) {
		p.say()
	}
	p.pause(100 * time.Millisecond)
}

func (p *person) newPrompt(text string) *prompt {
	id := fmt.Sprint("p", len(p.prompts))
	p.prompts = append(p.prompts, &prompt{id: id, text: id + "\n" + text})
	return p.prompts[len(p.prompts)-1]
}

// say sends a prompt. One that was not acknowledged is sent again, under the same id.
func (p *person) say() {
	if last := len(p.prompts) - 1; last >= 0 && !p.prompts[last].acknowledged && !p.forces {
		p.send(p.prompts[last])
		return
	}
	p.send(p.newPrompt(fmt.Sprint("/sleep ", upTo(p.dice, time.Second))))
}

// send offers a prompt to every machine that calls itself the owner, until one takes it.
func (p *person) send(next *prompt) {
	params := protocol.PromptParams{SessionID: p.chat, Text: next.text}
	params.Meta.Acpmux.PromptID = next.id
	for _, m := range p.owners() {
		if daemon := m.Daemon(); daemon != nil {
			_, err := daemon.SendPrompt(context.Background(), params)
			p.w.Note("person: %s to %s: %v", next.id, m.Name, err)
			next.acknowledged = next.acknowledged || err == nil
			if err == nil || p.forces {
				return
			}
		}
	}
}

// pause lets time pass, and may send a prompt.
func (p *person) pause(limit time.Duration) {
	time.Sleep(limit/4 + time.Duration(p.dice.Int64N(int64(limit))))
	if p.dice.IntN(3) == 0 && len(p.prompts) < 8 {
		p.say()
	}
}

func (p *person) order(from, to *linktest.Machine, interrupt bool) move.Report {
	by, chat := from, p.chat
	if from == p.cloud { // which gives no order
		by, chat = p.w.A, link.JoinChat(from.Name, chat)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	report, err := by.Link().Order(ctx, link.OrderParams{Chat: chat, To: to.Name, Interrupt: interrupt})
	p.w.Note("person: move %s from %s to %s: %s %s %v",
		client.ShortID(report.MoveID), from.Name, to.Name, report.State, report.Error, err)
	return report
}

func (p *person) standBy(off bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s, err := p.w.A.Link().Standby(ctx, link.StandbyParams{Chat: p.chat, On: p.w.B.Name, Off: off})
	p.w.Note("person: standby, off %t: %s %v", off, s.State, err)
}

func (p *person) cancel(report move.Report, force bool) {
	p.pause(400 * time.Millisecond)
	after, err := p.w.A.Link().Cancel(context.Background(), link.CancelParams{Move: report.MoveID, Force: force})
	p.w.Note("person: cancel, force %t: %s %s %v", force, after.State, after.Reason, err)
	switch {
	case after.Reason == move.ReasonForced:
		totals.add("reached: forced")
	case after.Reason == move.ReasonCancelled:
		totals.add("reached: cancelled before the release")
	case after.Released && !after.State.Ended():
		totals.add("reached: cancelled after the release")
	}
}

// comeBack moves the chat to A again, where the copy that it left may have been damaged.
func (p *person) comeBack() bool {
	p.damage(p.w.A)
	return p.moveTo(p.w.A)
}

// moveTo orders moves until the chat is on a machine, or the person tires of it.
func (p *person) moveTo(to *linktest.Machine) bool {
	for wait := 200 * time.Millisecond; wait < 10*time.Second; wait += wait / 2 {
		owners := p.owners()
		if slices.Contains(owners, to) {
			return true
		}
		for _, m := range owners {
			if s, _ := p.look(m); s.Move == nil {
				p.order(m, to, p.dice.IntN(2) == 0)
			}
		}
		p.pause(wait)
	}
	return false
}
