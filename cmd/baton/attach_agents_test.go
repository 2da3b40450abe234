//go:build agents

package main

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/agenttest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

var askAboutTheDatabase = agenttest.Call("AskUserQuestion", `{"questions": [{"question": "Which one?", "header": "Database",
	"multiSelect": false, "options": [{"label": "Postgres", "description": "big"}, {"label": "SQLite", "description": "small"}]}]}`)

func TestRealClaudeAsksInAttach(t *testing.T) {
	d, model := newAgentDesk(t, "claude")
	d.run("baton", "new", "--name", "work", "--cwd", "app", "--policy", "approve-all")
	w := d.attach(100, 30)
	w.press("/compa")
	w.expect(`^▸ /compact `)
	w.press(keyCtrlU + "/mode plan" + keyEnter)
	w.expect(`· plan mode`)
	w.press(pasted(askAboutTheDatabase) + keyEnter)
	w.expect(`^  2  SQLite: small\n(.*\n)*  type a number`)
	w.press("a flat file" + keyEnter)
	w.expect(`→ Database: a flat file\n(.*\n)*  ready`)
	if request := model.Last(t); !request.Has(agenttest.Tool, `"Which one?"="a flat file"`) {
		t.Errorf("the model did not get the answer:\n%s", request)
	}
}

func TestRealClaudeAsksAnEditor(t *testing.T) {
	d, model := newAgentDesk(t, "claude")
	cmd := d.command("baton", "acp")
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{must(cmd.StdoutPipe())(t), must(cmd.StdinPipe())(t)}
	d.check(cmd.Start())
	editor := jsonrpc.NewConn(jsonrpc.Lines(stdio), jsonrpc.Options{Handle: func(_ context.Context, r *jsonrpc.Request) (any, error) {
		second := gjson.GetBytes(r.Params, "requestedSchema.properties.question_0.oneOf.1.const").Raw
		return json.RawMessage(`{"action":"accept","content":{"question_0":` + second + `}}`), nil
	}})
	must(protocol.Initialize.Call(t.Context(), editor, protocol.InitializeParams{
		ProtocolVersion: 1, ClientCapabilities: []byte(`{"elicitation":{"form":{}}}`),
	}))(t)
	chat := must(protocol.SessionNew.Call(t.Context(), editor, protocol.NewParams{Cwd: filepath.Join(d.dir, "app")}))(t)
	must(protocol.SessionPrompt.Call(t.Context(), editor, protocol.PromptParams{SessionID: chat.SessionID, Text: askAboutTheDatabase}))(t)
	if request := model.Last(t); !request.Has(agenttest.Tool, `"Which one?"="SQLite"`) {
		t.Errorf("the model did not get the answer:\n%s", request)
	}
	d.check(stdio.Close())
	d.check(cmd.Wait())
	editor.Close()
}

func TestRealAgentIsSteeredWithAnImage(t *testing.T) {
	for _, family := range []string{"claude", "codex"} {
		t.Run(family, func(t *testing.T) {
			d, model := newAgentDesk(t, family)
			d.run("baton", "new", "--name", "work", "--cwd", "app", "--policy", "approve-all")
			writeImage(t, filepath.Join(d.dir, "shot.png"))
			w, gate := d.attach(100, 30), model.Hold()
			w.press(pasted(gate.Directive+agenttest.Run("true")) + keyEnter)
			gate.Await(t)
			w.press("turn left at ./shot.png")
			w.expect(`Ctrl-S steers`)
			w.press(keyCtrlS)
			if !eventually(func() bool { return strings.Contains(d.eventLog(), `"outcome":"injected"`) }) {
				t.Fatalf("the agent did not take it:\n%s", w.text())
			}
			gate.Release()
			d.await("0.lastTurn.status", "completed")
			request := model.Last(t)
			if !strings.Contains(request.Body, "turn left") || !strings.Contains(request.Body, "image/png") || d.json("ls").Get("0.turnCount").Int() != 1 {
				t.Errorf("the one turn did not have the steer:\n%s", request)
			}
		})
	}
}
