package agentstore

import (
	"cmp"
	"path/filepath"

	"github.com/tidwall/gjson"
)

// Abandoned returns the first prompt of each branch of the transcript that the
// model no longer sees, oldest first, given the id of the last prompt that it
// does. Only Claude Code's can branch: each record names the one before it.
func (w *Watch) Abandoned(last string) (prompts []string, err error) {
	s := w.store
	if s.layout != &claude {
		return nil, nil
	}
	rel, err := s.layout.pickTranscript(s.root, w.chat.ID, s.likelyProject(w.chat.Cwd))
	if rel == "" {
		return nil, err
	}
	type node struct{ id, parent, prompt string }
	var nodes []node
	parents := map[string]string{}
	for record, err := range linesOf(filepath.Join(s.root, rel), 0) {
		if err != nil {
			return nil, err
		}
		f := gjson.GetManyBytes(record, "uuid", "parentUuid", "logicalParentUuid", "isSidechain")
		n := node{id: f[0].Str, parent: cmp.Or(f[1].Str, f[2].Str)} // a compaction has only the latter
		if n.id == "" || f[3].Bool() {
			continue
		}
		if text, _ := claudePrompt(record); text != "" && text[0] != '<' { // commands come in tags
			n.prompt = text
		}
		nodes, parents[n.id] = append(nodes, n), n.parent
	}
	seen := map[string]bool{}
	for id := last; id != "" && !seen[id]; id = parents[id] {
		seen[id] = true
	}
	// A branch is followed only as far as its first prompt.
	for _, n := range nodes {
		switch {
		case seen[n.id] || !seen[n.parent]:
		case n.prompt == "":
			seen[n.id] = true
		default:
			prompts = append(prompts, n.prompt)
		}
	}
	return prompts, nil
}
