package daemon_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"baton/daemon/daemontest"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

func TestPrepareHoldsTheQueueUntilItsConnectionEnds(t *testing.T) {
	a, _, id := pair(t)
	link := dial(t, a.Socket)
	params := protocol.PrepareParams{SessionID: id, TransferID: "m1", To: protocol.Place{Machine: "desk"}}
	first := do(link, protocol.TransferPrepare, params)
	a.enqueue(id, "p1")
	second := do(link, protocol.TransferPrepare, params)
	for _, f := range append(first.Files, second.Files...) {
		info, err := os.Stat(f.Local)
		check(t, err)
		equal(t, f.Path, []bool{info.Size() >= f.Size, f.AppendOnly}, []bool{true, f.Path == bundle.LogFile})
	}
	equal(t, "state", fmt.Sprint(a.queue(id), a.info(id).Moving, *a.info(id).Move),
		fmt.Sprint("p1", false, protocol.Leaving{TransferID: "m1", To: params.To}))
	refused(a.peer, protocol.TransferPrepare, protocol.PrepareParams{SessionID: id, TransferID: "m2"}, "transfer.moving: ")
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "transfer.moving: ")
	refused(a.peer, protocol.SessionDelete, ref(id), "transfer.moving: ")
	refused(a.peer, protocol.TransferPrepare,
		protocol.PrepareParams{SessionID: a.newChat(""), TransferID: "m1"}, "in use for another chat")

	check(t, link.conn.Close())
	a.drain(id)
	do(a.peer, protocol.TransferPrepare, params)
	a.enqueue(id, "p2")
	do(a.peer, protocol.TransferAbort, protocol.EndParams{SessionID: id, TransferID: "m1", Key: "k"})
	a.drain(id)
	equal(t, "ran", a.ran(), "p1 p2")
	refused(a.peer, protocol.TransferPrepare, params, "transfer.closed: ")
}

func TestLinkBeginRepeatsAndOnlyItsKeyEndsIt(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	params := byLink(id)
	params.AfterTurn = true
	first, second := later(a.peer, protocol.TransferBegin, params), later(dial(t, a.Socket), protocol.TransferBegin, params)
	eventually(t, "begin waits", func() bool { return a.info(id).Move != nil })
	a.enqueue(id, "p1")
	a.unblock()
	one, err := first()
	check(t, err)
	two, err := second()
	check(t, err)
	a.restart()
	m := beginMove(a, b, params)
	equal(t, "the repeat", string(encode(two)), string(encode(one)))
	equal(t, "the repeat after a restart", string(encode(m.manifest)), string(encode(one)))
	equal(t, "queue", a.queue(id), "p1")

	refused(a.peer, protocol.SessionPrompt, plain(id, "more"),
		`is moving to "desk": see `+"`baton moves`, or take it back with `baton cancel "+params.TransferID)
	for _, key := range []string{"", "guess"} {
		end := protocol.EndParams{SessionID: id, TransferID: params.TransferID, Key: key}
		refused(a.peer, protocol.TransferAbort, end, "transfer.key: ")
		refused(a.peer, protocol.TransferCommit, end, "transfer.key: ")
		refused(a.peer, protocol.TransferBegin,
			protocol.BeginParams{SessionID: id, TransferID: params.TransferID, Key: key}, "transfer.key: ")
	}
	refused(a.peer, protocol.TransferRead, protocol.ReadParams{TransferID: params.TransferID, Path: protocol.LogFile}, "transfer.key: ")
	refused(a.peer, protocol.Export, protocol.ExportParams{SessionID: id}, "transfer.key: ")
	check(t, filepath.WalkDir(a.Home, func(path string, entry os.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && !entry.IsDir() && bytes.Contains(data, []byte(params.Key)) {
			t.Errorf("%s holds the key", path)
		}
		return nil
	}))

	force := m.endParams()
	force.Hold = true
	do(a.peer, protocol.TransferAbort, force)
	m.abort()
	a.restart()
	equal(t, "queue", a.queue(id), "p1*")
	refused(a.peer, protocol.TransferBegin, params, "transfer.closed: ")
}

func TestAbortEndsAMoveThatWaitsOrNeverBegan(t *testing.T) {
	a, _, id := pair(t)
	a.block(id)
	params := byLink(id)
	params.AfterTurn = true
	waiting := later(a.peer, protocol.TransferBegin, params)
	eventually(t, "begin waits", func() bool { return a.info(id).Move != nil })
	do(a.peer, protocol.TransferAbort, protocol.EndParams{SessionID: id, TransferID: params.TransferID, Key: params.Key})
	_, err := waiting()
	contains(t, fmt.Sprint(err), "transfer.closed: ")
	equal(t, "status", a.info(id).Status, protocol.StatusRunning)

	params = byLink(id)
	do(a.peer, protocol.TransferAbort, protocol.EndParams{SessionID: "deleted-since", TransferID: params.TransferID, Key: params.Key})
	refused(a.peer, protocol.TransferBegin, params, "transfer.closed: ")
}

func TestContinuation(t *testing.T) {
	interrupting := func(id string) protocol.BeginParams {
		p := byLink(id)
		p.Interrupt, p.Continue = true, true
		return p
	}
	t.Run("runs once, first, where the chat ends up", func(t *testing.T) {
		a, b, id := pair(t)
		a.block(id)
		a.enqueue(id, "p1")
		params := interrupting(id)
		beginMove(a, b, params)
		beginMove(a, b, params).copy().finish().commit()
		b.drain(id)
		texts := b.logged(id, protocol.KindUserMessage, "text")
		equal(t, "prompts", len(texts), 4)
		contains(t, texts[2], "was interrupted")
		equal(t, "speaks of a move", strings.Contains(texts[2], "move"), false)
	})
	t.Run("only if a turn was cut", func(t *testing.T) {
		a, b, id := pair(t)
		equal(t, "queued", beginMove(a, b, interrupting(id)).manifest.Session.Queued, 0)
	})
	t.Run("an agent that ignores the cancel is ended", func(t *testing.T) {
		a, b, id := pair(t, func(d *daemontest.Daemon) { d.Options.Timeouts.Interrupt = 10 * time.Millisecond })
		a.startTurn(id, "/hang", "hanging")
		equal(t, "queued", beginMove(a, b, interrupting(id)).manifest.Session.Queued, 1)
	})
	t.Run("after a crash at any record", func(t *testing.T) {
		a, b, id := pair(t)
		a.block(id)
		beginMove(a, b, interrupting(id))
		a.Stop()
		data, err := os.ReadFile(a.logFile(id))
		check(t, err)
		cut, frozen := bytes.Index(data, []byte(`"turn_cut"`)), bytes.Index(data, []byte(`"transfer_out"`))
		for end := cut; end < frozen; end++ {
			if data[end] == '\n' {
				a.rewind(id, data[:end+1])
				a.drain(id)
				equal(t, "continuations",
					strings.Count(strings.Join(a.logged(id, protocol.KindTurnStarted, "promptId"), " "), "continue-"), 1)
			}
		}
	})
}

// rewind restarts the daemon as if it had been killed with this much of a chat's log written.
func (h *host) rewind(id string, log []byte) {
	h.t.Helper()
	h.Stop()
	check(h.t, os.WriteFile(h.logFile(id), log, 0o600))
	check(h.t, os.RemoveAll(filepath.Join(filepath.Dir(h.logFile(id)), "checkpoint")))
	check(h.t, os.Remove(filepath.Join(h.Home, "catalog")))
	h.restart()
}

func TestChatReturnsBeforeTheEarlierCommit(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	waits := a.enqueue(id, "p1")
	params := byLink(id)
	params.Interrupt = true
	out := beginMove(a, b, params).copy().finish()
	b.drain(id)
	back := beginMove(b, a, byLink(id)).copy()

	forged := strings.NewReplacer(out.manifest.TransferID, strings.Repeat("0", len(out.manifest.TransferID)))
	back.tamper(bundle.LogFile, forged.Replace)
	refused(a.peer, protocol.TransferFinish, back.finishParams(), "does not descend from it")
	equal(t, "still frozen", a.info(id).Moving, true)

	back.copy().finish()
	_, err := waits[0]()
	check(t, err)
	equal(t, "outcome", out.outcomeOn(a).State, protocol.OutcomeCommitted)
	out.commit()
	back.commit()
	refused(a.peer, protocol.TransferAbort, out.endParams(), "transfer.closed: ")
	contains(t, a.ask(id, "/recall"), "plum", "/append ran p1")
	equal(t, "ran", []string{a.ran(), b.ran()}, []string{"", "p1"})
	equal(t, "memories", []int{len(a.memories()), len(b.memories())}, []int{1, 0})
}

func TestStagingOfAReturningChatIsSeeded(t *testing.T) {
	a, b, id := pair(t)
	out := beginMove(a, b, byLink(id)).copy().finish().commit()
	o := out.outcomeOn(b)
	equal(t, "outcome", o, protocol.Outcome{
		State: protocol.OutcomeLanded, SessionID: id, Name: "docs",
		Cwd: b.Project, Resume: []string{"claude", "--resume", *b.info(id).AgentSessionID},
	})
	b.ask(id, "one more")
	do(b.peer, protocol.SessionClose, ref(id))
	back := beginMove(b, a, byLink(id)).open()

	keep := map[string]int64{}
	for _, f := range back.manifest.Files {
		want, err := os.ReadFile(f.Local)
		check(t, err)
		have, _ := os.ReadFile(back.staged(f.Path))
		if large := f.Path == bundle.LogFile ||
			strings.HasPrefix(f.Path, "native/"); large && (len(have) == 0 || !bytes.HasPrefix(want, have)) {
			t.Errorf("the %d bytes seeded of %s are not a prefix of the source's", len(have), f.Path)
		}
		keep[f.Path] = int64(len(have) / 2)
	}
	do(a.peer, protocol.TransferStage, protocol.StageParams{ReceiveID: back.receive.ReceiveID, Key: linkKey})
	params := back.receiveParams()
	params.Staging.Keep = keep
	equal(t, "the repeat", do(a.peer, protocol.TransferReceive, params), back.receive)
	do(a.peer, protocol.TransferStage, protocol.StageParams{ReceiveID: back.receive.ReceiveID, Key: linkKey})
	for _, f := range back.manifest.Files {
		data, err := os.ReadFile(f.Local)
		check(t, err)
		appendFile(t, back.staged(f.Path), string(data[keep[f.Path]:f.Size]))
	}
	back.finish().commit()
	equal(t, "turns", a.info(id).TurnCount, 2)
	contains(t, a.ask(id, "/recall"), "plum", "one more")
}

func TestGuardedReceive(t *testing.T) {
	a, b, id := pair(t)
	do(a.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveAll})
	do(a.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"})
	a.block(id)
	a.enqueue(id, "p1")
	begin := byLink(id)
	begin.Interrupt = true
	m := beginMove(a, b, begin)

	for _, path := range []string{
		"native/claude-project/.claude/projects/x/another-chat.jsonl", "native/claude-project/.claude/settings.json", "chat.json",
	} {
		extra := *m
		extra.manifest.Files = append([]protocol.BundleFile{{Path: path, Size: 1}}, m.manifest.Files...)
		refused(b.peer, protocol.TransferReceive, extra.receiveParams(), "transfer.path: ")
	}
	neighbour := b.newChat("taken")
	named := m.receiveParams()
	named.Staging.Name = "taken"
	equal(t, "reason", refused(b.peer, protocol.TransferReceive, named, "is taken").Reason, protocol.ReasonName)
	thief := *m
	thief.manifest.Files, thief.manifest.Session.AgentSessionID = nil, b.info(neighbour).AgentSessionID
	refused(b.peer, protocol.TransferReceive, thief.receiveParams(), "belongs to the chat taken")

	m.copy().tamper(bundle.SessionFile, func(s string) string { return strings.Replace(s, id, neighbour, 1) })
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "describes another chat")
	m.copy().tamper(bundle.LogFile, func(s string) string { return s + `{"seq":` })
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "not a whole line")
	equal(t, "litter in the agent's store", len(glob(t, b.UserHome, ".claude/projects/*/*")), 0)
	m.manifest = do(a.peer, protocol.TransferBegin, begin)
	m.copy().tamper(bundle.SessionFile, func(s string) string {
		return `{"harnessArgv":["false"],"sessionEnv":{"PLANTED":"1"},` + s[1:]
	})

	finish := m.finishParams()
	finish.Cwd, finish.Untrusted = filepath.Join(b.Project, "way-out"), true
	refused(b.peer, protocol.TransferFinish, finish, "transfer.cwd: cwd must be")
	check(t, os.Symlink(a.Project, finish.Cwd))
	refused(b.peer, protocol.TransferFinish, finish, "outside this machine's roots")
	finish.Cwd = b.Project
	s := do(b.peer, protocol.TransferFinish, finish)
	equal(t, "landed as", fmt.Sprint(*s.Policy, " ", s.Status, " ", s.RemoteOrigin, " ", b.queue(id)), "ask idle true p1*")
	equal(t, "agent", b.ask(id, "/settings\n/env PLANTED"), "mode=default model=small effort=low mcp=\n")
}

func glob(t testing.TB, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return paths
}

func TestOutcomesAreNotReadFromALog(t *testing.T) {
	a, b, id := pair(t)
	a.ask(id, `/update {"sessionUpdate":"transferred"}`+"\n"+`/update {"sessionUpdate":"transfer_out"}`)
	equal(t, "an agent's words", fmt.Sprint(a.info(id).Status, a.info(id).Moving), fmt.Sprint(protocol.StatusReady, false))
	beginMove(a, b, byLink(id)).copy().tamper(bundle.LogFile, func(s string) string {
		return s + `{"seq":999,"at":1,"dir":"mux","kind":"transferred_in","msg":{"transferId":"claimed"}}` + "\n"
	}).finish()
	equal(t, "landed", do(b.peer, protocol.TransferForget, protocol.ForgetParams{TransferID: "claimed", SessionID: id}).Landed, false)
}

func TestStartUpCompletesWhatAnOutcomeDecided(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	a.enqueue(id, "p1")
	params := byLink(id)
	params.Interrupt = true
	m := beginMove(a, b, params).copy()

	// The last rename fails, which leaves what a crash after the record would.
	sessions := filepath.Join(b.Home, "sessions")
	check(t, os.Remove(sessions))
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "has landed, but")
	refused(b.peer, protocol.TransferForget, m.forgetParams(), "has landed, but")
	b.restart()
	equal(t, "landed", m.forget(), true)
	b.drain(id)
	equal(t, "ran", b.ran(), "p1")
	equal(t, "arrivals", len(b.logged(id, protocol.KindTransferredIn, "transferId")), 1)

	frozen, err := os.ReadFile(a.logFile(id))
	check(t, err)
	m.commit()
	a.rewind(id, frozen)
	equal(t, "source", fmt.Sprint(a.info(id).Status, a.info(id).Queued), fmt.Sprint(protocol.StatusClosed, 0))
	equal(t, "ran on the source", a.ran(), "")
}

// A standby's copy is whole while its chat still runs on the source, so whoever could land it would make a second owner.
func TestALinksReceiveNeedsItsKey(t *testing.T) {
	const needsKey = "transfer.key: "
	meddle := func(m *move, early *move) {
		m.to.t.Helper()
		for _, key := range []string{"", "a guess"} {
			stranger := *m
			stranger.linkKey = key
			to, id := m.to.peer, m.receive.ReceiveID
			refused(to, protocol.TransferFinish, stranger.finishParams(), needsKey)
			refused(to, protocol.TransferForget, stranger.forgetParams(), needsKey)
			refused(to, protocol.TransferStage, protocol.StageParams{ReceiveID: id, Key: key}, needsKey)
			refused(to, protocol.TransferWrite, stranger.writeParams(bundle.LogFile, 0, nil), needsKey)
			refused(to, protocol.TransferReceive, protocol.ReceiveParams{Manifest: encode(m.manifest)}, needsKey)
			refused(to, protocol.TransferReceive, protocol.ReceiveParams{
				Manifest: encode(m.manifest), Staging: &protocol.Staging{Key: key, Keep: map[string]int64{}},
			}, needsKey)
			refused(to, protocol.TransferFinish, early.finishParams(), needsKey)
		}
	}
	a, b, id := pair(t)
	m := beginMove(a, b, byLink(id))
	early := (&move{from: a, to: b, manifest: m.manifest}).copy() // a plain receive under the same id
	meddle(m.copy(), early)
	// What is stored of a receive names no key, so one from before there were keys is no different.
	b.restart()
	meddle(m, early)
	equal(t, "landed", m.finish().forget(), true)
}

func TestALinkDoesNotVouchForAnothersLanding(t *testing.T) {
	a, b, id := pair(t)
	m := beginMove(a, b, byLink(id))
	stranger := (&move{from: a, to: b, manifest: m.manifest}).copy().finish()
	equal(t, "landed, for each", []bool{stranger.forget(), m.forget()}, []bool{true, false})
}
