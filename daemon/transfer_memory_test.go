package daemon_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

func TestMoveBetweenDaemonsOfOneUserKeepsTheMemory(t *testing.T) {
	t.Parallel()
	a := start(t)
	b := start(t, func(d *daemontest.Daemon) { d.Options.Env, d.Project = a.Options.Env, a.Project })
	id := a.newChat("")
	a.ask(id, "the codeword is plum")
	transfer(a, b, id)
	contains(t, b.ask(id, "/recall"), "plum")
	transfer(b, a, id)
	contains(t, a.ask(id, "/recall"), "plum")
	equal(t, "copies", len(a.memories()), 1)
}

func TestLostMemory(t *testing.T) {
	for name, lose := range map[string]func(a, b *host){
		"missing": func(a, _ *host) { check(a.t, os.Remove(a.memories()[0])) },
		"damaged": func(a, _ *host) { appendFile(a.t, a.memories()[0], strings.Repeat("\x00", 512)+"{}\n") },
		"refused": func(_, b *host) { agentEnv("SCRIPTED_LOAD", "fail")(b.Daemon) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b, id := pair(t)
			a.block(id)
			a.enqueue(id, "p1")
			lose(a, b)
			transfer(a, b, id)
			b.drain(id)
			equal(t, "queue", b.queue(id), "p1*")
			contains(t, b.notices(id), "lost its own memory", "baton queue docs resume")
			contains(t, b.ask(id, "/context"), "<restored_transcript>", "user: the codeword is plum\nassistant: Got it",
				"<folder_changed>")
			equal(t, "told once", b.ask(id, "/context"), "")
			b.resume(id)
			equal(t, "ran", b.ran(), "p1")
		})
	}
}

func TestUnknownAgentGetsTheTranscriptAndItsQueueRuns(t *testing.T) {
	a, b, id := pair(t, func(d *daemontest.Daemon) { d.Configure(map[string]config.Harness{"echo": {Argv: daemontest.Argv()}}) })
	a.block(id)
	a.submit(id, "p1", "/context")
	m := transfer(a, b, id)
	b.drain(id)
	contains(t, strings.Join(b.logged(id, "agent_message_chunk", "params.update.content.text"), ""),
		"<restored_transcript>", a.Project, b.Project)
	contains(t, strings.Join(m.outcomeOn(b).Warnings, ""), `does not know where "echo"`)
	equal(t, "queue", b.queue(id), "")
}

func TestFirstTurnAndUnusedChatMoveWithoutFuss(t *testing.T) {
	a, b, _ := pair(t)
	id := a.newChat("")
	transfer(a, b, id)
	equal(t, "context", b.ask(id, "/context"), "")
	equal(t, "notices", b.notices(id), "")
}

func TestMemoryStaysForATargetThatIsNotBaton(t *testing.T) {
	a, b, id := pair(t)
	socket := filepath.Join(a.Home, "other.sock")
	listener, err := unixsock.Listen(socket)
	check(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			methods := jsonrpc.Mux{}
			jsonrpc.Serve(methods, protocol.Initialize, func(context.Context, protocol.InitializeParams) (protocol.InitializeResult, error) {
				return protocol.InitializeResult{}, nil
			})
			jsonrpc.NewConn(jsonrpc.Lines(conn), jsonrpc.Options{Handle: methods.Handle})
		}
	}()
	beginMove(a, b, protocol.BeginParams{SessionID: id, To: protocol.Place{Socket: socket}}).commit()
	equal(t, "memories", len(a.memories()), 1)
}
