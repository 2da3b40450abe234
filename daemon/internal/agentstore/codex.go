package agentstore

import (
	"context"
	"fmt"
	"slices"

	"baton/daemon/protocol"

	"github.com/tidwall/gjson"
)

// Codex calls a chat a thread, and a file of its records a rollout. Taking back
// a turn, or forking, begins a new rollout that points into an older one for its
// history. Each subagent is a thread of its own. Databases say which rollout is
// current and index it by byte offset, and only they hold a chat's goal.
//
//	codex_rollout.go  finds a chat's rollouts
//	codex_export.go   lists them
//	codex_install.go  joins those of each thread into one
//	codex_aside.go    removes them, and keeps their forks whole
//	codex_server.go   has Codex read and change its databases

// codexFiles is the part of a chat that moves as the files of other agents do.
var codexFiles = layout{
	name:    "Codex",
	home:    ".codex",
	rootVar: "CODEX_HOME",
	parts: []part{
		{label: "codex-rollout", pattern: "sessions/????/??/??/rollout-????-??-??T??-??-??-{id}.jsonl"},
		{label: "codex-image", pattern: "generated_images/{id}", folder: true},
	},
	validID: uuidPattern.MatchString,
	vet:     vetRollout,
	edit:    func(_ string, _, to Origin) edit { return rolloutEdit(to.Cwd) },
	resume:  "codex resume",
}

// codexRest is a folder that exists only in bundles. It holds:
//
//	notes.json                        the chat's name and goal
//	THREAD/base-N.jsonl               what a thread inherits, oldest first
//	THREAD/rollout-TIME-THREAD.jsonl  a subagent's current rollout
var codexRest = part{label: "codex-rest", pattern: "rest/{id}", folder: true}

var codex = func() layout {
	l := codexFiles
	l.parts, l.locate = append(slices.Clone(l.parts), codexRest), currentRollout
	return l
}()

// A codexStore adds to the plain files what is in other rollouts and in databases.
type codexStore struct {
	files *fileStore
	argv  []string
}

func newCodexStore(root string, argv, env []string) *codexStore {
	return &codexStore{&fileStore{layout: &codexFiles, root: root, env: env}, argv}
}

func (s *codexStore) Seed(ctx context.Context, id, aside string, from Origin, bundle string) ([]protocol.BundleFile, error) {
	return s.files.Seed(ctx, id, aside, from, bundle)
}

// Fields of a rollout's header.
const (
	historyMode = "payload.history_mode"
	historyBase = "payload.history_base" // points to the end of what it inherits
)

func vetRollout(header []byte) ([]Warning, error) {
	if mode := gjson.GetBytes(header, historyMode).Str; !slices.Contains([]string{"", "legacy", "paginated"}, mode) {
		return nil, fmt.Errorf("this chat is in the %.40q format of Codex %.40q, and baton knows only \"legacy\" and \"paginated\": upgrade baton",
			mode, gjson.GetBytes(header, "payload.cli_version").Str)
	}
	return nil, nil
}

// rolloutEdit makes a rollout one that inherits nothing and works in cwd.
// Codex accepts the gaps that this leaves in the records' ordinals.
func rolloutEdit(cwd string) edit {
	folder := `"` + escape(cwd) + `"`
	return edit{record: func(record []byte) []byte {
		switch {
		case gjson.GetBytes(record, "type").Str == "session_meta": // the header, which a legacy rollout may repeat
			if gjson.GetBytes(record, historyBase).IsObject() {
				record = setField(setField(record, historyBase, "null"), "ordinal", "0")
			}
			return setField(setField(record, "payload.cwd", folder), "payload.runtime_workspace_roots", "["+folder+"]")
		case isThreadSettings(record) && isWhole(record):
			return nil // Codex would resume in the sender's folder, with the sender's sandbox
		}
		return record
	}}
}

func isThreadSettings(record []byte) bool {
	return gjson.GetBytes(record, "type").Str == "event_msg" && gjson.GetBytes(record, "payload.type").Str == "thread_settings_applied"
}
