package corpus

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

const epoch = 1_790_000_000_000

// A story writes turns to a log and a transcript.
type story struct {
	*Text
	agentID         string
	log, transcript io.Writer
	size            int64

	written, screenshots int64
	seq, now             int64
	parent               string
}

func quote(text string) []byte { return gjson.AppendJSONString(nil, text) }

func (s *story) turn() {
	turn, prompt := s.id(), quote(strings.Join(s.words(s.between(10, 80)), " "))
	ids := fmt.Sprintf(`"turnId":%q,"promptId":%q`, turn, s.id())
	s.record(protocol.DirMux, protocol.KindUserMessage, `{%s,"text":%s}`, ids, prompt)
	s.record(protocol.DirMux, protocol.KindTurnStarted, `{%s}`, ids)
	s.remember("user", `{"type":"text","text":%s}`, prompt)
	for steps := s.between(2, 10); steps > 0 && s.written < s.size; steps-- {
		s.speak()
		s.useTool()
	}
	s.record(protocol.DirMux, protocol.KindTurnResult, `{%s,"status":"completed","stopReason":"end_turn"}`, ids)
}

func (s *story) speak() {
	words := s.words(s.between(20, 220))
	for rest := words; len(rest) > 0; {
		n := min(s.between(1, 5), len(rest))
		s.update("agent_message_chunk", `"content":{"type":"text","text":%s}`, quote(strings.Join(rest[:n], " ")+" "))
		rest = rest[n:]
	}
	s.remember("assistant", `{"type":"text","text":%s}`, quote(strings.Join(words, " ")))
}

func (s *story) useTool() {
	call, name, result := fmt.Sprintf("toolu_%016x%08x", s.Uint64(), s.Uint32()), "screenshot.png", ""
	if float64(s.screenshots+150_000) < screenshotShare*float64(s.written) {
		result = `{"type":"image","mimeType":"image/png","data":"` + s.screenshot() + `"}`
		s.screenshots += 2 * int64(len(result))
	} else {
		var text string
		name, text = s.excerpt(int(min(400, 160+s.size/4000)))
		result = `{"type":"text","text":` + string(quote(text)) + `}`
	}
	s.update("tool_call", `"toolCallId":%q,"kind":"read","title":"Read %s","rawInput":{"path":%q}`, call, name, name)
	s.remember("assistant", `{"type":"tool_use","id":%q,"name":"Read","input":{"path":%q}}`, call, name)
	s.update("tool_call_update", `"toolCallId":%q,"status":"completed","content":[{"type":"content","content":%s}]`, call, result)
	s.remember("user", `{"type":"tool_result","tool_use_id":%q,"content":[%s]}`, call, result)
}

func (s *story) update(kind, format string, args ...any) {
	const update = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":%q,"update":{"sessionUpdate":%q,%s}}}`
	s.record(protocol.DirIn, kind, update, s.agentID, kind, fmt.Sprintf(format, args...))
}

func (s *story) record(dir protocol.Dir, kind, format string, args ...any) {
	s.seq, s.now = s.seq+1, s.now+int64(s.between(5, 90))
	s.line(s.log, `{"seq":%d,"at":%d,"dir":%q,"kind":%q,"msg":%s}`, s.seq, s.now, dir, kind, fmt.Sprintf(format, args...))
}

func (s *story) remember(role, format string, args ...any) {
	id := s.id()
	s.line(s.transcript,
		`{"parentUuid":%q,"uuid":%q,"sessionId":%q,"timestamp":%q,"cwd":"/home/dev/project","type":%q,"message":{"role":%[5]q,"content":[%s]}}`,
		s.parent, id, s.agentID, time.UnixMilli(s.now).UTC().Format("2006-01-02T15:04:05.000Z"), role, fmt.Sprintf(format, args...))
	s.parent = id
}

func (s *story) line(w io.Writer, format string, args ...any) {
	n, err := fmt.Fprintf(w, format+"\n", args...)
	s.written += int64(n)
	if err != nil {
		s.size = 0 // the writer reports it when it is flushed
	}
}
