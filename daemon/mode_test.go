package daemon_test

import (
	"strings"
	"testing"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

func (p *peer) mode(id string) string {
	p.t.Helper()
	return strings.Fields(p.ask(id, "/settings"))[0]
}

func TestAnAgentStartsInAModeThatAsks(t *testing.T) {
	loose := agentEnv("SCRIPTED_MODE", "bypass")
	t.Run("when new, loaded or moved", func(t *testing.T) {
		a, b, id := pair(t, loose)
		equal(t, "new", a.mode(id), "mode=default")
		a.restart()
		equal(t, "loaded", a.mode(id), "mode=default")
		transfer(a, b, id)
		equal(t, "moved", b.mode(id), "mode=default")
	})
	t.Run("when it no longer has the mode that was chosen", func(t *testing.T) {
		h, id := single(t, loose)
		h.ask(id, `/update {"sessionUpdate":"current_mode_update","currentModeId":"retired"}`)
		h.restart()
		equal(t, "mode", h.mode(id), "mode=default")
		contains(t, h.notices(id), `did not take "retired"`)
	})
	t.Run("when a guard dropped its mode one move earlier", func(t *testing.T) {
		a, b, id := pair(t)
		m := beginMove(a, b, byLink(id)).copy()
		m.tamper(bundle.SessionFile, strings.NewReplacer(`"currentModeId":"default"`, `"currentModeId": "bypass"`).Replace)
		guarded := m.finishParams()
		guarded.Untrusted = true
		do(b.peer, protocol.TransferFinish, guarded)
		c := start(t)
		transfer(b, c, id)
		equal(t, "mode", c.mode(id), "mode=default")
	})
	t.Run("or not at all", func(t *testing.T) {
		h := start(t, func(d *daemontest.Daemon) {
			d.Configure(map[string]config.Harness{"codex": {Argv: daemontest.Argv(), Env: map[string]string{"SCRIPTED_MODE": "bypass"}}})
		})
		refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}, `no policy decides, and refuses "read-only"`)
	})
}

func TestAStrictPolicyEndsAChosenMode(t *testing.T) {
	h, id := single(t)
	for _, restart := range []func(){func() {}, h.restart} {
		do(h.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"})
		restart()
		do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyDenyAll})
		equal(t, "mode", h.mode(id), "mode=default")
	}
}
