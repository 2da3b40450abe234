package agenttest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A Role says whose words a [Message] holds.
type Role string

// The roles.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool" // the result of a tool call
)

// A Message is one piece of text that the model was shown.
type Message struct {
	Role Role
	Text string
}

// A Request is what an agent showed the model for one step of a turn, in the
// same shape for every agent.
type Request struct {
	Messages []Message
	// Prompt is the newest prompt that the model has not yet answered. It is
	// empty in a request that only brings a tool's result.
	Prompt string
	Body   string    // as sent
	At     time.Time // when it had arrived

	tools         []tool
	fromCodexExec bool
}

// Has reports whether a message of that role contains text.
func (r Request) Has(role Role, text string) bool {
	return slices.ContainsFunc(r.Messages, func(m Message) bool {
		return m.Role == role && strings.Contains(m.Text, text)
	})
}

// Contains reports whether a message of any role contains text.
func (r Request) Contains(text string) bool {
	return slices.ContainsFunc(r.Messages, func(m Message) bool { return strings.Contains(m.Text, text) })
}

// String abridges the conversation for a failure message.
func (r Request) String() string {
	var b strings.Builder
	for _, m := range r.Messages {
		b.WriteString(string(m.Role) + ": " + strings.ReplaceAll(m.Text[:min(len(m.Text), 300)], "\n", " ") + "\n")
	}
	return b.String()
}

// parseRequest reads Anthropic's Messages, OpenAI's Responses and Gemini's
// generateContent. Their field names do not collide, so one reader serves.
func parseRequest(body string) Request {
	r := Request{Body: body}
	doc := gjson.Parse(body)
	for _, field := range []string{"system", "instructions", "systemInstruction.parts"} {
		r.addParts(System, doc.Get(field))
	}
	for _, field := range []string{"messages", "input", "contents"} {
		for _, m := range doc.Get(field).Array() {
			r.addMessage(m)
		}
	}
	r.addTools("", doc.Get("tools"))
	return r
}

func (r *Request) addMessage(m gjson.Result) {
	role := System
	switch cmp.Or(m.Get("role").Str, m.Get("type").Str) {
	case "user":
		role = User
	case "assistant", "model", "function_call":
		role, r.Prompt = Assistant, ""
	case "function_call_output":
		r.addParts(Tool, m.Get("output"))
	}
	r.addParts(role, m.Get("content"))
	r.addParts(role, m.Get("parts"))
}

func (r *Request) addParts(role Role, parts gjson.Result) {
	for _, p := range parts.Array() {
		text := p.Str
		if p.IsObject() {
			text = p.Get("text").Str
			r.addParts(Tool, p.Get("content"))
			r.addParts(Tool, p.Get("functionResponse.response.@values"))
		}
		if text == "" {
			continue
		}
		r.Messages = append(r.Messages, Message{role, text})
		// What agents add to a prompt comes in tags, such as <system-reminder>.
		if role == User && !strings.HasPrefix(strings.TrimSpace(text), "<") {
			r.Prompt = text
		}
	}
}

func (r *Request) addTools(namespace string, tools gjson.Result) {
	for _, t := range tools.Array() {
		name := t.Get("name").Str
		r.addTools(name, t.Get("tools"))
		r.addTools("", t.Get("functionDeclarations"))
		if name != "" && !t.Get("tools").Exists() {
			r.tools = append(r.tools, tool{namespace, name})
		}
	}
}
