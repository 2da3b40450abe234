package daemon

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"baton/daemon/agent"
	"baton/daemon/agentstore"
	"baton/daemon/chatlog"
	"baton/daemon/protocol"
)

// briefing returns what the model must hear before the next prompt.
func briefing(m meta, history chatlog.View) (blocks []json.RawMessage, err error) {
	if m.Preamble {
		text, err := preamble(history)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, agent.TextBlock(text))
	}
	if m.MovedFrom != "" && (m.Preamble || !agentstore.AnnouncesFolder(m.Family)) {
		blocks = append(blocks, agent.TextBlock(fmt.Sprintf(
			"<folder_changed>The working directory is now %q. It was %q, and earlier paths under that are now under the new one.</folder_changed>",
			m.Cwd, m.MovedFrom)))
	}
	return blocks, nil
}

// preambleLength is how much of the conversation stands in for a lost memory, in characters.
const preambleLength = 24_000

// preamble returns the end of the conversation in view, for an agent that has not heard it.
func preamble(view chatlog.View) (string, error) {
	var parts []string // newest first
	size, inReply := 0, false
	for e, err := range view.Before(math.MaxInt64) {
		if err != nil {
			return "", err
		}
		var part string
		switch {
		case e.Dir == protocol.DirIn && e.Kind == chatlog.KindAgentChunk:
			part, inReply = e.Msg("params.update.content.text").Str, true
		case e.Is(protocol.KindUserMessage):
			part = "\nuser: " + e.Msg("text").Str
			if inReply {
				part += "\nassistant: "
			}
			inReply = false
		default:
			continue
		}
		parts, size = append(parts, part), size+len(part)
		if size > 4*preambleLength { // enough bytes for any characters
			break
		}
	}
	slices.Reverse(parts)
	text := []rune(strings.Join(parts, ""))
	return "<restored_transcript>\nYour own memory of this conversation is not available. This is how it went, most recently:\n" +
		strings.TrimSpace(string(text[max(len(text)-preambleLength, 0):])) + "\n</restored_transcript>", nil
}
