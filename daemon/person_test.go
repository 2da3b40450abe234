package daemon_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestPolicies(t *testing.T) {
	h, id := single(t)
	for policy, want := range map[protocol.Policy]string{
		protocol.PolicyDenyAll:      "rejected rejected rejected",
		protocol.PolicyAsk:          "cancelled cancelled cancelled",
		protocol.PolicyApproveReads: "allowed cancelled cancelled",
		"accept-edits":              "allowed allowed cancelled",
		"yolo":                      "allowed allowed allowed",
	} {
		do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: policy})
		h.submit(id, string(policy), "/ask read\n/ask edit\n/ask execute")
		eventually(t, "the turn ends", func() bool {
			s := h.info(id)
			for _, q := range s.Pending {
				do(h.peer, protocol.PermissionRespond, protocol.PermissionAnswer{SessionID: id, PermissionID: q.PermissionID})
			}
			return s.Turn == nil
		})
		equal(t, string(policy), strings.ReplaceAll(*h.info(id).Preview, "\n", " "), want)
	}
}

func TestPermissionRequests(t *testing.T) {
	h, id := single(t)
	watcher := dial(t, h.Socket)
	do(watcher, protocol.Watch, protocol.WatchParams{})
	done := h.submit(id, "p1", "/ask\n/ask")
	answer := protocol.PermissionAnswer{
		SessionID:    id,
		PermissionID: h.hear(protocol.NotifyPermissionPending, "via", "attach").Get("permissionId").Str, OptionID: "maybe",
	}
	watcher.hear(protocol.NotifyPermissionPending, "via", "watch")
	equal(t, "status", h.info(id).Status, protocol.StatusWaiting)
	refused(h.peer, protocol.PermissionRespond, answer, `no option "maybe"`)
	answer.OptionID = "allowed"
	do(h.peer, protocol.PermissionRespond, answer)
	refused(h.peer, protocol.PermissionRespond, answer, "no permission request")

	eventually(t, "it asks again", func() bool { return h.info(id).PendingPermissions == 1 })
	do(h.peer, protocol.SessionCancel, ref(id))
	_, err := done()
	check(t, err)
	equal(t, "decisions", h.logged(id, protocol.KindPermissionDecision, "outcome.outcome"), []string{"selected", "cancelled"})
}

func withKey(d *daemontest.Daemon) { d.Options.PersonKey = bytes.Repeat([]byte{7}, 32) }

func (h *host) proof(p *peer) protocol.ProveParams {
	hello := do(p, protocol.Initialize, protocol.InitializeParams{ProtocolVersion: 1})
	return protocol.ProveParams{Proof: hello.Meta.Acpmux.PersonChallenge.Proof(h.Options.PersonKey)}
}

func TestPersonKey(t *testing.T) {
	h, _ := single(t, withKey)
	const no = "the proof was refused"
	refused(h.peer, protocol.PersonProve, h.proof(h.peer), no) // not its second request
	first, second := dial(t, h.Socket), dial(t, h.Socket)
	own, other := h.proof(first), h.proof(second)
	equal(t, "reason", refused(first, protocol.PersonProve, other, no).Reason, protocol.ReasonProofRefused)
	refused(first, protocol.PersonProve, own, no)
	equal(t, "person", do(second, protocol.PersonProve, other).Person, true)
}

func TestOthersCannotGetRoundThePerson(t *testing.T) {
	h, id := single(t, withKey)
	me := dial(t, h.Socket)
	do(me, protocol.PersonProve, h.proof(me))
	h.submit(id, "p1", "/ask")
	answer := protocol.PermissionAnswer{
		SessionID:    id,
		PermissionID: h.hear(protocol.NotifyPermissionPending, "via", "attach").Get("permissionId").Str, OptionID: "allowed",
	}
	const no = "only the person may"
	equal(t, "reason", refused(h.peer, protocol.PermissionRespond, answer, no).Reason, protocol.ReasonPersonRequired)
	refused(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveReads}, no)
	refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project, NewOptions: protocol.NewOptions{Policy: "yolo"}}, no)
	refused(h.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"}, no)
	refused(h.peer, protocol.SessionSetOption, protocol.OptionParams{SessionID: id, ConfigID: "mode", Value: encode("bypass")}, no)
	refused(h.peer, protocol.Method[protocol.SessionRef, protocol.Empty]("_scripted/echo"), ref(id), no)
	refused(h.peer, protocol.OfferRespond, protocol.RespondParams{SessionID: id}, no)
	answer.OptionID = "rejected"
	do(h.peer, protocol.PermissionRespond, answer)
	do(h.peer, protocol.SessionSetModel, protocol.ModelParams{SessionID: id, ModelID: "large"})
	h.drain(id)

	do(me, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveAll})
	do(me, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"})
	narrowed := func(h *host, id string) {
		t.Helper()
		equal(t, "policy", h.info(id).Policy, nil)
		contains(t, h.ask(id, "/settings"), "mode=default model=large")
	}
	narrowed(h, do(h.peer, protocol.SessionFork, protocol.ForkParams{SessionID: id}).SessionID)
	importer, target := start(t, withKey), start(t, withKey)
	do(importer.peer, protocol.Import,
		protocol.ImportParams{Path: do(h.peer, protocol.Export, protocol.ExportParams{SessionID: id}).Path})
	narrowed(importer, id)
	transfer(h, target, id)
	narrowed(target, id)
}

func TestAnAgentsProcessesAreNotThePerson(t *testing.T) {
	t.Parallel()
	h := start(t, realAgent(t, nil))
	h.spawn()
	id := h.newChat("docs")
	widen := fmt.Sprintf(`%s call %s _acpmux/set_policy '{"sessionId":"docs","policy":"yolo"}'`, self(t), h.Socket)
	contains(t, h.ask(id, "/run echo $PPID >agent; "+widen), "only the person may")
	isPerson := func(pid int) bool {
		return do(h.peer, protocol.PersonCheck, protocol.PersonCheckParams{PID: pid}).Person
	}
	equal(t, "this test, the agent, nobody",
		[]bool{isPerson(os.Getpid()), isPerson(h.pidIn("agent")), isPerson(1 << 30)}, []bool{true, false, false})
	if runtime.GOOS != "linux" {
		return
	}

	script := "echo $$ >orphan; until [ -e go ]; do sleep 0.01; done; " + widen + " 2>said"
	check(t, os.WriteFile(filepath.Join(h.Project, "orphan.sh"), []byte(script), 0o600))
	h.ask(id, "/run setsid sh orphan.sh >/dev/null 2>&1 &")
	pid := h.pidIn("orphan")
	do(h.peer, protocol.SessionClose, ref(id))
	h.unblock()
	eventually(t, "the orphan is reaped", func() bool { return syscall.Kill(pid, 0) != nil })
	said, err := os.ReadFile(filepath.Join(h.Project, "said"))
	check(t, err)
	contains(t, string(said), "only the person may")
}

// remoteChat starts a chat as another machine would.
func (h *host) remoteChat() string {
	tunnel := dial(h.t, h.Socket)
	do(tunnel, protocol.Restrict, protocol.Empty{})
	return do(tunnel, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}).SessionID
}

func offering(id string) protocol.OfferParams {
	return protocol.OfferParams{
		SessionID: id, Proposal: protocol.Proposal{Title: " " + strings.Repeat("é", 80) + " ", Prompt: "Fix the tests"},
	}
}

func TestOfferLimits(t *testing.T) {
	h, id := single(t)
	for want, spoil := range map[string]func(*protocol.OfferParams){
		"title must be 1 to 80 characters":        func(p *protocol.OfferParams) { p.Title += "x" },
		"prompt must be 1 to 20000 characters":    func(p *protocol.OfferParams) { p.Prompt = " " },
		"harness is too long":                     func(p *protocol.OfferParams) { p.Harness = strings.Repeat("h", 121) },
		"model is too long":                       func(p *protocol.OfferParams) { p.Model = strings.Repeat("m", 121) },
		"cwd must be an existing absolute folder": func(p *protocol.OfferParams) { p.Cwd = "." },
	} {
		p := offering(id)
		spoil(&p)
		refused(h.peer, protocol.OfferSession, p, want)
	}
	refused(h.peer, raw(protocol.OfferSession),
		json.RawMessage(`{"sessionId":"docs","worktree":"yes"}`), "worktree must be true or false")
	for range 8 {
		equal(t, "id length", len(do(h.peer, protocol.OfferSession, offering(id)).OfferID), 64)
	}
	h.restart()
	refused(h.peer, protocol.OfferSession, offering(id), "this chat already has 8 open offers")
	remote := h.remoteChat()
	refused(h.peer, protocol.OfferSession, offering(remote), "a chat a remote device started offers no chats")
}

func TestOffersMoveAndAreAnsweredOnce(t *testing.T) {
	a, h, id := pair(t)
	older := h.info(h.newChat(""))
	eventually(t, "the clock moves on", func() bool { return time.Now().UnixMilli() > older.CreatedAt })
	first, second := do(a.peer, protocol.OfferSession, offering(id)).OfferID, do(a.peer, protocol.OfferSession, offering(id)).OfferID
	transfer(a, h, id)
	equal(t, "open", len(h.info(id).Offers), 2)
	respond := func(offer, outcome, child string) protocol.RespondParams {
		return protocol.RespondParams{
			SessionID: id, OfferDecision: protocol.OfferDecision{OfferID: offer, Outcome: outcome, ChildSessionID: child},
		}
	}
	const notNew = "childSessionId must be a new chat started for this offer"
	child := h.newChat("child")
	fork := do(h.peer, protocol.SessionFork, protocol.ForkParams{SessionID: child}).SessionID
	refused(h.peer, protocol.OfferRespond, respond(first, "later", ""), "outcome must be accepted")
	refused(h.peer, protocol.OfferRespond, respond(first, "accepted", ""), "an accepted offer names childSessionId")
	refused(h.peer, protocol.OfferRespond, respond(first, "accepted", id), "an offer cannot start its own chat")
	refused(h.peer, protocol.OfferRespond, respond(first, "accepted", older.SessionID), notNew)
	refused(h.peer, protocol.OfferRespond, respond(first, "accepted", fork), notNew)

	do(h.peer, protocol.Watch, protocol.WatchParams{})
	equal(t, "child", do(h.peer, protocol.OfferRespond, respond(first, "accepted", "child")).ChildSessionID, child)
	equal(t, "forkSeq", h.hear(protocol.NotifySessionChanged, "session.parentId", id).Get("session.forkSeq").Raw, "null")
	refused(h.peer, protocol.OfferRespond, respond(first, "dismissed", ""), "no open offer has that offerId")
	refused(h.peer, protocol.OfferRespond, respond(second, "accepted", child), notNew)
	do(h.peer, protocol.OfferRespond, respond(second, "dismissed", ""))
	transfer(h, a, id)
	equal(t, "open after coming back", a.info(id).OpenOffers, 0)
}

func TestOfferToolIsRegistered(t *testing.T) {
	h, id := single(t, func(d *daemontest.Daemon) {
		d.Options.Executable, d.Options.Env = "/opt/baton", append(d.Options.Env, "ACPMUX_OFFER_TOOLS=1")
	})
	h.ask(id, "hello")
	h.restart()
	contains(t, h.ask(id, "/settings"), "mcp=cmux-sessions")
	server := gjson.Parse(h.logged(id, "session/load", "params.mcpServers.0")[0])
	equal(t, "server", server.Get("[command,args,env.#.value]").Raw, string(encode([]any{
		"/opt/baton", []string{"offer-mcp"}, []string{id, h.Socket},
	})))
	remote := h.remoteChat()
	equal(t, "for a remote chat", h.logged(remote, "session/new", "params.mcpServers"), []string{"[]"})
}

func TestAnAgentsProcessThatOutlivesTheDaemonIsStillNotThePerson(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs setsid")
	}
	h := start(t, realAgent(t, nil))
	kill := h.spawn()
	id := h.newChat("docs")
	script := fmt.Sprintf(`echo $$ >orphan; until [ -e go ]; do sleep 0.01; done; exec 2>said
		%[1]s call %[2]s _acpmux/set_policy '{"sessionId":"docs","policy":"yolo"}'
		%[1]s call %[2]s _acpmux/transfer_begin '{"sessionId":"docs","key":"mine"}'
		%[1]s daemon %[3]s`, self(t), h.Socket, h.Home)
	check(t, os.WriteFile(filepath.Join(h.Project, "orphan.sh"), []byte(script), 0o600))
	h.ask(id, "/run setsid sh orphan.sh >/dev/null 2>&1 &")
	pid := h.pidIn("orphan")
	kill()
	h.spawn()
	h.unblock()
	eventually(t, "the orphan has tried", func() bool { return dead(pid) })
	said, err := os.ReadFile(filepath.Join(h.Project, "said"))
	check(t, err)
	contains(t, string(said), "only the person may widen", "cannot freeze a chat with a key", "cannot start the daemon")
}
