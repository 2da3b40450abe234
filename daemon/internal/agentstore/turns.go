package agentstore

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// agentsWords open the messages that agents write in the person's name.
var agentsWords = []string{
	"<task-notification>",
	"<local-command-",
	"<bash-stdout>",
	"[Request interrupted by user",
	"This session is being continued from a previous conversation",
	"<state_snapshot>",
	"[Function Response:",
}

// Typed returns what the person typed of a message that an agent stores or
// replays as theirs. It is empty if the agent wrote all of it.
func Typed(message string) string {
	message = strings.TrimSpace(message)
	if strings.HasPrefix(message, "<session_context>") { // Gemini may merge the first prompt with this
		_, rest, _ := strings.Cut(message, "</session_context>")
		message = strings.TrimSpace(rest)
	}
	if slices.ContainsFunc(agentsWords, func(words string) bool { return strings.HasPrefix(message, words) }) {
		return ""
	}
	return message
}

// typedText joins what the person typed of a message's blocks.
func typedText(blocks gjson.Result) string {
	var texts []string
	for _, block := range blocks.Array() {
		if block.IsObject() {
			block = block.Get("text")
		}
		if text := Typed(block.Str); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

// isUserRecord spares most records the parsing.
func isUserRecord(record []byte) bool {
	return bytes.Contains(record, []byte(`"type":"user"`)) && gjson.GetBytes(record, "type").Str == "user"
}

// claudePrompt returns the text of a record in which the person speaks.
func claudePrompt(record []byte) (text string, ok bool) {
	if !isUserRecord(record) {
		return "", false
	}
	f := gjson.GetManyBytes(record, "isMeta", "isSidechain", "origin.kind", "message.content")
	if f[0].Bool() || f[1].Bool() || f[2].Exists() && f[2].Str != "human" {
		return "", false
	}
	text = typedText(f[3])
	return text, text != "" || f[3].Get("0.type").Str == "image"
}

func isClaudeTurn(record []byte) bool {
	_, prompt := claudePrompt(record)
	return prompt || bytes.HasPrefix(record, []byte(`{"type":"last-prompt"`)) && gjson.GetBytes(record, "rewound").Bool()
}

func isCodexTurn(record []byte) bool {
	if gjson.GetBytes(record, "type").Str != "event_msg" {
		return false
	}
	event := gjson.GetBytes(record, "payload")
	return slices.Contains([]string{"user_message", "thread_rolled_back"}, event.Get("type").Str) || event.Get("item.type").Str == "UserMessage"
}

func isGeminiTurn(record []byte) bool {
	return bytes.HasPrefix(record, []byte(`{"$rewindTo"`)) || isUserRecord(record) && typedText(gjson.GetBytes(record, "content")) != ""
}
