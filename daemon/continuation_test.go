package daemon_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/daemon/protocol"
)

const continuing = "Your previous turn was interrupted"

// killedLog returns a chat's log as a daemon that is killed now would leave it.
func (h *host) killedLog(id string) []byte {
	data, err := os.ReadFile(h.logFile(id))
	check(h.t, err)
	return data
}

// backdate moves the records of a log that precede the first with this text into the past.
func backdate(log []byte, upTo string, by time.Duration) []byte {
	end := len(log)
	if upTo != "" {
		before, _, _ := bytes.Cut(log, []byte(upTo))
		end = bytes.LastIndexByte(before, '\n')
	}
	at := fmt.Appendf(nil, `,"at":%d,"dir"`, time.Now().Add(-by).UnixMilli())
	return append(regexp.MustCompile(`,"at":\d+,"dir"`).ReplaceAll(log[:end], at), log[end:]...)
}

// heardPrompts lists the prompts in the agent's memory, with each continuation cut down to its quote.
func (p *peer) heardPrompts(id string) string {
	return regexp.MustCompile(continuing+`.*\n\n`).ReplaceAllString(p.ask(id, "/recall"), "continue ")
}

func TestACutTurnGoesOnBeforeTheQueue(t *testing.T) {
	const cutAndContinued = "refactor\n/wait go\ncontinue > refactor\n> /wait go\n/append ran push"
	begin := func(t *testing.T) (*host, string) {
		h, id := single(t)
		h.startTurn(id, "refactor\n/wait go", "waiting")
		h.enqueue(id, "push")
		return h, id
	}
	t.Run("after a stop", func(t *testing.T) {
		h, id := begin(t)
		h.restart()
		h.drain(id)
		equal(t, "the agent heard", h.heardPrompts(id), cutAndContinued)
	})
	t.Run("after a crash, however long it had run", func(t *testing.T) {
		h, id := begin(t)
		h.rewind(id, backdate(h.killedLog(id), `"push"`, 5*time.Hour))
		h.drain(id)
		equal(t, "the agent heard", h.heardPrompts(id), cutAndContinued)
	})
	t.Run("once, after a second crash at any record", func(t *testing.T) {
		h, id := begin(t)
		h.restart()
		h.drain(id)
		log := h.killedLog(id)
		for end := bytes.Index(log, []byte(`"turn_end"`)); end < bytes.LastIndex(log, []byte(`"text":"`+continuing)); end++ {
			if log[end] == '\n' && bytes.Count(log[:end], []byte(`"turn_started"`)) == 1 {
				h.rewind(id, log[:end+1])
				h.drain(id)
				prompts := h.logged(id, protocol.KindTurnStarted, "prompt")
				equal(t, "turns", fmt.Sprint(len(prompts), strings.HasPrefix(prompts[1], continuing), prompts[2]), "3 true/append ran push")
			}
		}
	})
	t.Run("with its steers and images", func(t *testing.T) {
		h, id := single(t, agentEnv("SCRIPTED_STEER", "1"))
		const image = `{"type":"image","mimeType":"image/png","data":"AAAA"}`
		later(h.peer, protocol.SessionPrompt, protocol.PromptParams{
			SessionID: id, Prompt: []json.RawMessage{[]byte(image), []byte(`{"type":"text","text":"/wait go"}`)},
		})
		eventually(t, "it waits", func() bool { return h.info(id).Preview != nil })
		later(h.peer, protocol.SessionPrompt, prompt(id, "/append ran steer", protocol.PromptOptions{Steer: true}))
		eventually(t, "the steer ran", func() bool { return h.ran() == "steer" })
		h.restart()
		h.drain(id)
		sent := h.logged(id, "session/prompt", "params.prompt")
		contains(t, sent[len(sent)-1], image, continuing, "/wait go", "/append ran steer")
	})
}

func TestADoubtfulCutHoldsTheQueue(t *testing.T) {
	// cutAgain returns the log of a daemon that was killed as the continuation started.
	cutAgain := func(h *host, id string) []byte {
		h.restart()
		h.drain(id)
		check(t, os.Remove(h.Project+"/ran"))
		log := h.killedLog(id)
		start := regexp.MustCompile(`"turn_started".*` + continuing + `.*\n.*\n`).FindIndex(log)
		return log[:start[1]]
	}
	for why, cut := range map[string]func(h *host, id string) []byte{
		"over an hour ago (1h1m": func(h *host, id string) []byte { return backdate(h.killedLog(id), "", 61*time.Minute) },
		"cut again":              cutAgain,
	} {
		t.Run(why, func(t *testing.T) {
			h, id := single(t)
			h.block(id)
			h.enqueue(id, "push")
			h.rewind(id, cut(h, id))
			h.restart()
			h.drain(id)
			equal(t, "queue and work", regexp.MustCompile(`-[-\w]+`).ReplaceAllString(h.queue(id), "")+h.ran(), "continue* push*")
			contains(t, h.notices(id), why, "baton queue docs resume")
			h.resume(id)
			texts := h.logged(id, protocol.KindUserMessage, "text")
			equal(t, "the last two prompts", fmt.Sprint(strings.Count(texts[len(texts)-2], continuing), texts[len(texts)-1]), "1/append ran push")
			contains(t, texts[len(texts)-2], "\n> /wait go")
		})
	}
	t.Run("the person went on in the CLI", func(t *testing.T) {
		h, id := single(t)
		h.block(id)
		h.enqueue(id, "push")
		h.Stop()
		h.inCLI("undo all that", "undone")
		h.restart()
		h.drain(id)
		equal(t, "work", h.ran(), "")
		contains(t, h.notices(id), "own CLI", "baton queue docs resume")
		h.resume(id)
		equal(t, "work after a resume", h.ran(), "push")
	})
	t.Run("but not a continuation that had lasted", func(t *testing.T) {
		h, id := single(t)
		h.block(id)
		h.enqueue(id, "push")
		log := cutAgain(h, id)
		lines := slices.Collect(bytes.Lines(log))
		h.rewind(id, backdate(log, string(lines[len(lines)-1][1:]), 10*time.Minute))
		h.drain(id)
		equal(t, "ran", h.ran(), "push")
	})
}

func TestOnlyATurnThatWasWantedHereIsContinued(t *testing.T) {
	turns := func(h *host, id string) int {
		h.drain(id)
		return len(h.logged(id, protocol.KindTurnStarted, "promptId")) + h.info(id).Queued
	}
	for name, end := range map[string]func(h *host, id string){"stop": func(h *host, _ string) { h.restart() }, "crash": func(h *host, id string) {
		h.rewind(id, h.killedLog(id))
	}} {
		t.Run("not one that was cancelled before a "+name, func(t *testing.T) {
			h, id := single(t)
			h.startTurn(id, "/hang", "hanging")
			do(h.peer, protocol.SessionCancel, ref(id))
			eventually(t, "the agent is told", func() bool { return len(h.logged(id, "session/cancel", "method")) == 1 })
			end(h, id)
			equal(t, "turns", turns(h, id), 1)
		})
	}
	t.Run("not in a fork", func(t *testing.T) {
		h, id := single(t)
		h.block(id)
		equal(t, "turns", turns(h, do(h.peer, protocol.SessionFork, protocol.ForkParams{SessionID: id}).SessionID), 1)
	})
}
