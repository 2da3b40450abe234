package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
)

// agentConfig lists the files and folders, at any depth, through which a
// checkout can make an agent or a shell run programs.
var agentConfig = []string{".claude", ".mcp.json", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc", ".envrc"}

func isAgentConfig(p treePath) bool {
	return p.anyPart(func(part string) bool { return slices.Contains(agentConfig, part) })
}

// A held is the agent configuration that a chat brought from an untrusted
// machine. The new files lie beside the record, for the person to read.
type held struct {
	Top    string       `json:"top"`
	Tag    string       `json:"tag"`
	Format objectFormat `json:"format"`
	Steps  []fileStep   `json:"steps"`
}

var heldFormat = durable.Format[held]{Name: "baton.workspace.held", Version: 1}

func heldDir(workspaces, chat string) string { return filepath.Join(workspaces, ".held", key(chat)) }
func heldRecord(dir string) string           { return filepath.Join(dir, "held.json") }
func heldFiles(dir string) tree              { return tree{top: filepath.Join(dir, "files")} }

func heldNames(steps []fileStep) []string {
	var names []string
	for _, step := range steps {
		names = append(names, display(string(step.Path)))
	}
	return names
}

// publishHeld replaces what an earlier arrival of the chat set aside.
func (j *journal) publishHeld() error {
	s, dir := j.Swap, heldDir(j.Plan.Workspaces, j.Plan.Chat)
	if old, err := heldFormat.Load(heldRecord(dir)); err == nil && old.Tag == s.Tag {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil || len(s.Held) == 0 {
		return err
	}
	files := heldFiles(dir)
	if err := durable.MkdirAll(files.top); err != nil {
		return err
	}
	for _, step := range s.Held {
		if step.New == (entry{}) {
			continue
		}
		if err := files.mkdirs(step.Path.parent()); err != nil {
			return err
		}
		if err := copyFile(s.newFile(step), files.abs(step.Path)); err != nil {
			return err
		}
	}
	if err := syncTree(dir); err != nil {
		return err
	}
	return heldFormat.Save(heldRecord(dir), held{s.Top, s.Tag, objectFormat(j.Plan.Repository.Format), s.Held})
}

// Held names the changes to agent configuration that were set aside when the
// chat landed, and the folder in which the new files can be read.
func (h Host) Held(chat string) (names []string, folder string, err error) {
	dir := heldDir(h.Workspaces, chat)
	record, err := heldFormat.Load(heldRecord(dir))
	if err != nil {
		return nil, "", ignoreMissing(err)
	}
	return heldNames(record.Steps), heldFiles(dir).top, nil
}

// Accept applies the changes that [Host.Held] names, and returns their names.
// If the person has edited one of those files since, it applies none.
func (h Host) Accept(chat string) ([]string, error) {
	dir := heldDir(h.Workspaces, chat)
	record, err := heldFormat.Load(heldRecord(dir))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	t, files := tree{record.Top, record.Format}, heldFiles(dir)
	var paths []treePath
	var pending []fileStep
	for _, step := range record.Steps {
		now, err := t.look(step.Path)
		if err != nil {
			return nil, err
		}
		if now != step.Old && now != step.New && now != (entry{}) {
			return nil, fmt.Errorf("%q has changed since the chat arrived: merge the chat's version from %q by hand, or move yours away and accept again",
				t.abs(step.Path), files.top)
		}
		paths = append(paths, step.Path)
		if now != step.New {
			step.Old = now
			pending = append(pending, step)
		}
	}
	for _, step := range pending {
		if step.Old != (entry{}) {
			if err := os.Remove(t.abs(step.Path)); err != nil {
				return nil, err
			}
		}
	}
	tmp := filepath.Join(t.top, ".baton-"+record.Tag+".accept")
	for _, step := range pending {
		if step.New == (entry{}) {
			continue
		}
		if err := errors.Join(os.RemoveAll(tmp), copyFile(files.abs(step.Path), tmp), syncAll([]string{tmp})); err != nil {
			return nil, err
		}
		if err := t.place(tmp, step.Path); err != nil {
			return nil, errors.Join(err, os.Remove(tmp))
		}
	}
	if err := t.syncParents(paths); err != nil {
		return nil, err
	}
	return heldNames(record.Steps), durable.RemoveAll(dir)
}
