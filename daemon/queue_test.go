package daemon_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

func TestQueueEdits(t *testing.T) {
	h, id := single(t)
	running := h.block(id)
	waits := h.enqueue(id, "a", "b", "c", "d")
	equal(t, "position", h.hear(protocol.NotifyPromptAccepted, "promptId", "c").Get("position").Int(), 3)
	edit := func(p protocol.QueueEditParams) protocol.QueueEditResult {
		p.SessionID = id
		return do(h.peer, protocol.QueueEdit, p)
	}
	edit(protocol.QueueEditParams{PromptID: "b", Op: protocol.QueueUpdate, Text: "/append ran B"})
	edit(protocol.QueueEditParams{PromptID: "a", Op: protocol.QueueMove, Index: new(99)})
	equal(t, "removed", do(h.peer, protocol.QueueRemove, protocol.QueueRemoveParams{SessionID: id, PromptID: "c"}).Removed, true)
	equal(t, "removed again", do(h.peer, protocol.QueueRemove, protocol.QueueRemoveParams{SessionID: id, PromptID: "c"}).Removed, false)
	equal(t, "gone", edit(protocol.QueueEditParams{PromptID: "c", Op: protocol.QueueSendNow}).OK, false)
	refused(h.peer, protocol.QueueEdit, protocol.QueueEditParams{SessionID: id, PromptID: "a", Op: "shuffle"}, "unknown op")
	equal(t, "queue", h.queue(id), "b d a")
	removed, err := waits[2]()
	check(t, err)
	equal(t, "reply", fmt.Sprint(removed.StopReason, removed.Meta.Acpmux.Withdrawn), "cancelledtrue")

	equal(t, "sent", edit(protocol.QueueEditParams{PromptID: "d", Op: protocol.QueueSendNow}).Sent, "interrupt")
	cut, err := running()
	check(t, err)
	equal(t, "stop reason", cut.StopReason, "cancelled")
	h.drain(id)
	equal(t, "ran", h.ran(), "d B a")
}

func TestAFailedTurnHoldsTheQueue(t *testing.T) {
	h, id := single(t)
	failing := h.startTurn(id, "/wait go\n/fail out of credit", "waiting")
	h.enqueue(id, "a", "b")
	h.unblock()
	_, err := failing()
	contains(t, fmt.Sprint(err), "out of credit")
	h.restart()
	equal(t, "queue", h.queue(id), "a* b*")
	equal(t, "error", h.info(id).LastTurn.ErrorText, "out of credit")
	h.ask(id, "/append ran new")
	equal(t, "sent",
		do(h.peer, protocol.QueueEdit, protocol.QueueEditParams{SessionID: id, PromptID: "b", Op: protocol.QueueSendNow}).Sent, "next")
	h.drain(id)
	h.resume(id)
	equal(t, "ran", h.ran(), "new b a")
}

func TestCancelHoldsNothing(t *testing.T) {
	h, id := single(t)
	do(h.peer, protocol.SessionCancel, ref(id))
	for range 20 { // a cancel right behind its prompt must not overtake it
		running := later(h.peer, protocol.SessionPrompt, plain(id, "/wait"))
		check(t, h.conn.Notify(t.Context(), string(protocol.SessionCancel), ref(id)))
		result, err := running()
		check(t, err)
		equal(t, "status", result.Meta.Acpmux.Status, protocol.TurnCancelled)
	}
	h.block(id)
	h.enqueue(id, "a")
	do(h.peer, protocol.SessionCancel, ref(id))
	h.drain(id)
	equal(t, "ran", h.ran(), "a")
}

func TestTheAgentHearsACancelBeforeItsQuestionIsDismissed(t *testing.T) {
	h, id := single(t)
	for i := range 50 {
		asking := later(h.peer, protocol.SessionPrompt, plain(id, "/ask"))
		eventually(t, "the agent asks", func() bool { return h.info(id).PendingPermissions == 1 })
		do(h.peer, protocol.SessionCancel, ref(id))
		result, err := asking()
		check(t, err)
		equal(t, fmt.Sprint("the status of turn ", i), result.Meta.Acpmux.Status, protocol.TurnCancelled)
	}
}

func TestTheQueueHasALimit(t *testing.T) {
	h, id := single(t)
	h.block(id)
	for range protocol.MaxQueue {
		later(h.peer, protocol.SessionPrompt, plain(id, "/say one of many"))
	}
	refused(h.peer, protocol.SessionPrompt, plain(id, "one more"), "the limit is 500")
	equal(t, "queued", h.info(id).Queued, protocol.MaxQueue)
}

func TestAPromptIDRunsOnce(t *testing.T) {
	h, id := single(t)
	sender := dial(t, h.Socket)
	sender.submit(id, "once", "/wait go\n/append ran once")
	check(t, sender.conn.Close())
	repeat := h.submit(id, "once", "/append ran twice")
	h.unblock()
	first, err := repeat()
	check(t, err)
	refused(h.peer, protocol.SessionPrompt, prompt(id, "/fail no", protocol.PromptOptions{PromptID: "failed"}), "no")
	for range 70 {
		h.ask(id, "/say filler")
	}
	h.restart()
	again := do(h.peer, protocol.SessionPrompt, prompt(id, "/append ran thrice", protocol.PromptOptions{PromptID: "once"}))
	equal(t, "reply", again, first)
	equal(t, "duplicate", again.Meta.Acpmux.Duplicate, true)
	refused(h.peer, protocol.SessionPrompt, prompt(id, "/append ran failed", protocol.PromptOptions{PromptID: "failed"}), "no")
	equal(t, "ran", h.ran(), "once")
}

func TestSteering(t *testing.T) {
	t.Run("joins the turn", func(t *testing.T) {
		h, id := single(t, agentEnv("SCRIPTED_STEER", "1"))
		h.block(id)
		steer := later(h.peer, protocol.SessionPrompt, prompt(id, "/append ran s", protocol.PromptOptions{PromptID: "s", Steer: true}))
		equal(t, "steer", h.hear(protocol.NotifyPromptAccepted, "promptId", "s").Get("steer").Bool(), true)
		eventually(t, "it ran", func() bool { return h.ran() == "s" })
		h.enqueue(id, "q")
		equal(t, "sent", do(h.peer, protocol.QueueEdit, protocol.QueueEditParams{
			SessionID: id, PromptID: "q", Op: protocol.QueueSendNow,
		}).Sent, "steer")
		h.unblock()
		_, err := steer()
		check(t, err)
		h.restart()
		do(h.peer, protocol.SessionPrompt, prompt(id, "/append ran s", protocol.PromptOptions{PromptID: "s"}))
		equal(t, "result", fmt.Sprint(h.ran(), h.info(id).TurnCount, h.info(id).Queued), "s q1 0")
	})
	t.Run("or queues, fails or interrupts", func(t *testing.T) {
		h, id := single(t)
		h.block(id)
		why := refused(h.peer, protocol.SessionPrompt,
			prompt(id, "x", protocol.PromptOptions{PromptID: "a", Steer: true, SteerOnly: true}), "steer")
		equal(t, "reason", why.Reason, protocol.ReasonNoSteering)
		later(h.peer, protocol.SessionPrompt, prompt(id, "/append ran a", protocol.PromptOptions{PromptID: "a", Steer: true}))
		do(h.peer, protocol.SessionPrompt, prompt(id, "/append ran b", protocol.PromptOptions{Steer: true, Interrupt: true}))
		h.drain(id)
		equal(t, "ran", h.ran(), "b a")
	})
}

func TestNoCrashAroundTheStartOfATurnLosesOrRepeatsAPrompt(t *testing.T) {
	h, id := single(t)
	h.block(id)
	h.enqueue(id, "p1")
	h.unblock()
	h.drain(id)
	h.Stop()
	data, err := os.ReadFile(h.logFile(id))
	check(t, err)
	for end := bytes.Index(data, []byte(`"kind":"queued"`)); end < len(data); end++ {
		if data[end] == '\n' {
			h.rewind(id, append(slices.Clone(data[:end+1]), `{"seq":99,"at":1,"di`...))
			h.drain(id)
			equal(t, "starts", strings.Count(strings.Join(h.logged(id, protocol.KindTurnStarted, "promptId"), " ")+" ", " p1 "), 1)
		}
	}
}

// A model is the queue as its rules describe it, behind a turn that never ends.
type model []modelPrompt

type modelPrompt struct {
	id, text string
	held     bool
}

func TestTheFoldedQueueIsTheLiveQueue(t *testing.T) {
	t.Parallel()
	h := start(t)
	rapid.Check(t, func(rt *rapid.T) {
		id := h.newChat("")
		defer func() { do(h.peer, protocol.SessionDelete, ref(id)) }()
		var want model
		running, sent := false, 0
		// advance starts the first prompt that is not held, if no turn runs.
		advance := func() {
			if i := slices.IndexFunc(want, func(p modelPrompt) bool { return !p.held }); i >= 0 && !running {
				want, running = slices.Delete(want, i, i+1), true
			}
		}
		pick := func() (int, protocol.QueueEditParams) {
			if len(want) == 0 {
				rt.Skip()
			}
			i := rapid.IntRange(0, len(want)-1).Draw(rt, "prompt")
			return i, protocol.QueueEditParams{SessionID: id, PromptID: want[i].id}
		}
		holdAll := func(held bool) {
			for i := range want {
				want[i].held = held
			}
		}
		send := func(*rapid.T) {
			sent++
			p := modelPrompt{id: fmt.Sprint(id, "-", sent), text: "/wait"}
			h.submit(id, p.id, p.text)
			want = append(want, p)
		}
		rt.Repeat(map[string]func(*rapid.T){
			"send": send, "send again": send, "send more": send,
			"update": func(*rapid.T) {
				i, edit := pick()
				edit.Op, edit.Text = protocol.QueueUpdate, want[i].text+"\nedited"
				want[i].text = edit.Text
				do(h.peer, protocol.QueueEdit, edit)
			},
			"move": func(*rapid.T) {
				i, edit := pick()
				edit.Op, edit.Index = protocol.QueueMove, new(rapid.IntRange(0, len(want)-1).Draw(rt, "index"))
				p := want[i]
				want = slices.Insert(slices.Delete(want, i, i+1), *edit.Index, p)
				do(h.peer, protocol.QueueEdit, edit)
			},
			"send now": func(*rapid.T) {
				i, edit := pick()
				edit.Op, want, running = protocol.QueueSendNow, slices.Delete(want, i, i+1), true
				do(h.peer, protocol.QueueEdit, edit)
			},
			"remove": func(*rapid.T) {
				i, edit := pick()
				want = slices.Delete(want, i, i+1)
				do(h.peer, protocol.QueueRemove, protocol.QueueRemoveParams{SessionID: id, PromptID: edit.PromptID})
			},
			"resume": func(*rapid.T) {
				holdAll(false)
				do(h.peer, protocol.QueueEdit, protocol.QueueEditParams{SessionID: id, Op: protocol.QueueResume})
			},
			"close": func(*rapid.T) {
				holdAll(true)
				running = false
				do(h.peer, protocol.SessionClose, ref(id))
			},
			"cancel": func(*rapid.T) {
				cut := h.info(id).Turn
				running = false
				do(h.peer, protocol.SessionCancel, ref(id))
				eventually(t, "the turn ends", func() bool { now := h.info(id).Turn; return now == nil || now.TurnID != cut.TurnID })
			},
			"restart": func(*rapid.T) {
				if running { // so that no continuation joins the queue
					do(h.peer, protocol.SessionClose, ref(id))
					holdAll(true)
				}
				running = false
				h.restart()
			},
			"": func(*rapid.T) {
				advance()
				var live, folded model
				var s protocol.Detail
				eventually(t, "the next turn starts", func() bool {
					s = h.info(id)
					return (s.Turn != nil) == running && s.Queued == len(want)
				})
				for _, e := range s.Queue {
					live = append(live, modelPrompt{e.PromptID, e.Prompt, e.Held})
				}
				var state chatlog.State
				_, err := state.CatchUp(h.logFile(id))
				check(t, err)
				for _, p := range state.Queue {
					folded = append(folded, modelPrompt{p.PromptID, p.Text, p.Held})
				}
				if !slices.Equal(live, want) || !slices.Equal(folded, want) {
					rt.Fatalf("live %v, folded %v, want %v", live, folded, want)
				}
			},
		})
	})
}
