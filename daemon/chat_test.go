package daemon_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

// single starts a daemon with a new chat.
func single(t *testing.T, setup ...func(*daemontest.Daemon)) (h *host, id string) {
	t.Helper()
	t.Parallel()
	h = start(t, setup...)
	return h, h.newChat("docs")
}

func TestInitializeStatusAndStop(t *testing.T) {
	h, id := single(t)
	hello := do(h.peer, protocol.Initialize, protocol.InitializeParams{
		ProtocolVersion: 1, ClientInfo: protocol.Program{Name: "tester"},
	}).Meta.Acpmux
	contains(t, fmt.Sprint(hello.Person, hello.Features, hello.Extensions),
		"true", protocol.FeatureTransfer, protocol.FeatureLink, "_acpmux/info")
	h.block(id)
	equal(t, "client", h.info(id).Turn.Client, "tester#"+hello.PersonChallenge.Connection[:6])
	equal(t, "status", do(h.peer, protocol.Status, protocol.Empty{}), protocol.DaemonStatus{
		Version: "test", PID: os.Getpid(), Socket: h.Socket, Home: h.Home, UserHome: h.UserHome,
		Roots: []string{h.UserHome, filepath.Join(h.Home, "workspaces")}, Harnesses: []string{"scripted"}, Chats: 1, Running: 1,
	})
	info, err := os.Stat(h.Socket)
	check(t, err)
	equal(t, "mode", info.Mode().Perm(), 0o600)
	contains(t, fmt.Sprint(daemon.Run(t.Context(), h.Options)), unixsock.ErrRunning.Error())

	h.enqueue(id, "p1")
	do(h.peer, protocol.Stop, protocol.Empty{})
	<-h.conn.Done()
	h.restart()
	h.drain(id)
	equal(t, "ran", h.ran(), "p1")
	contains(t, h.notices(id), "did not finish")
}

func TestBadLinesLeaveTheConnectionUsable(t *testing.T) {
	h, _ := single(t)
	conn, err := net.Dial("unix", h.Socket)
	check(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for line, want := range map[string]string{
		`{"id":`:                             `-32700`,
		`[{"id":1,"method":"session/list"}]`: `batches`,
		`{"id":1,"method":"nonsense"}`:       `-32601`,
		`{"id":1,"method":"_acpmux/peers","params":{"sessionId":"docs"}}`:                 `-32601`,
		`{"id":1,"method":"_acpmux/info"}`:                                                `sessionId is missing`,
		`{"id":1,"method":"_acpmux/info","params":{"sessionId":7}}`:                       `cannot be a JSON number`,
		`{"id":1,"method":"_acpmux/info","params":{"sessionId":"zzz"}}`:                   `no session matches`,
		`{"id":"x","method":"_acpmux/info","params":{"session":"do"}}`:                    `"name":"docs"`,
		`{"id":"x","method":"_acpmux/events","params":{"name":"docs"}}`:                   `"id":"x","result":{"events":[{`,
		`{"id":1,"method":"session/prompt","params":{"sessionId":"docs","text":" "}}`:     `the prompt is empty`,
		`{"id":1,"method":"session/prompt","params":{"sessionId":"docs","prompt":["x"]}}`: `must be an object`,
	} {
		fmt.Fprintln(conn, line)
		reply, err := replies.ReadString('\n')
		check(t, err)
		contains(t, reply, want)
	}
}

func TestNewRefusesAndLeavesNothing(t *testing.T) {
	h, _ := single(t)
	for want, options := range map[string]protocol.NewOptions{
		`no harness "other" on this machine, which has scripted`: {Harness: "other"},
		"is taken":                {Name: "docs"},
		"cannot be a chat's name": {Name: "../x"},
		"unknown policy":          {Policy: "sure"},
		`no model "huge"`:         {Name: "free", Model: "huge"},
	} {
		refused(h.peer, protocol.SessionNew,
			protocol.NewParams{Cwd: h.Project, Meta: protocol.Meta[protocol.NewOptions]{Acpmux: options}}, want)
	}
	refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: "project"}, "absolute path of an existing folder")
	equal(t, "folders", len(glob(t, h.Home, "sessions/*")), 1)
	h.newChat("free")
	equal(t, "names", []string{h.info(h.newChat("")).Name, h.info(h.newChat("")).Name}, []string{"project", "project-2"})
	refused(h.peer, protocol.Info, ref("proj"), "matches 2 chats")
}

func TestATurnIsLoggedInOrder(t *testing.T) {
	h, id := single(t)
	before := h.info(id).LastSeq
	h.ask(id, "/say hello\n"+`/update {"sessionUpdate":"novel","_meta":{"n":12345678901234567890},"x":"<"}`)
	var kinds []string
	for _, e := range do(h.peer, protocol.Events, protocol.EventsParams{SessionID: id, AfterSeq: &before}).Events {
		kinds = append(kinds, e.Kind)
	}
	equal(t, "kinds", strings.Join(kinds, " "),
		"user_message turn_started status session/prompt agent_message_chunk novel response turn_end turn_result status")
	update := h.hear(protocol.NotifyUpdate, "_meta.acpmux.kind", "novel")
	equal(t, "session", update.Get("sessionId").Str, id)
	equal(t, "update", update.Get("update").Raw, `{"sessionUpdate":"novel","_meta":{"n":12345678901234567890},"x":"<"}`)
	s := h.info(id)
	equal(t, "summary", fmt.Sprintf("%s|%s|%s|%d", *s.Title, *s.Preview, s.LastTurn.Status, s.TurnCount),
		"/say hello|hello|completed|1")
}

func TestListsSurviveARestartUnopened(t *testing.T) {
	h, _ := single(t)
	for _, name := range []string{"b", "c", "d", "e"} {
		h.newChat(name)
	}
	eventually(t, "docs is the most recent", func() bool {
		h.ask("docs", "hello")
		return do(h.peer, protocol.Sessions, protocol.SessionsParams{}).Sessions[0].Name == "docs"
	})
	for range 2 {
		var names []string
		for page := (protocol.SessionsPage{}); len(names) == 0 || page.NextCursor != ""; {
			page = do(h.peer, protocol.Sessions, protocol.SessionsParams{Limit: 2, Cursor: page.NextCursor})
			for _, s := range page.Sessions {
				names = append(names, s.Name)
			}
		}
		equal(t, "order", names, []string{"docs", "e", "d", "c", "b"})
		first := do(h.peer, protocol.SessionList, protocol.Empty{}).Sessions[0]
		equal(t, "entry", []string{first.Title, first.Cwd, first.Meta.Acpmux.Name}, []string{"hello", h.Project, "docs"})
		h.restart()
	}
	listed := do(h.peer, protocol.Sessions, protocol.SessionsParams{}).Sessions[0]
	equal(t, "the catalog's summary", string(encode(listed)), string(encode(h.info("docs").Summary)))
	refused(h.peer, protocol.Sessions, protocol.SessionsParams{Cursor: "?"}, "cursor must be")
}

func TestCloseRenameDeleteAndWatch(t *testing.T) {
	h, id := single(t)
	watcher := dial(t, h.Socket)
	equal(t, "listed", len(do(watcher, protocol.Watch, protocol.WatchParams{}).Sessions), 1)
	running := h.block(id)
	h.enqueue(id, "p1")
	watcher.hear(protocol.NotifySessionChanged, "kind", "queue")
	do(h.peer, protocol.Kill, protocol.KillParams{SessionID: id})
	result, err := running()
	check(t, err)
	equal(t, "stop reason", result.StopReason, "cancelled")
	h.restart()
	equal(t, "closed", fmt.Sprint(h.info(id).Status, " ", h.queue(id)), "closed p1*")
	contains(t, h.ask(id, "/recall"), "/wait go")

	watcher = dial(t, h.Socket)
	do(watcher, protocol.Watch, protocol.WatchParams{})
	equal(t, "name", do(h.peer, protocol.Rename, protocol.RenameParams{SessionID: id, To: "manual"}).Name, "manual")
	watcher.hear(protocol.NotifySessionChanged, "session.name", "manual")
	other := h.newChat("docs")
	watcher.hear(protocol.NotifySessionChanged, "sessionId", other)
	refused(h.peer, protocol.Rename, protocol.RenameParams{SessionID: id, NewName: "docs"}, "is taken")
	equal(t, "purged", do(h.peer, protocol.Kill, protocol.KillParams{SessionID: "manual", Purge: true}).Purged, true)
	watcher.hear(protocol.NotifySessionChanged, "kind", "purged")

	do(watcher, protocol.Watch, protocol.WatchParams{Enabled: new(false)})
	heard := len(watcher.notifications(protocol.NotifySessionChanged))
	do(h.peer, protocol.SessionDelete, ref(other))
	equal(t, "chats", len(do(watcher, protocol.Sessions, protocol.SessionsParams{}).Sessions), 0)
	equal(t, "heard since", len(watcher.notifications(protocol.NotifySessionChanged)), heard)
	equal(t, "folders", glob(t, h.Home, "sessions/*"), nil)
}

func TestFork(t *testing.T) {
	h, id := single(t)
	h.ask(id, "the codeword is plum")
	h.block(id)
	h.enqueue(id, "p1")
	forkSeq := h.info(id).LastSeq
	child := do(h.peer, protocol.SessionFork, protocol.ForkParams{SessionID: id, Cwd: h.UserHome}).Meta.Acpmux
	equal(t, "child", fmt.Sprintf("%s %s %d %d %s", child.Name, *child.ParentID, *child.ForkSeq, child.Queued, child.Status),
		fmt.Sprintf("docs-fork %s %d 0 ready", id, forkSeq))
	contains(t, h.ask(child.SessionID, "/context"), "user: the codeword is plum", "<folder_changed>")
	equal(t, "children", h.logged(id, protocol.KindForkChild, "childId"), []string{child.SessionID})
}

func TestDraft(t *testing.T) {
	h, id := single(t)
	before := h.info(id).LastSeq
	do(h.peer, protocol.DraftSet, protocol.DraftParams{SessionID: id, Text: " é\n"})
	equal(t, "records", h.info(id).LastSeq, before)
	h.restart()
	equal(t, "draft", *do(h.peer, protocol.DraftGet, ref(id)).Draft, " é\n")
	refused(h.peer, protocol.DraftSet,
		protocol.DraftParams{SessionID: id, Text: strings.Repeat("é", protocol.MaxDraft+1)}, "1000001 characters")
	equal(t, "draft", do(h.peer, protocol.DraftSet, protocol.DraftParams{SessionID: id, Text: " "}).Draft, nil)
}

func TestEventPages(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/stream 3000")
	last := h.info(id).LastSeq
	seqs := func(p protocol.EventsParams) string {
		p.SessionID = id
		page := do(h.peer, protocol.Events, p)
		if len(page.Events) == 0 {
			return fmt.Sprint("none ", page.HasMore)
		}
		return fmt.Sprint(page.Events[0].Seq, page.Events[len(page.Events)-1].Seq, page.HasMore)
	}
	equal(t, "all", seqs(protocol.EventsParams{}), fmt.Sprint(1, last, false))
	equal(t, "oldest", seqs(protocol.EventsParams{AfterSeq: new(int64(1500)), Limit: new(10)}), "1501 1510 true")
	equal(t, "newest", seqs(protocol.EventsParams{BeforeSeq: new(int64(2000)), Limit: new(10)}), "1990 1999 true")
	equal(t, "between", seqs(protocol.EventsParams{AfterSeq: new(int64(7)), BeforeSeq: new(int64(10))}), "8 9 false")
	equal(t, "by bytes", seqs(protocol.EventsParams{MaxBytes: 1}), "1 1 true")
	equal(t, "at the end", seqs(protocol.EventsParams{AfterSeq: &last}), "none false")
	refused(h.peer, protocol.Events, protocol.EventsParams{SessionID: id, AfterSeq: new(last + 1)}, "cursor_future")
	for kind, want := range map[string]int{"transcript": 3003, "wire": 6, "turn_result": 1, "all": int(last), "mux": int(last) - 3006} {
		page := do(h.peer, raw(protocol.Events), json.RawMessage(fmt.Sprintf(`{"sessionId":%q,"kinds":%q}`, id, kind)))
		equal(t, kind, int(gjson.GetBytes(page, "events.#").Int()), want)
	}
}

func TestAttachMissesAndRepeatsNothing(t *testing.T) {
	h, id := single(t)
	done := h.submit(id, "p1", "/stream 4000")
	reader := dial(t, h.Socket)
	attached := do(reader, protocol.Attach, protocol.AttachParams{
		EventsParams: protocol.EventsParams{SessionID: id, Limit: new(5)}, EventStream: true,
	})
	equal(t, "page", fmt.Sprint(len(attached.Events), attached.Events[4].Seq, attached.Session.Attached),
		fmt.Sprint(5, attached.LastSeq, 2))
	_, err := done()
	check(t, err)
	h.ask(id, "/say end")
	last := h.info(id).LastSeq
	reader.hear(protocol.NotifyEvent, "seq", fmt.Sprint(last))
	for i, e := range reader.notifications(protocol.NotifyEvent) {
		equal(t, "seq", e.Get("seq").Int(), attached.LastSeq+int64(i)+1)
	}
	equal(t, "updates", len(reader.notifications(protocol.NotifyUpdate)), 0)

	do(reader, protocol.Detach, ref(id))
	h.ask(id, "unheard")
	equal(t, "attached", reader.info(id).Attached, 1)
	equal(t, "events", int64(len(reader.notifications(protocol.NotifyEvent))), last-attached.LastSeq)
}

func TestLoadReplaysAndResumeDoesNot(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/say one")
	h.restart()
	h.ask(id, "/say two")
	for method, want := range map[protocol.Method[protocol.SessionRef, protocol.SessionResult]][]string{
		protocol.SessionLoad: {"user /say one true", "agen one true", "user /say two true", "agen two true"}, protocol.SessionResume: nil,
	} {
		editor := dial(t, h.Socket)
		contains(t, string(do(editor, method, ref("docs")).Modes), `"currentModeId":"default"`)
		var replay []string
		for _, u := range editor.notifications(protocol.NotifyUpdate) {
			replay = append(replay, fmt.Sprint(u.Get("update.sessionUpdate").Str[:4], " ",
				u.Get("update.content.text"), " ", u.Get("_meta.acpmux.replay")))
		}
		equal(t, "replay", replay, want)
	}
	equal(t, "attached", h.info(id).Attached, 3)
}

func TestASlowReaderIsToldAndStallsNobody(t *testing.T) {
	h, id := single(t)
	slow, err := net.Dial("unix", h.Socket)
	check(t, err)
	defer slow.Close()
	fmt.Fprintln(slow, `{"id":1,"method":"_acpmux/attach","params":{"sessionId":"docs"}}`)
	eventually(t, "it is attached", func() bool { return h.info(id).Attached == 2 })
	do(h.peer, protocol.SessionPrompt, plain(id, strings.Repeat("/big 1000000\n", 12)))

	lines, updates := bufio.NewReader(slow), 0
	for {
		line, err := lines.ReadString('\n')
		check(t, err)
		if method := gjson.Get(line, "method").Str; method == protocol.NotifyUpdate {
			updates++
		} else if method == protocol.NotifyLagged {
			if dropped := gjson.Get(line, "params.dropped").Int(); updates >= 12 || dropped < int64(12-updates) {
				t.Fatalf("got %d of 12 updates, and was told of %d dropped", updates, dropped)
			}
			return
		}
	}
}

func TestSettingsAndUnknownMethods(t *testing.T) {
	h, _ := single(t)
	id := do(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project, NewOptions: protocol.NewOptions{Model: "large"}}).SessionID
	refused(h.peer, protocol.SessionSetMode, protocol.ModeParams{SessionID: id, ModeID: "wild"}, `no mode "wild"`)
	contains(t, string(do(h.peer, protocol.SessionSetOption, protocol.OptionParams{
		SessionID: id, ConfigID: "effort", Value: encode("high"),
	})), `"currentValue":"high"`)
	h.ask(id, `/update {"sessionUpdate":"current_mode_update","currentModeId":"bypass"}`+"\n"+
		`/update {"sessionUpdate":"usage_update","used":7}`)
	h.restart()
	echo := do(h.peer, protocol.Method[json.RawMessage, json.RawMessage]("_scripted/echo"),
		json.RawMessage(fmt.Sprintf(`{"sessionId":%q,"n":1}`, id)))
	s := h.info(id)
	equal(t, "passed on", string(echo), fmt.Sprintf(`{"sessionId":%q,"n":1}`, *s.AgentSessionID))
	equal(t, "settings", h.ask(id, "/settings"), "mode=bypass model=large effort=high mcp=")
	contains(t, fmt.Sprintf("%s %s %s %s %s", *s.Model, *s.CurrentModeID, s.Models, s.Usage, s.AgentInfo), "large bypass",
		`"currentModelId":"large"`, `"used":7`, "scripted")
}

func TestConfigEditsNeedNoRestart(t *testing.T) {
	h, id := single(t)
	check(t, os.WriteFile(filepath.Join(h.Home, config.File), []byte("{\n\"harnesses\": oops\n}"), 0o600))
	refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}, "config.json, line 2: ")
	contains(t, do(h.peer, protocol.Status, protocol.Empty{}).ConfigError, "line 2")
	equal(t, "the running chat", h.ask(id, "/say fine"), "fine")
	h.Configure(map[string]config.Harness{"other": {Argv: daemontest.Argv(), Effort: "high"}})
	contains(t, h.ask(h.newChat(""), "/settings"), "effort=high")
}

func TestAdopt(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/say plum")
	params := protocol.AdoptParams{Family: "claude", AgentSessionID: *h.info(id).AgentSessionID, Cwd: h.Project, Name: "adopted"}
	refused(h.peer, protocol.Adopt, params, "already the chat docs")
	do(h.peer, protocol.SessionDelete, ref(id))

	s := do(h.peer, protocol.Adopt, params)
	equal(t, "history", fmt.Sprint(h.logged(s.SessionID, protocol.KindUserMessage, "text"), *s.Preview), "[/say plum]plum")
	equal(t, "memory", h.ask("adopted", "/recall"), "/say plum")
	params.AgentSessionID, params.Name = "no-such-chat", ""
	refused(h.peer, protocol.Adopt, params, "no-such-chat")
	equal(t, "chats", len(glob(t, h.Home, "sessions/*")), 1)
}

func TestProbe(t *testing.T) {
	h, _ := single(t)
	params := protocol.ProbeParams{Harness: daemontest.Harness}
	do(h.peer, protocol.Probe, params)
	agentEnv("SCRIPTED_START", "signed-out")(h.Daemon)
	refused(h.peer, protocol.Probe, params, "Authentication required")
}

func TestARestrictedConnectionWorksInChatsAndMovesNone(t *testing.T) {
	h, id := single(t)
	do(h.peer, protocol.Restrict, protocol.Empty{})
	equal(t, "answer", h.ask(id, "/say fine"), "fine")
	refused(h.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, "from another machine")
	refused(h.peer, protocol.Export, protocol.ExportParams{SessionID: id}, "from another machine")
}

func TestAPresetIsRefusedAndNotIgnored(t *testing.T) {
	h := start(t)
	refused(h.peer, protocol.SessionNew,
		protocol.NewParams{Cwd: h.Project, NewOptions: protocol.NewOptions{Preset: "review"}}, `no preset "review"`)
}

func TestAdoptableListsWhatNoChatHas(t *testing.T) {
	h, kept := single(t)
	h.ask(kept, "mine")
	id := h.newChat("")
	h.ask(id, "the codeword is heron")
	theirs := *h.info(id).AgentSessionID
	list := func(p protocol.AdoptableParams) (chats []string) {
		for _, c := range do(h.peer, protocol.Adoptable, p) {
			chats = append(chats, c.ID, c.Harness, c.Cwd, c.Title)
		}
		return chats
	}
	equal(t, "while both are chats", list(protocol.AdoptableParams{Cwd: h.Project}), nil)
	do(h.peer, protocol.SessionDelete, ref(id))

	want := []string{theirs, daemontest.Harness, h.Project, "the codeword is heron"}
	equal(t, "by folder", list(protocol.AdoptableParams{Cwd: h.Project}), want)
	equal(t, "by prefix", list(protocol.AdoptableParams{ID: theirs[:8]}), want)
	equal(t, "in another folder", list(protocol.AdoptableParams{Cwd: h.UserHome}), nil)
	equal(t, "by a path", list(protocol.AdoptableParams{ID: "../" + theirs}), nil)
}

// Claude's adapter sends the output of some of its own commands twice, as two messages.
func TestACommandsOutputIsShownOnce(t *testing.T) {
	h, id := single(t)
	message := func(messageID, text string) string {
		return fmt.Sprintf(`/update {"sessionUpdate":"agent_message_chunk","messageId":%q,"content":{"type":"text","text":%q}}`+"\n", messageID, text)
	}
	equal(t, "a repeated message", h.ask(id, message("1", "a table")+message("2", "a table\n\n")), "a table")
	equal(t, "the same in the next turn", h.ask(id, message("3", "a table")), "a table")
	equal(t, "a word that one message repeats", h.ask(id, message("4", "very ")+message("4", "very ")), "very very ")
	equal(t, "a model that repeats itself", h.ask(id, "twice\n"+message("5", "ok")+message("6", "ok")), "okok")
}
