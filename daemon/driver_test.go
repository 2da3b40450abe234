package daemon_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

// inCLI takes a turn as the agent's own CLI does, behind the daemon's back.
func (h *host) inCLI(prompt, reply string) {
	h.t.Helper()
	appendFile(h.t, h.memories()[0], said("user", prompt)+said("assistant", reply))
}

func said(role, text string) string {
	return fmt.Sprintf(`{"type":%q,"message":{"role":%[1]q,"content":%s}}`+"\n", role, encode(text))
}

// openInCLI leaves the sign of a running Claude Code, which is the test's own process.
func (h *host) openInCLI(id string) (quit func()) {
	h.t.Helper()
	file := filepath.Join(h.UserHome, ".claude/sessions/1.json")
	check(h.t, os.MkdirAll(filepath.Dir(file), 0o700))
	appendFile(h.t, file, fmt.Sprintf(`{"pid":%d,"sessionId":%q}`, os.Getpid(), *h.info(id).AgentSessionID))
	return func() { check(h.t, os.Remove(file)) }
}

// conversation is what attach shows of the prompts and replies.
func (p *peer) conversation(id string) string {
	p.t.Helper()
	var parts []string
	kinds := protocol.Kinds{protocol.KindUserMessage, "agent_message_chunk"}
	for _, e := range do(p, protocol.Attach, protocol.AttachParams{EventsParams: protocol.EventsParams{SessionID: id, Kinds: kinds}}).Events {
		parts = append(parts, gjson.GetBytes(e.Msg, "text").Str+gjson.GetBytes(e.Msg, "params.update.content.text").Str)
	}
	return strings.Join(parts, "|")
}

func (p *peer) loads(id string) int { return len(p.logged(id, protocol.KindResumed, "level")) }

func TestTurnsFromTheCLIEnterTheLogBeforeTheNextTurn(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/say a")
	h.inCLI("again", "b")
	h.inCLI("again", "b")
	h.ask(id, "/say c")
	equal(t, "loads", h.loads(id), 1)
	h.inCLI("/say c", "not the same")
	h.restart()
	h.ask(id, "/say d")
	h.restart()
	h.ask(id, "/say e")
	equal(t, "conversation", h.conversation(id), "/say a|a|again|b|again|b|/say c|c|/say c|not the same|/say d|d|/say e|e")
	equal(t, "notices", h.notices(id), "")
}

func TestAnAgentIsKeptWhileOnlyItWrites(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/say a")
	appendFile(t, h.memories()[0], `{"type":"ai-title","aiTitle":"A"}`+"\n"+said("user", "<task-notification>done</task-notification>"))
	h.ask(id, "/say b")
	equal(t, "loads", h.loads(id), 0)
	h.restart()
	equal(t, "conversation", h.conversation(id), "/say a|a|/say b|b")
	equal(t, "loads for a reader", h.loads(id), 0)
}

func TestAReaderSeesTurnsFromTheCLIOnceWhateverIsLost(t *testing.T) {
	h, id := single(t)
	h.ask(id, "/say a")
	h.inCLI("<p>tags</p>", "b")
	h.inCLI("[Request interrupted by user]", "")
	h.inCLI("two\nlines", "c")
	const want = "/say a|a|<p>tags</p>|b||two\nlines|c"
	equal(t, "conversation", h.conversation(id), want)
	h.Stop()
	check(t, os.Remove(filepath.Join(h.Home, "sessions", id, "mark.json"))) // as a power cut may, and as before an upgrade
	h.restart()
	equal(t, "after a second load", h.conversation(id), want)
	equal(t, "loads", h.loads(id), 2)
}

func TestAnAgentThatWasStartedForAReaderEndsWhenIdle(t *testing.T) {
	h, id := single(t, idleAfter("50ms"))
	h.ask(id, "/say a")
	h.awaitIdle(id)
	h.inCLI("again", "b")
	equal(t, "conversation", h.conversation(id), "/say a|a|again|b")
	h.awaitIdle(id)
}

func TestATurnFromTheCLIDuringOursIsNotMissed(t *testing.T) {
	h, id := single(t)
	running := h.block(id)
	h.inCLI("meanwhile", "b")
	h.unblock()
	_, err := running()
	check(t, err)
	h.ask(id, "/say c")
	equal(t, "prompts", h.logged(id, protocol.KindUserMessage, "text"), []string{"/wait go", "meanwhile", "/say c"})
}

func TestTurnsFromTheCLIMoveWithTheChat(t *testing.T) {
	a, id := single(t)
	b := start(t)
	a.ask(id, "/say a")
	a.inCLI("on a", "b")
	transfer(a, b, id)
	equal(t, "prompts", b.logged(id, protocol.KindUserMessage, "text"), []string{"/say a", "on a"})
	equal(t, "conversation", b.conversation(id), "/say a|a|on a|b")
	equal(t, "loads", b.loads(id), 1)

	// The agent cannot start on b, so a reads this turn.
	b.inCLI("on b", "c")
	agentEnv("SCRIPTED_START", "exit")(b.Daemon)
	transfer(b, a, id)
	a.ask(id, "/say d")
	equal(t, "conversation", a.conversation(id), "/say a|a|on a|b|on b|c|/say d|d")
}

func TestNoTurnStartsWhileTheChatIsOpenElsewhere(t *testing.T) {
	h, id := single(t)
	process := fmt.Sprintf("(process %d)", os.Getpid())
	h.block(id)
	queued := h.enqueue(id, "p1")[0]
	quit := h.openInCLI(id)
	h.unblock()
	_, err := queued()
	contains(t, fmt.Sprint(err), process)
	for range 2 { // beside a running agent, and with none
		refused(h.peer, protocol.SessionPrompt, plain(id, "/append ran refused"), process)
		refused(h.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id}, process)
		h.resume(id)
		equal(t, "queue", h.queue(id), "p1*")
		h.restart()
	}
	h.inCLI("in the terminal", "b")
	quit()
	h.resume(id)
	equal(t, "ran", h.ran(), "p1")
	equal(t, "prompts", h.logged(id, protocol.KindUserMessage, "text"), []string{"/wait go", "in the terminal", "/append ran p1"})
}

func TestTurnsThatTheModelHasLostAreReportedOnce(t *testing.T) {
	h, id := single(t)
	h.ask(id, "first")
	before, err := os.ReadFile(h.memories()[0])
	check(t, err)
	h.ask(id, "second")
	h.ask(id, "third")
	check(t, os.WriteFile(h.memories()[0], before, 0o600))
	h.inCLI("instead", "b")
	h.ask(id, "fourth")
	h.inCLI("fifth", "b")
	h.ask(id, "sixth")
	notices := h.logged(id, protocol.KindNotice, "text")
	equal(t, "notices", len(notices), 1)
	contains(t, notices[0], "has forked", `began with "second".`)
}

// holdAsSharedServer starts a process that looks like Codex's shared server, and has the chat's lock.
func (h *host) holdAsSharedServer(id string) (letGo func()) {
	h.t.Helper()
	path := filepath.Join(h.UserHome, ".codex/thread-writer-locks", *h.info(id).AgentSessionID+".lock")
	check(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	server := exec.Command("/bin/sh", "-c", `exec 3>"$0"; echo; read -r _ || true`, path, "--managed-daemon")
	stdin, err := server.StdinPipe()
	check(h.t, err)
	stdout, err := server.StdoutPipe()
	check(h.t, errors.Join(err, server.Start()))
	_, err = stdout.Read(make([]byte, 1))
	check(h.t, err)
	return func() { check(h.t, errors.Join(stdin.Close(), server.Wait())) }
}

func TestAPromptAndAMoveWaitForCodexsSharedServer(t *testing.T) {
	h, id := single(t, func(d *daemontest.Daemon) {
		d.Configure(map[string]config.Harness{daemontest.Harness: {Argv: daemontest.Argv(), Family: "codex"}})
	})
	h.ask(id, "the codeword is plum")
	awaitWaits := func(n int) {
		eventually(t, "it says why it waits", func() bool { return strings.Count(h.notices(id), "Codex's shared server") == n })
	}

	h.restart()
	letGo := h.holdAsSharedServer(id)
	prompted := h.enqueue(id, "p1")[0]
	awaitWaits(1)
	equal(t, "ran", h.ran(), "")
	letGo()
	_, err := prompted()
	check(t, err)
	contains(t, h.ask(id, "/recall"), "plum")

	h.restart()
	letGo = h.holdAsSharedServer(id)
	begin := byLink(id)
	prepared := do(h.peer, protocol.TransferPrepare, protocol.PrepareParams{SessionID: id, TransferID: begin.TransferID, To: begin.To})
	contains(t, prepared.Delay, "Codex's shared server")
	frozen := later(h.peer, protocol.TransferBegin, begin)
	awaitWaits(2)
	equal(t, "freezes", h.logged(id, protocol.KindTransferOut, "transferId"), nil)
	letGo()
	_, err = frozen()
	check(t, err)
}
