package agentstore

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

// Claude Code takes a chat's folder from the last record of each of two types.
// "relocated" says where the chat is listed. "worktree-state" binds it to a git
// worktree, in which it resumes whatever folder it is started in.

// claudeWorktrees is where in a checkout Claude Code makes its worktrees.
const claudeWorktrees = ".claude/worktrees"

func (c checkout) isClaudes() bool { return isInside(filepath.Join(c.main, claudeWorktrees), c.top) }

// claudeFolder returns where a chat that was in cwd works now. When Claude Code
// enters or leaves a worktree, it files the transcript under the new folder.
func claudeFolder(transcript, cwd string) (string, error) {
	if main, _, in := strings.Cut(cwd, "/"+claudeWorktrees+"/"); in {
		if _, err := os.Stat(cwd); absent(err) { // the person has removed the worktree
			return main, nil
		}
	}
	if filepath.Base(filepath.Dir(transcript)) == claudeProject(resolved(cwd)) {
		return cwd, nil
	}
	tail, err := searchTail(transcript, `"relocatedCwd":"`, `"cwd":"`)
	// A chat can also be resumed in another folder without being filed there.
	folder, last := lastString(tail, "relocatedCwd"), lastString(tail, "cwd")
	if validDir(folder) && folder != resolved(cwd) && isInside(folder, last) && checkoutOf(folder).top == checkoutOf(last).top {
		return folder, err
	}
	return cwd, err
}

// A binding is what a "worktree-state" record says of the chat's worktree.
type binding struct {
	OriginalCwd    string `json:"originalCwd"` // where ExitWorktree goes
	PreEnterCwd    string `json:"preEnterOriginalCwd"`
	Path           string `json:"worktreePath"`
	Name           string `json:"worktreeName"`
	Branch         string `json:"worktreeBranch,omitempty"`
	OriginalBranch string `json:"originalBranch,omitempty"`
	OriginalCommit string `json:"originalHeadCommit,omitempty"`
	SessionID      string `json:"sessionId"`
	// Existing keeps ExitWorktree from removing the worktree and its branch.
	Existing bool `json:"enteredExisting,omitempty"`
}

// A relocation reads an arriving transcript, and writes the records that move
// it to cwd. It takes no folder from the sender on trust.
type relocation struct {
	id, cwd string
	bound   bool     // the chat arrives in a worktree of its own
	former  *binding // its last binding to cwd, if it has been here before
}

func (r *relocation) read(record []byte) {
	if !bytes.HasPrefix(record, []byte(`{"type":"worktree-state"`)) {
		return
	}
	var b *binding
	r.bound = json.Unmarshal([]byte(gjson.GetBytes(record, "worktreeSession").Raw), &b) == nil && b != nil
	if r.bound && b.Path == r.cwd {
		r.former = b
	}
}

func (r *relocation) records() string {
	state, _ := json.Marshal(r.binding()) // strings always encode
	return `{"type":"worktree-state","worktreeSession":` + string(state) + `,"sessionId":"` + r.id + "\"}\n" +
		`{"type":"relocated","sessionId":"` + r.id + `","relocatedCwd":"` + escape(r.cwd) + "\"}\n"
}

// binding is nil unless cwd is a linked worktree: Claude Code refuses to resume
// a chat that is bound to any other folder.
func (r *relocation) binding() *binding {
	c := checkoutOf(r.cwd)
	if !r.bound && r.former == nil || !c.isLinked() || c.top != r.cwd || checkoutOf(c.main).top != c.main {
		return nil
	}
	b := binding{OriginalCwd: c.main, Path: c.top, Name: filepath.Base(c.top), Branch: c.branch, SessionID: r.id, Existing: true}
	if f := r.former; f != nil {
		b.Name, b.OriginalBranch, b.OriginalCommit = f.Name, f.OriginalBranch, f.OriginalCommit
		b.Existing = f.Existing || f.Branch != c.branch || !c.isClaudes()
		if isInside(c.main, resolved(f.OriginalCwd)) {
			b.OriginalCwd = f.OriginalCwd
		}
	}
	b.PreEnterCwd = b.OriginalCwd
	return &b
}

// fileMover returns an edit of the fields from which Claude Code learns which
// files a chat has seen. It reads those again after a compaction, and must not
// find the copies in the old folder. Paths in prose stay as they are.
func fileMover(from, to Origin) func(record []byte) []byte {
	// In a chat that works in the home folder, such paths also lead into the store.
	if !validDir(from.Cwd) || from.Cwd == to.Cwd || isInside(from.Cwd, from.Dir) {
		return func(record []byte) []byte { return record }
	}
	before, after := []byte(`":"`+escape(from.Cwd)+"/"), []byte(`":"`+escape(to.Cwd)+"/")
	return func(record []byte) []byte {
		if !bytes.Contains(record, before) { // ReplaceAll always copies
			return record
		}
		for _, field := range []string{`"file_path`, `"notebook_path`, `"filePath`, `"filename`} {
			record = bytes.ReplaceAll(record, append([]byte(field), before...), append([]byte(field), after...))
		}
		return record
	}
}

// refileSubagents gives each subagent that has a worktree of its own the same
// one in this machine's repository, for when it is resumed.
func refileSubagents(prepared, cwd string) error {
	const field = "worktreePath"
	files, err := glob(prepared, []string{"subagents", "*.meta.json"})
	if err != nil {
		return err
	}
	for _, rel := range files {
		meta, err := readHead(filepath.Join(prepared, rel), headerSize)
		if old := gjson.GetBytes(meta, field).Str; err == nil && old != "" {
			worktree := filepath.Join(checkoutOf(cwd).main, claudeWorktrees, filepath.Base(filepath.Clean("/"+old)))
			// A new file, because the prepared one may be a link to the bundle's.
			err = durable.WriteFile(filepath.Join(prepared, rel), setField(meta, field, `"`+escape(worktree)+`"`))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
