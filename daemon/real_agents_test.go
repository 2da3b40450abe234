//go:build agents

package daemon_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/agenttest"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func init() { agenttest.Sandbox() }

func withAgent(t *testing.T, family string, model *agenttest.Model) func(*daemontest.Daemon) {
	return func(d *daemontest.Daemon) {
		a := agenttest.Setup(t, family, d.UserHome, model)
		d.Options.Env = a.Env
		d.Configure(map[string]config.Harness{family: {Argv: a.Argv}})
	}
}

func TestRealAgentMoves(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			model := agenttest.NewModel(t)
			a, b := start(t, withAgent(t, family, model)), start(t, withAgent(t, family, model))
			id := a.newChat("docs")
			a.ask(id, "the codeword is plum")
			gate := model.Hold()
			a.submit(id, "cut", gate.Directive)
			gate.Await(t)
			a.submit(id, "queued", "the second word is fig")
			begin := byLink(id)
			begin.Interrupt, begin.Continue = true, true
			beginMove(a, b, begin).copy().finish().commit()
			gate.Release()
			b.drain(id)
			equal(t, "remembers", model.Await(t, "second word is fig").Contains("codeword is plum"), true)
			equal(t, "notices", b.notices(id), "")

			done := b.submit(id, "tool", agenttest.Run("touch marker && pwd"))
			asked := 0
			eventually(t, "the tool has run", func() bool {
				s := b.info(id)
				for _, q := range s.Pending {
					asked++
					do(b.peer, protocol.PermissionRespond, protocol.PermissionAnswer{
						SessionID: id, PermissionID: q.PermissionID,
						OptionID: gjson.GetBytes(q.Request, `options.#(kind=="allow_once").optionId`).Str,
					})
				}
				return s.Turn == nil
			})
			_, err := done()
			check(t, err)
			equal(t, "asked, and ran there", []int{asked, len(glob(t, b.Project, "marker"))}, []int{1, 1})
			if family != "opencode" {
				return
			}

			// Only OpenCode has no files by which two daemons of one user can tell that they share a store.
			twin := start(t, func(d *daemontest.Daemon) {
				withAgent(t, family, model)(d)
				d.Options.Env, d.Project = b.Options.Env, b.Project
			})
			transfer(b, twin, id)
			twin.ask(id, "with the same user")
			equal(t, "levels", twin.logged(id, protocol.KindResumed, "level"), []string{"exact", "exact"})
			equal(t, "remembers", model.Last(t).Contains("second word is fig"), true)
		})
	}
}

func TestRealClaudeIsAdoptedAndForked(t *testing.T) {
	model := agenttest.NewModel(t)
	h := start(t, withAgent(t, "claude", model))
	agenttest.Setup(t, "claude", h.UserHome, model).Ask(t, h.Project, "", "the codeword is plum")
	native := strings.TrimSuffix(filepath.Base(h.memories()[0]), ".jsonl")
	id := do(h.peer, protocol.Adopt, protocol.AdoptParams{Family: "claude", AgentSessionID: native, Cwd: h.Project}).SessionID
	equal(t, "history", h.logged(id, protocol.KindUserMessage, "text"), []string{"the codeword is plum"})
	child := do(h.peer, protocol.SessionFork, protocol.ForkParams{SessionID: id}).SessionID
	h.ask(child, "what was it?")
	equal(t, "remembers", model.Last(t).Contains("codeword is plum"), true)
	equal(t, "levels", h.logged(child, protocol.KindResumed, "level"), []string{"fork"})
}
