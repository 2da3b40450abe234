package daemon_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"baton/daemon"
	"baton/daemon/daemontest"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// pair starts two daemons, and a chat with one finished turn on the first.
func pair(t *testing.T, setup ...func(*daemontest.Daemon)) (a, b *host, id string) {
	t.Helper()
	t.Parallel()
	a, b = start(t, setup...), start(t, setup...)
	id = a.newChat("docs")
	a.ask(id, "the codeword is plum")
	return a, b, id
}

func TestRoundTrip(t *testing.T) {
	a, b, id := pair(t)
	do(a.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"})
	do(a.peer, protocol.SessionSetModel, protocol.ModelParams{SessionID: id, ModelID: "large"})
	a.block(id)
	waits := a.enqueue(id, "p1", "p2")
	do(a.peer, protocol.DraftSet, protocol.DraftParams{SessionID: id, Text: "half a thought"})

	out := transfer(a, b, id)
	b.drain(id)
	equal(t, "ran on b", b.ran(), "p1 p2")
	equal(t, "draft", *do(b.peer, protocol.DraftGet, ref(id)).Draft, "half a thought")
	contains(t, b.ask(id, "/recall\n/cwd\n/settings"), "codeword is plum", b.Project, "mode=bypass model=large")
	equal(t, "levels", b.logged(id, protocol.KindResumed, "level"), []string{"exact"})

	result, err := waits[0]()
	check(t, err)
	equal(t, "withdrawn", result.Meta.Acpmux.Withdrawn, true)
	equal(t, "source", a.info(id).Status, protocol.StatusClosed)
	equal(t, "draft on the source", do(a.peer, protocol.DraftGet, ref(id)).Draft, nil)
	equal(t, "memories on the source", len(a.memories()), 0)
	a.restart()
	refused(a.peer, protocol.SessionPrompt, plain(id, "hello?"), "transfer.moved: chat docs has moved")

	back := transfer(b, a, id)
	equal(t, "epochs", []int64{out.manifest.Epoch, back.manifest.Epoch}, []int64{1, 2})
	equal(t, "name", a.info(id).Name, "docs")
	contains(t, a.ask(id, "/recall"), "codeword is plum", "/append ran p2")
	again := do(a.peer, protocol.SessionPrompt, prompt(id, "/append ran p1", protocol.PromptOptions{PromptID: "p1"}))
	equal(t, "duplicate", again.Meta.Acpmux.Duplicate, true)
	equal(t, "ran on a", a.ran(), "")
	equal(t, "hops", a.logged(id, protocol.KindTransferredIn, "transferId"), []string{
		out.manifest.TransferID, back.manifest.TransferID,
	})
}

func TestFreezeSurvivesRestartAndAbortGivesBack(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	a.enqueue(id, "p1", "p2")
	m := beginMove(a, b, protocol.BeginParams{SessionID: id, Interrupt: true})
	before := m.read(bundle.LogFile, 0).Data
	a.restart()

	equal(t, "moving", a.info(id).Moving, true)
	equal(t, "queue", a.queue(id), "p1 p2")
	equal(t, "log", bytes.Equal(m.read(bundle.LogFile, 0).Data, before), true)
	const moving = "transfer.moving: "
	refused(a.peer, protocol.SessionPrompt, plain(id, "more"), moving)
	refused(a.peer, protocol.SessionPrompt, prompt(id, "more", protocol.PromptOptions{Steer: true}), moving)
	refused(a.peer, protocol.QueueEdit, protocol.QueueEditParams{SessionID: id, PromptID: "p1", Op: protocol.QueueSendNow}, moving)
	refused(a.peer, protocol.QueueRemove, protocol.QueueRemoveParams{SessionID: id, PromptID: "p1"}, moving)
	refused(a.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyDenyAll}, moving)
	refused(a.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "bypass"}, moving)
	refused(a.peer, protocol.Rename, protocol.RenameParams{SessionID: id, NewName: "other"}, moving)
	refused(a.peer, protocol.SessionClose, ref(id), moving)
	refused(a.peer, protocol.SessionDelete, ref(id), moving)
	refused(a.peer, protocol.SessionFork, protocol.ForkParams{SessionID: id}, moving)
	refused(a.peer, protocol.OfferSession,
		protocol.OfferParams{SessionID: id, Proposal: protocol.Proposal{Title: "t", Prompt: "p"}}, moving)
	equal(t, "code", refused(a.peer, protocol.DraftSet, protocol.DraftParams{SessionID: id, Text: "x"}, moving).Code,
		protocol.CodeInvalidParams)

	m.abort()
	a.drain(id)
	equal(t, "ran", a.ran(), "p1 p2")
	contains(t, a.ask(id, "/recall"), "plum")
}

func TestRepeatsOnTheSource(t *testing.T) {
	a, b, id := pair(t)
	m := beginMove(a, b, protocol.BeginParams{SessionID: "docs"})
	for _, f := range m.manifest.Files {
		equal(t, "local path for a plain client", f.Local, "")
	}
	why := refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "transfer.moving: ")
	equal(t, "current move", string(why.TransferID), string(encode(m.manifest.TransferID)))

	whole := m.read(bundle.LogFile, 0)
	lines := bytes.Split(bytes.TrimSpace(whole.Data), []byte("\n"))
	contains(t, string(lines[len(lines)-1]), `"kind":"transfer_out"`)
	page := func(offset, limit int64) protocol.ReadParams {
		return protocol.ReadParams{TransferID: m.manifest.TransferID, Path: bundle.LogFile, Offset: offset, Limit: &limit}
	}
	var reads []func() (protocol.ReadResult, error)
	for offset := range int64(20) {
		reads = append(reads, later(a.peer, protocol.TransferRead, page(19-offset, 0)))
	}
	for i, read := range reads {
		got, err := read()
		check(t, err)
		equal(t, "a clamped, pipelined read", got.Data, whole.Data[19-i:20-i])
	}
	equal(t, "past the end", do(a.peer, protocol.TransferRead, page(1<<40, 1<<40)), protocol.ReadResult{Next: whole.Next, EOF: true})
	refused(a.peer, protocol.TransferRead, protocol.ReadParams{TransferID: m.manifest.TransferID, Path: "chat.json"}, "transfer.read: ")
	refused(a.peer, protocol.TransferRead,
		protocol.ReadParams{TransferID: m.manifest.TransferID, Path: "../../config.json"}, "must be relative")

	m.abort()
	why = refused(a.peer, protocol.TransferAbort, m.endParams(), "transfer.unknown: ")
	equal(t, "current move", string(why.TransferID), "null")
	refused(a.peer, protocol.TransferCommit, m.endParams(), "transfer.unknown: ")
	equal(t, "code", refused(a.peer, protocol.TransferRead, page(0, 1), "transfer.unknown: ").Code, protocol.CodeNotFound)

	m = transfer(a, b, id).commit()
	refused(a.peer, protocol.TransferAbort, m.endParams(), "transfer.closed: ")
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "transfer.closed: ")
	do(a.peer, protocol.SessionDelete, ref(id))
	a.restart()
	m.commit()
	refused(a.peer, protocol.TransferAbort, m.endParams(), "transfer.closed: ")
}

func TestRepeatsOnTheTarget(t *testing.T) {
	a, b, id := pair(t)
	m := beginMove(a, b, protocol.BeginParams{SessionID: id})
	m.manifest.Files = append(m.manifest.Files, protocol.BundleFile{Path: "empty"}, protocol.BundleFile{Path: "unwritten"})
	spare := *m.open()
	m.copy()
	equal(t, "independent receives", spare.receive.ReceiveID != m.receive.ReceiveID, true)

	log := m.read(bundle.LogFile, 0).Data
	do(b.peer, protocol.TransferWrite, spare.writeParams(bundle.LogFile, 0, log[:10]))
	for _, offset := range []int64{0, 11} {
		why := refused(b.peer, protocol.TransferWrite, spare.writeParams(bundle.LogFile, offset, log[:1]), "transfer.offset: ")
		equal(t, "size", *why.Size, 10)
	}
	refused(b.peer, protocol.TransferWrite, spare.writeParams(bundle.LogFile, 10, log), "transfer.size: ")
	refused(b.peer, protocol.TransferWrite,
		spare.writeParams(bundle.LogFile, 10, make([]byte, protocol.MaxPage+1)), "transfer.size: the page")
	refused(b.peer, protocol.TransferWrite, spare.writeParams("other", 0, nil), "transfer.path: ")
	refused(b.peer, protocol.TransferWrite, spare.writeParams("../escape", 0, nil), "must be relative")
	refused(b.peer, raw(protocol.TransferWrite),
		json.RawMessage(fmt.Sprintf(`{"receiveId":%q,"path":"empty","data":"!!"}`, spare.receive.ReceiveID)), "transfer.data: ")
	do(b.peer, protocol.TransferWrite, m.writeParams("empty", 0, nil))
	refused(b.peer, protocol.TransferFinish, spare.finishParams(), "transfer.incomplete: ")

	b.newChat("docs")
	b.restart()
	finish := m.finishParams()
	finish.Cwd = "/no/such/folder"
	equal(t, "reason", refused(b.peer, protocol.TransferFinish, finish, "/no/such/folder").Reason, protocol.ReasonCwdMissing)
	finish.Cwd, finish.Name = b.Project, "docs"
	refused(b.peer, protocol.TransferFinish, finish, "is taken")
	equal(t, "name", m.finish().to.info(id).Name, "docs-2")

	equal(t, "code", refused(b.peer, protocol.TransferFinish, m.finishParams(), "transfer.unknown: ").Code, protocol.CodeNotFound)
	refused(b.peer, protocol.TransferFinish, spare.finishParams(), "transfer.unknown: ")
	refused(b.peer, protocol.TransferReceive, m.receiveParams(), "transfer.exists: ")
	equal(t, "landed, twice", []bool{m.forget(), m.forget()}, []bool{true, true})
	do(b.peer, protocol.SessionDelete, ref(id))
	equal(t, "landed after the chat is gone", m.forget(), true)
	refused(b.peer, protocol.TransferReceive, m.receiveParams(), "transfer.exists: ")
}

// raw calls a method with params as they are typed.
func raw[P, R any](m protocol.Method[P, R]) protocol.Method[json.RawMessage, json.RawMessage] {
	return protocol.Method[json.RawMessage, json.RawMessage](m)
}

func TestReceiveRefusesBadManifests(t *testing.T) {
	a, b, id := pair(t)
	good := beginMove(a, b, protocol.BeginParams{SessionID: id}).manifest
	files := func(files ...protocol.BundleFile) func(*protocol.Manifest) {
		return func(m *protocol.Manifest) { m.Files = files }
	}
	many := make([]protocol.BundleFile, protocol.MaxBundleFiles+1)
	for i := range many {
		many[i].Path = fmt.Sprint("f", i)
	}
	for want, spoil := range map[string]func(*protocol.Manifest){
		`transfer.schema: the manifest's schema is "acpmux.transfer.v9"`: func(m *protocol.Manifest) {
			m.Schema = "acpmux.transfer.v9"
		},
		`transfer.harness: no harness "other"`: func(m *protocol.Manifest) { m.Session.Harness = "other" },
		"sessionId must be":                    func(m *protocol.Manifest) { m.SessionID = "../x" },
		"transferId must be":                   func(m *protocol.Manifest) { m.TransferID = "" },
		`unlike "/etc/passwd"`:                 files(protocol.BundleFile{Path: "/etc/passwd"}),
		`unlike "a/../../b"`:                   files(protocol.BundleFile{Path: "a/../../b"}),
		`"a/b" twice, inside`: files(protocol.BundleFile{Path: "a"},
			protocol.BundleFile{Path: "a/b"}),
		"negative size": files(protocol.BundleFile{Path: "a", Size: -1}),
		"transfer.size: the chat has 4294967297 bytes": files(protocol.BundleFile{Path: "a", Size: 4<<30 + 1}),
		"transfer.size: the chat has 9223372036854775807 bytes": files(protocol.BundleFile{Path: "a", Size: 1 << 62},
			protocol.BundleFile{Path: "b", Size: 1 << 62}),
		"transfer.size: the chat has 10001 files": files(many...),
	} {
		m := good
		spoil(&m)
		refused(b.peer, protocol.TransferReceive, protocol.ReceiveParams{Manifest: encode(m)}, want)
	}
	refused(a.peer, protocol.TransferReceive, protocol.ReceiveParams{Manifest: encode(good)}, "transfer.exists: ")
}

func TestForgetAndFinishExcludeEachOther(t *testing.T) {
	a, b, _ := pair(t)
	for i := range 8 {
		id := a.newChat("")
		m := beginMove(a, b, protocol.BeginParams{SessionID: id}).copy()
		finish := later(dial(t, b.Socket), protocol.TransferFinish, m.finishParams())
		time.Sleep(time.Duration(i) * 100 * time.Microsecond) // varies who is first; either may be
		landed := m.forget()
		_, err := finish()
		_, missing := try(b.peer, protocol.Info, ref(id))
		equal(t, "finished, and there", []bool{err == nil, missing == nil}, []bool{landed, landed})
	}
	m := beginMove(a, b, protocol.BeginParams{SessionID: "docs"}).copy()
	equal(t, "landed", m.forget(), false)
	b.restart()
	equal(t, "landed", m.forget(), false)
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "transfer.unknown: ")
	refused(b.peer, protocol.TransferReceive, m.receiveParams(), "transfer.forgotten: ")
	refused(b.peer, protocol.TransferForget, protocol.ForgetParams{}, "transferId must be")
}

func TestEveryAcceptedPromptRunsOnceAcrossARacingFreeze(t *testing.T) {
	a, b, id := pair(t)
	var senders sync.WaitGroup
	for sender := range 4 {
		senders.Go(func() {
			for i := 0; ; i++ {
				name := fmt.Sprintf("p%d-%d", sender, i)
				if _, err := try(a.peer, protocol.SessionPrompt,
					prompt(id, "/append ran "+name, protocol.PromptOptions{PromptID: name})); err != nil {
					return
				}
			}
		})
	}
	eventually(t, "some have run", func() bool { return a.info(id).TurnCount > 8 })
	beginMove(a, b, protocol.BeginParams{SessionID: id, AfterTurn: true}).copy().finish().commit()
	senders.Wait()
	b.drain(id)
	runs := map[string]int{}
	for name := range strings.FieldsSeq(a.ran() + " " + b.ran()) {
		runs[name]++
	}
	want := map[string]int{}
	for _, accepted := range a.notifications(protocol.NotifyPromptAccepted)[1:] {
		want[accepted.Get("promptId").Str] = 1
	}
	equal(t, "runs", runs, want)
}

func TestBeginRefusals(t *testing.T) {
	a, _, id := pair(t, func(d *daemontest.Daemon) { d.Options.Timeouts.Interrupt = 20 * time.Millisecond })
	a.startTurn(id, "/hang", "hanging")
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "transfer.busy: chat docs is in a turn")
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id, Interrupt: true},
		"transfer.busy: the agent of chat docs did not stop")
	equal(t, "move", a.info(id).Move, nil)
	do(a.peer, protocol.SessionClose, ref(id))
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "transfer.closed: ")

	a.ask(id, "open again")
	memory := a.memories()[0]
	check(t, os.Truncate(memory, 5<<30))
	appendFile(t, memory, "\n")
	refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "(5.0 GiB)")
	refused(a.peer, protocol.TransferPrepare, protocol.PrepareParams{SessionID: id, TransferID: "m1"}, "transfer.size: ")
	equal(t, "freezes", a.logged(id, protocol.KindTransferOut, "transferId"), nil)
	equal(t, "status", a.info(id).Status, protocol.StatusReady)
}

func TestLease(t *testing.T) {
	// The lease is short only after the restart, so that it cannot end a step early.
	expire := func(h *host) {
		h.Options.Timeouts.Lease = 10 * time.Millisecond
		h.restart()
	}
	settled := func(h *host, id string) {
		eventually(h.t, "the lease settles the move", func() bool { return !h.info(id).Moving })
	}
	t.Run("nothing was read", func(t *testing.T) {
		a, b, id := pair(t)
		expire(a)
		beginMove(a, b, protocol.BeginParams{SessionID: id})
		settled(a, id)
		equal(t, "reason", a.logged(id, protocol.KindTransferAborted, "reason"), []string{"stalled"})
	})
	t.Run("it landed", func(t *testing.T) {
		a, b, id := pair(t)
		beginMove(a, b, protocol.BeginParams{SessionID: id, To: protocol.Place{Socket: b.Socket}}).copy().finish()
		expire(a)
		settled(a, id)
		equal(t, "by", a.logged(id, protocol.KindTransferred, "to.by"), []string{"watch"})
	})
	t.Run("the target answers late, and a link's freeze has none", func(t *testing.T) {
		a, b, id := pair(t)
		linked, witness := a.newChat(""), a.newChat("")
		m := beginMove(a, b, protocol.BeginParams{SessionID: id, To: protocol.Place{Socket: b.Socket}}).copy()
		beginMove(a, b, byLink(linked))
		b.Stop()
		expire(a)
		for range 3 { // three leases pass
			beginMove(a, b, protocol.BeginParams{SessionID: witness})
			settled(a, witness)
		}
		equal(t, "frozen", []bool{a.info(id).Moving, a.info(linked).Moving}, []bool{true, true})
		b.restart()
		settled(a, id)
		equal(t, "outcomes", []protocol.OutcomeState{m.outcomeOn(a).State, m.outcomeOn(b).State},
			[]protocol.OutcomeState{"aborted", "forgotten"})
	})
}

func TestSweepKeepsFrozenBundles(t *testing.T) {
	a, b, id := pair(t)
	m := beginMove(a, b, protocol.BeginParams{SessionID: id}).copy()
	old, err := filepath.Glob(filepath.Join(a.Home, "transfers", "*"))
	check(t, err)
	for _, dir := range append(old, filepath.Join(b.Home, "transfers", "in-"+m.receive.ReceiveID)) {
		check(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	beginMove(a, b, protocol.BeginParams{SessionID: a.newChat("")}).open()
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "transfer.unknown: ")
	m.copy().finish().commit()
}

func TestHugeRecordMoves(t *testing.T) {
	a, b, id := pair(t)
	a.ask(id, "/big 20971520")
	transfer(a, b, id)
	page := do(b.peer, protocol.Events, protocol.EventsParams{
		SessionID: id, BeforeSeq: new(int64(1 << 40)), Kinds: protocol.Kinds{"agent_message_chunk"},
	})
	equal(t, "records, and more", fmt.Sprint(len(page.Events), page.HasMore), "1 true")
	equal(t, "bytes", bytes.Count(page.Events[0].Msg, []byte("xxxxxxxx")), 20<<20/8)
}

func TestExportAndImport(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	a.enqueue(id, "p1")
	do(a.peer, protocol.Export, protocol.ExportParams{SessionID: id})
	path := do(a.peer, protocol.Export, protocol.ExportParams{SessionID: id}).Path
	equal(t, "path", path, filepath.Join(a.Home, "bundles", id))
	refused(a.peer, protocol.Import, protocol.ImportParams{Path: path}, "already exists")
	refused(b.peer, protocol.Import, protocol.ImportParams{Path: path, Name: "-bad"}, "cannot be a chat's name")
	refused(b.peer, protocol.Import, protocol.ImportParams{Path: b.Project}, "session.json is unusable")

	// Another daemon may split the log, and space its records as it likes.
	second := filepath.Join(path, "events", "000002.ndjson")
	appendFile(t, second,
		"{\"seq\": 1000, \"at\": 1, \"dir\": \"mux\", \"kind\": \"notice\", \"msg\": {\"text\": \"spaced\"}, \"hostSeq\": 4}\r\n")
	s := do(b.peer, protocol.Import, protocol.ImportParams{Path: path, Name: "copy"})
	equal(t, "summary", fmt.Sprint(s.Name, " ", s.Status, " ", s.Queued), "copy idle 1")
	contains(t, b.notices(id), "spaced", "did not finish")
	contains(t, b.ask(id, "/recall"), "plum")

	do(b.peer, protocol.SessionDelete, ref(id))
	appendFile(t, second, "not a record\n")
	refused(b.peer, protocol.Import, protocol.ImportParams{Path: path}, "log is unreadable after record 1000")
	equal(t, "chats", do(b.peer, protocol.Status, protocol.Empty{}).Chats, 0)
}

// It reads this process's heap, so it does not run beside other tests.
func TestPipelinedReadsThatNobodyTakesHoldFewPages(t *testing.T) {
	h := start(t)
	id := h.newChat("")
	h.ask(id, "/big 4194304")
	transferID := do(h.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}).TransferID
	conn, err := net.Dial("unix", h.Socket)
	check(t, err)
	defer conn.Close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range 100 {
		fmt.Fprintf(conn, `{"id":%d,"method":%q,"params":{"transferId":%q,"path":%q,"limit":4194304}}`+"\n",
			i, protocol.TransferRead, transferID, bundle.LogFile)
	}
	other := h.newChat("")
	fmt.Fprintf(conn, `{"method":"_acpmux/draft_set","params":{"sessionId":%q,"text":"all read"}}`+"\n", other)
	eventually(t, "the daemon has every request", func() bool { return do(h.peer, protocol.DraftGet, ref(other)).Draft != nil })
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 100<<20 {
		t.Errorf("400 MiB were asked for, and %d MiB allocated", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
}

func TestARefusedFinishMakesNoFiles(t *testing.T) {
	a, b, id := pair(t)
	m := beginMove(a, b, protocol.BeginParams{SessionID: id})
	m.manifest.Files = append(m.manifest.Files, protocol.BundleFile{Path: "empty"})
	m.copy()
	check(t, os.WriteFile(filepath.Join(b.Home, "outcomes", "in-"+m.manifest.TransferID+".json"), []byte("{"), 0o600))
	refused(b.peer, protocol.TransferFinish, m.finishParams(), "damaged baton.outcome")
	equal(t, "made", glob(t, b.Home, "transfers/*/bundle/empty"), nil)
}

func TestAbandonedReceivesExpireWhileTheDaemonRuns(t *testing.T) {
	a, b, id := pair(t)
	linked := beginMove(a, b, byLink(id)).open()
	beginMove(a, b, protocol.BeginParams{SessionID: a.newChat("")}).open()
	b.Stop()
	synctest.Test(t, func(t *testing.T) {
		for _, dir := range glob(t, b.Home, "transfers/*") {
			check(t, os.Chtimes(dir, time.Time{}, time.Now()))
		}
		d, err := daemon.Open(t.Context(), b.Options)
		check(t, err)
		defer func() { check(t, d.Close()) }()
		time.Sleep(26 * time.Hour)
		equal(t, "after a day", glob(t, b.Home, "transfers/*"), []string{linked.receive.Dir})
		time.Sleep(7 * 24 * time.Hour)
		equal(t, "after a week", glob(t, b.Home, "transfers/*"), nil)
	})
}
