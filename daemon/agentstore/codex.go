package agentstore

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// rolloutName leaves no room for one id to match the end of another.
const rolloutName = "rollout-????-??-??T??-??-??-{id}.jsonl"

var codex = layout{
	name:    "Codex",
	home:    ".codex",
	rootVar: "CODEX_HOME",
	parts:   []part{{label: "codex-rollout", pattern: "sessions/????/??/??/" + rolloutName}},
	strays:  []part{{pattern: "archived_sessions/" + rolloutName}},
	vet:     vetRollout,
	edit:    func(_ string, _, to Origin) edit { return rolloutEdit(to.Cwd) },
	resume:  "codex resume",
}

// A rollout's first record says which of two formats it has. The Codex CLI reads
// both and begins chats in the paginated one. The ACP adapter knows only the
// legacy one: it replays nothing of a paginated chat, and once it has added a
// turn the CLI refuses that chat for good. So Baton converts to legacy.
const (
	historyMode = "payload.history_mode"
	// A paginated fork holds only its own turns, and this points into its parent.
	historyBase = "payload.history_base"
)

func isPaginated(head []byte) bool { return gjson.GetBytes(head, historyMode).Str == "paginated" }

func vetRollout(head []byte) ([]Warning, error) {
	if mode := gjson.GetBytes(head, historyMode).Str; !slices.Contains([]string{"", "legacy", "paginated"}, mode) {
		return nil, fmt.Errorf("this chat is in the %.40q format of Codex %.40q, and baton knows only \"legacy\" and \"paginated\": upgrade baton",
			mode, gjson.GetBytes(head, "payload.cli_version").Str)
	}
	if gjson.GetBytes(head, historyBase).IsObject() {
		return []Warning{warnf(Damaged, "this Codex chat is a fork, and the turns before the fork stayed behind with its parent")}, nil
	}
	return nil, nil
}

// rolloutEdit turns one rollout into the legacy format, and files it under cwd
// unless that is empty.
func rolloutEdit(cwd string) edit {
	header, paginated := true, false
	return edit{record: func(record []byte) []byte {
		switch {
		case header:
			header, paginated = false, isPaginated(record)
			if paginated {
				record = setField(setField(record, historyMode, `"legacy"`), historyBase, "null")
			}
			return setFolder(record, cwd)
		case cwd != "" && isEvent(record, "thread_settings_applied") && isWhole(record):
			// The CLI would resume with the sender's folder and the sender's sandbox.
			return nil
		case paginated:
			return legacyEvent(record)
		}
		return record
	}}
}

func setFolder(header []byte, cwd string) []byte {
	if cwd == "" {
		return header
	}
	quoted := `"` + escape(cwd) + `"`
	return setField(setField(header, "payload.cwd", quoted), "payload.runtime_workspace_roots", "["+quoted+"]")
}

func isEvent(record []byte, kind string) bool {
	const envelope = 200 // bytes, up to the payload's type
	_, after, found := bytes.Cut(record[:min(len(record), envelope)], []byte(`"type":"event_msg","payload":{"type":"`))
	return found && bytes.HasPrefix(after, []byte(kind+`"`))
}

// legacyEvent converts the events that clients replay. What the model is shown
// is the same in both formats.
func legacyEvent(record []byte) []byte {
	kind, text := rolloutMessage(record)
	if kind == "" || !isWhole(record) {
		return record
	}
	return fmt.Appendf(nil, `{"timestamp":"%s","type":"event_msg","payload":{"type":"%s","message":"%s"}}`+"\n",
		escape(gjson.GetBytes(record, "timestamp").Str), kind, escape(text))
}

// rolloutMessage reads a paginated event about a message, and returns its kind
// as the legacy format names it. For any other record the kind is empty.
func rolloutMessage(record []byte) (kind, text string) {
	if !isEvent(record, "item_completed") {
		return "", ""
	}
	item := gjson.GetBytes(record, "payload.item")
	switch item.Get("type").Str {
	case "UserMessage":
		kind = "user_message"
	case "AgentMessage":
		kind = "agent_message"
	default:
		return "", ""
	}
	var texts []string
	for _, t := range item.Get("content.#.text").Array() {
		texts = append(texts, t.Str)
	}
	return kind, strings.Join(texts, "\n")
}
