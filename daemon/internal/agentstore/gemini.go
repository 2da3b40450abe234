package agentstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

var gemini = layout{
	name:       "Gemini",
	home:       ".gemini",
	rootVar:    "GEMINI_CLI_HOME",
	rootSuffix: ".gemini",
	parts: []part{
		{label: "gemini-chat", pattern: "tmp/{project}/chats/session-*-{id8}.jsonl"},
		{label: "gemini-subagent", pattern: "tmp/{project}/chats/{id}", folder: true},
		{label: "gemini-output", pattern: "tmp/{project}/tool-outputs/session-{id}", folder: true, landsAs: &geminiKeptOutput},
		geminiKeptOutput,
		{label: "gemini-plan", pattern: "tmp/{project}/{id}", folder: true}, // and tasks
	},
	// Any other id could name a folder that the project's chats share.
	validID: uuidPattern.MatchString,
	project: geminiProject,
	claim:   claimGeminiProject,
	memory: func(s *fileStore, cwd string) string {
		if project := s.likelyProject(cwd); project != "" {
			return filepath.Join(s.root, "tmp", project, "memory")
		}
		return ""
	},
	isChat: func(head []byte, id string) bool { return gjson.GetBytes(head, "sessionId").Str == id },
	edit: func(id string, from, to Origin) edit {
		output, kept := []byte("/tool-outputs/session-"+id), []byte("/tool-outputs/moved-"+id)
		// With these, /rewind takes an edit back.
		oldFile, newFile := []byte(`"filePath":"`+escape(from.Cwd)+"/"), []byte(`"filePath":"`+escape(to.Cwd)+"/")
		record := func(record []byte) []byte {
			if from.Cwd != "" && bytes.Contains(record, oldFile) {
				record = bytes.ReplaceAll(record, oldFile, newFile)
			}
			if bytes.Contains(record, output) { // ReplaceAll always copies
				record = bytes.ReplaceAll(record, output, kept)
			}
			return rescueFirstPrompt(record)
		}
		// Gemini deletes a chat by the age that it records, not by the file's. Its
		// UI would add the sender's directories to the workspace.
		trailer := func() string {
			return `{"$set":{"lastUpdated":` + geminiTime(time.Now()) + `,"directories":[]}}` + "\n"
		}
		return edit{dirs: []dirChange{{from.Dir, to.Dir}}, record: record, trailer: trailer}
	},
	mend:   mendGemini,
	leaves: geminiLeaves,
	former: []part{geminiOldChat},
	disarm: renameEditKeys,
	resume: "gemini --resume",
}

// geminiKeptOutput is out of the way of Gemini's session/load, which deletes the
// chat's own folder of tool output.
var geminiKeptOutput = part{label: "gemini-output", pattern: "tmp/{project}/tool-outputs/moved-{id}", folder: true}

// rescueFirstPrompt removes Gemini's own opening words from a message in which
// it has merged them with the person's first prompt, as it does when it prunes
// long tool output. On load it drops a message that opens so, prompt and all.
func rescueFirstPrompt(record []byte) []byte {
	const parts = `"content":[`
	i := bytes.Index(record, []byte(parts+`{"text":"<session_context>`))
	if i < 0 {
		return record
	}
	start := i + len(parts)
	opening := gjson.GetBytes(record[start-1:], "0").Raw
	if rest, merged := bytes.CutPrefix(record[start+len(opening):], []byte(",")); merged {
		return slices.Concat(record[:start], rest)
	}
	return record
}

// geminiMarker is the file in a project's folders that names their owner.
const geminiMarker = ".project_root"

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// geminiProject picks a name as Gemini does: the one in its registry, else one
// whose marker names cwd, else the first free one made from cwd's last name.
func geminiProject(s *fileStore, cwd string) (string, error) {
	var registry struct {
		Projects map[string]string `json:"projects"`
	}
	data, err := os.ReadFile(filepath.Join(s.root, "projects.json"))
	if unlessAbsent(err) != nil {
		return "", err
	}
	_ = json.Unmarshal(data, &registry) // Gemini too takes a damaged one for empty

	owners := map[string]string{}
	for _, base := range []string{"tmp", "history"} {
		markers, err := glob(s.root, []string{base, "*", geminiMarker})
		if err != nil {
			return "", err
		}
		for _, marker := range markers {
			owner, err := os.ReadFile(filepath.Join(s.root, marker))
			if err != nil {
				return "", err
			}
			if name := filepath.Base(filepath.Dir(marker)); owners[name] == "" || owners[name] == cwd {
				owners[name] = strings.TrimSpace(string(owner))
			}
		}
	}
	if name := registry.Projects[cwd]; filepath.IsLocal(name) && cmp.Or(owners[name], cwd) == cwd {
		return name, nil
	}
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		if owners[name] == cwd {
			return name, nil
		}
	}
	for owner, name := range registry.Projects {
		owners[name] = owner
	}
	slug := cmp.Or(strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(filepath.Base(cwd)), "-"), "-"), "project")
	name := slug
	for n := 1; owners[name] != ""; n++ {
		name = fmt.Sprintf("%s-%d", slug, n)
	}
	return name, nil
}

// claimGeminiProject writes the marker, which Gemini adopts when it next starts.
func claimGeminiProject(s *fileStore, project, cwd string) error {
	marker := filepath.Join(s.root, "tmp", project, geminiMarker)
	if err := durable.MkdirAll(filepath.Dir(marker)); err != nil {
		return err
	}
	err := create(marker, func(f *os.File) error {
		_, err := f.WriteString(cwd)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		owner, err := os.ReadFile(marker)
		if err == nil && strings.TrimSpace(string(owner)) != cwd {
			return fmt.Errorf("%s names another folder: try again", marker)
		}
		return err
	}
	return errors.Join(err, syncTree(marker))
}
