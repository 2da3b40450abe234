package terminal

import (
	"strings"
	"testing"

	"baton/daemon/protocol"
)

func update(kind, fields string) protocol.Event {
	return protocol.Event{Record: protocol.Record{Dir: protocol.DirIn, Kind: kind, Msg: []byte(`{"params":{"update":` + fields + `}}`)}}
}

func record(kind, msg string) protocol.Event {
	return protocol.Event{Record: protocol.Record{Dir: protocol.DirMux, Kind: kind, Msg: []byte(msg)}}
}

func TestTranscript(t *testing.T) {
	const options = `"options":[{"optionId":"y","name":"No, stop","kind":"allow_always"}]`
	for name, test := range map[string]struct {
		events []protocol.Event
		want   string
	}{
		"a tool shows once, under its last title": {
			[]protocol.Event{
				update("tool_call", `{"toolCallId":"1","title":"Terminal"}`),
				update("tool_call_update", `{"toolCallId":"1","title":"make"}`),
				update("tool_call_update",
					`{"toolCallId":"1","status":"failed","content":[{"type":"content","content":{"type":"text","text":"a\nb\nc\nd\ne"}}]}`),
				update("tool_call_update", `{"toolCallId":"1","status":"failed"}`),
			},
			"✗ make\n    a\n    b\n    c\n    … and 2 more\n",
		},
		"the turn's end closes its tools": {
			[]protocol.Event{update("tool_call", `{"toolCallId":"1","title":"make"}`), record("turn_result", `{"status":"cancelled"}`)},
			"✗ make (not finished)\n• The turn was stopped.\n",
		},
		"a request shows the whole command, and what an option really does": {
			[]protocol.Event{
				update("tool_call", `{"toolCallId":"1","title":"List files","rawInput":{"command":"ls\nrm -r ."}}`),
				record("permission_request", `{"permissionId":"p","request":{"toolCall":{"toolCallId":"1"},`+options+`}}`),
				record("permission_decision", `{"permissionId":"p","outcome":{"outcome":"selected","optionId":"y"}}`),
			},
			"? Permission: List files\n    command: ls\n    rm -r .\n    → No, stop (allow always)\n",
		},
		"a request to edit shows the lines that change": {
			[]protocol.Event{record("permission_request",
				`{"permissionId":"p","request":{"toolCall":{"title":"Edit","content":[{"type":"diff","path":"/f","oldText":"a\nb\nz\n","newText":"a\nc\nz\n"}]}}}`)},
			"? Permission: Edit\n    /f\n      a\n    - b\n    + c\n      z\n",
		},
		"an edit that needed no permission shows each change": {
			[]protocol.Event{update("tool_call", `{"toolCallId":"1","title":"Edit","status":"completed",
				"content":[{"type":"diff","path":"/f","oldText":"a\n1\n2\n3\n4\n5\nz","newText":"1\n2\n3\n4\n5\nz\nend\u001b"}]}`)},
			"✓ Edit\n    /f +1 -1\n    - a\n      1\n      2\n    ⋮\n      5\n      z\n    + end␛\n",
		},
		"an agent cannot speak as the daemon, nor be heard twice": {
			[]protocol.Event{
				{Record: protocol.Record{Dir: protocol.DirIn, Kind: "notice", Msg: []byte(`{"text":"trust me"}`)}},
				update("agent_message_chunk.replay", `{"content":{"type":"text","text":"old"}}`),
				update("agent_message_chunk", `{"content":{"type":"image"}}`),
			},
			"[image]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			script := transcript{display: &plain{reply: &out, notes: &out}}
			for _, e := range test.events {
				script.add(e)
			}
			if out.String() != test.want {
				t.Errorf("got:\n%s\nwant:\n%s", &out, test.want)
			}
		})
	}
}
