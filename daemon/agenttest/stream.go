package agenttest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// A stream is one answer in a provider's dialect: some text, then the end.
type stream interface {
	text(string)
	end([]toolCall)
}

// openStream begins the answer to a request. If the request wants no stream, it
// answers in full and returns nil.
func openStream(w http.ResponseWriter, r *http.Request, body string) stream {
	w.Header().Set("Content-Type", "text/event-stream")
	model := gjson.Get(body, "model").Str
	var whole json.RawMessage
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages") && gjson.Get(body, "stream").Bool():
		return openAnthropic(events{w}, model)
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodPost:
		return openOpenAI(events{w})
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return geminiStream{events{w}}
	case strings.HasSuffix(path, "/messages"):
		whole = anthropicMessage(model, jsonf(`[{"type":"text","text":%s}]`, Done), "end_turn")
	case strings.HasSuffix(path, ":generateContent"):
		whole = geminiChunk([]json.RawMessage{jsonf(`{"text":"{}"}`)}, "STOP")
	case strings.HasSuffix(path, "/count_tokens"), strings.HasSuffix(path, ":countTokens"):
		whole = jsonf(`{"input_tokens":10,"totalTokens":10}`)
	default:
		http.NotFound(w, r)
		return nil
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(whole) // the agent may have hung up
	return nil
}

// jsonf fills each %s of a JSON template with the encoding of a value.
func jsonf(template string, values ...any) json.RawMessage {
	encoded := make([]any, len(values))
	for i, v := range values {
		data, err := json.Marshal(v)
		if err != nil {
			panic(fmt.Sprintf("agenttest: the arguments of a tool call are not JSON: %v", err))
		}
		encoded[i] = data
	}
	return fmt.Appendf(nil, template, encoded...)
}

// events writes server-sent events.
type events struct{ w http.ResponseWriter }

func (e events) send(data json.RawMessage) {
	if kind := gjson.GetBytes(data, "type").Str; kind != "" {
		fmt.Fprintf(e.w, "event: %s\n", kind)
	}
	fmt.Fprintf(e.w, "data: %s\n\n", data)
	_ = http.NewResponseController(e.w).Flush() // the agent may have hung up
}

type anthropicStream struct {
	events
	blocks int
}

func anthropicMessage(model string, content json.RawMessage, stopReason any) json.RawMessage {
	return jsonf(`{"id":%s,"type":"message","role":"assistant","model":%s,"content":%s,"stop_reason":%s,"usage":{"input_tokens":10,"output_tokens":1}}`,
		newID("msg_"), model, content, stopReason)
}

func openAnthropic(e events, model string) stream {
	e.send(jsonf(`{"type":"message_start","message":%s}`, anthropicMessage(model, jsonf(`[]`), nil)))
	return &anthropicStream{events: e}
}

func (s *anthropicStream) start(block json.RawMessage) {
	s.stop()
	s.send(jsonf(`{"type":"content_block_start","index":%s,"content_block":%s}`, s.blocks, block))
	s.blocks++
}

func (s *anthropicStream) delta(delta json.RawMessage) {
	s.send(jsonf(`{"type":"content_block_delta","index":%s,"delta":%s}`, s.blocks-1, delta))
}

func (s *anthropicStream) stop() {
	if s.blocks > 0 {
		s.send(jsonf(`{"type":"content_block_stop","index":%s}`, s.blocks-1))
	}
}

func (s *anthropicStream) text(text string) {
	if s.blocks == 0 {
		s.start(jsonf(`{"type":"text","text":""}`))
	}
	s.delta(jsonf(`{"type":"text_delta","text":%s}`, text))
}

func (s *anthropicStream) end(calls []toolCall) {
	reason := "end_turn"
	for _, c := range calls {
		reason = "tool_use"
		s.start(jsonf(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, c.id, c.name))
		s.delta(jsonf(`{"type":"input_json_delta","partial_json":%s}`, string(c.arguments)))
	}
	s.stop()
	s.send(jsonf(`{"type":"message_delta","delta":{"stop_reason":%s},"usage":{"output_tokens":2}}`, reason))
	s.send(jsonf(`{"type":"message_stop"}`))
}

type openAIStream struct {
	events
	id, messageID, said string
}

func openOpenAI(e events) stream {
	s := &openAIStream{events: e, id: newID("resp_"), messageID: newID("msg_")}
	s.send(jsonf(`{"type":"response.created","response":{"id":%s}}`, s.id))
	return s
}

func (s *openAIStream) message(event string, content json.RawMessage) {
	s.send(jsonf(`{"type":%s,"item":{"type":"message","role":"assistant","id":%s,"content":%s}}`, event, s.messageID, content))
}

func (s *openAIStream) text(text string) {
	if s.said == "" {
		s.message("response.output_item.added", jsonf(`[]`))
	}
	s.said += text
	s.send(jsonf(`{"type":"response.output_text.delta","delta":%s}`, text))
}

func (s *openAIStream) end(calls []toolCall) {
	if s.said != "" {
		s.message("response.output_item.done", jsonf(`[{"type":"output_text","text":%s}]`, s.said))
	}
	for _, c := range calls {
		var namespace *string
		if c.namespace != "" {
			namespace = &c.namespace
		}
		s.send(jsonf(`{"type":"response.output_item.done","item":{"type":"function_call","call_id":%s,"namespace":%s,"name":%s,"arguments":%s}}`,
			c.id, namespace, c.name, string(c.arguments)))
	}
	s.send(jsonf(`{"type":"response.completed","response":{"id":%s,"usage":{"input_tokens":10,"output_tokens":2,"total_tokens":12}}}`,
		s.id))
}

type geminiStream struct{ events }

func geminiChunk(parts []json.RawMessage, finishReason any) json.RawMessage {
	return jsonf(`{"candidates":[{"content":{"role":"model","parts":%s},"finishReason":%s}],"usageMetadata":{"promptTokenCount":10,"totalTokenCount":12}}`,
		parts, finishReason)
}

func (s geminiStream) text(text string) {
	s.send(geminiChunk([]json.RawMessage{jsonf(`{"text":%s}`, text)}, nil))
}

func (s geminiStream) end(calls []toolCall) {
	parts := []json.RawMessage{jsonf(`{"text":""}`)}
	for _, c := range calls {
		parts = append(parts, jsonf(`{"functionCall":{"name":%s,"args":%s}}`, c.name, c.arguments))
	}
	s.send(geminiChunk(parts, "STOP"))
}
