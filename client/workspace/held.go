package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A held is the agent configuration that a chat brought from an untrusted
// machine. The new files lie beside the record, for the person to read.
type held struct {
	Top    string      `json:"top"`
	Tag    string      `json:"tag"`
	Format tree.Format `json:"format"`
	Steps  []heldFile  `json:"steps"`
}

// A heldFile is a step that waits for the person's consent. Name, Root and Format
// default to the step's path and to those of its record.
type heldFile struct {
	swap.File
	Name   tree.Path   `json:"name,omitempty"`
	Root   string      `json:"root,omitempty"`
	Format tree.Format `json:"format,omitempty"`
	InGit  bool        `json:"inGit,omitempty"` // of an operation in progress
	At     string      `json:"at,omitempty"`    // where the new file is until the chat has landed
}

var heldFormat = durable.Format[held]{Name: "baton.workspace.held", Version: 2}

func (h Host) heldDir(chat string) string { return h.records("held", key(chat)) }
func heldRecord(dir string) string        { return filepath.Join(dir, "held.json") }
func heldFiles(dir string) tree.Tree      { return tree.Tree{Top: filepath.Join(dir, "files")} }

func (f heldFile) name() tree.Path { return cmp.Or(f.Name, f.Path) }

func heldNames(steps []heldFile) (names []string) {
	for _, step := range steps {
		names = append(names, tree.Show(step.name()))
	}
	return names
}

// publishHeld replaces what an earlier arrival of the chat set aside.
func (j *journal) publishHeld() error {
	dir := j.host.heldDir(j.Plan.Chat)
	if old, err := heldFormat.Load(heldRecord(dir)); err == nil && old.Tag == j.Plan.Tag || j.Plan.Chat == "" {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil || len(j.Held) == 0 {
		return err
	}
	files := heldFiles(dir)
	if err := durable.MkdirAll(files.Top); err != nil {
		return err
	}
	for i, step := range j.Held {
		if j.Held[i].At = ""; step.New.Exists() {
			if err := files.Copy(step.At, step.name()); err != nil {
				return err
			}
		}
	}
	if err := (tree.Tree{Top: dir}).Sync(); err != nil {
		return err
	}
	return heldFormat.Save(heldRecord(dir), held{j.Landings[0].Top, j.Plan.Tag, j.Held[0].Format, j.Held})
}

// moveHeld points what is set aside for one checkout at another.
func (h Host) moveHeld(from, to string) error {
	chats, _ := os.ReadDir(h.records("held")) // missing until something is set aside
	for _, chat := range chats {
		file := heldRecord(h.records("held", chat.Name()))
		record, err := heldFormat.Load(file)
		if err != nil || record.Top != from {
			continue
		}
		record.Top = to
		for i, step := range record.Steps {
			if nested, ok := tree.Within(from, step.Root); ok && !step.InGit {
				record.Steps[i].Root = filepath.Join(to, string(nested))
			}
		}
		if err := heldFormat.Save(file, record); err != nil {
			return err
		}
	}
	return nil
}

// Held names the changes to agent configuration that were set aside when the
// chat landed, and the folder in which the new files can be read.
func (h Host) Held(chat string) (names []string, folder string, err error) {
	dir := h.heldDir(chat)
	record, err := heldFormat.Load(heldRecord(dir))
	if err != nil {
		return nil, "", tree.IgnoreMissing(err)
	}
	return heldNames(record.Steps), heldFiles(dir).Top, nil
}

// Accept applies the changes that [Host.Held] names, and returns their names.
// If the person has edited one of those files since, it applies none.
func (h Host) Accept(chat string) ([]string, error) {
	dir := h.heldDir(chat)
	record, err := heldFormat.Load(heldRecord(dir))
	if err != nil {
		return nil, tree.IgnoreMissing(err)
	}
	swaps := map[tree.Tree]*swap.Swap{}
	content := swap.Content{Modes: map[tree.Path]os.FileMode{}}
	for _, step := range record.Steps {
		root := tree.Tree{Top: cmp.Or(step.Root, record.Top), Format: cmp.Or(step.Format, record.Format)}
		now, err := root.Look(step.Path)
		switch {
		case err != nil:
			return nil, err
		case now == step.New || step.InGit && !now.Exists(): // that operation has ended
			continue
		case now != step.Old && now.Exists():
			return nil, fmt.Errorf("%q has changed since the chat arrived: merge the chat's version from %q by hand, or move yours away and accept again",
				root.Abs(step.Path), heldFiles(dir).Top)
		}
		if step.Old = now; step.New.Exists() {
			if step.Source.Literal, content.Modes[step.Path], err = readHeld(dir, step); err != nil {
				return nil, err
			}
		}
		if swaps[root] == nil {
			swaps[root] = swap.New(root, nil, record.Tag, dir)
		}
		swaps[root].Files = append(swaps[root].Files, step.File)
	}
	ctx := context.Background() // with no repository, a swap runs no program
	for _, s := range swaps {
		_, err := s.Prepare(ctx, content, nil)
		if err == nil {
			if err = s.Apply(ctx, nil, ""); err != nil {
				err = errors.Join(err, s.Revert(ctx, nil))
			}
		}
		if err := errors.Join(err, s.Tidy(nil)); err != nil {
			return nil, err
		}
	}
	return heldNames(record.Steps), durable.RemoveAll(dir)
}

func readHeld(dir string, step heldFile) ([]byte, os.FileMode, error) {
	b, err := heldFiles(dir).Open(step.name())
	if err != nil || b.ReadCloser == nil {
		return nil, 0, errors.Join(fmt.Errorf("%q is gone", heldFiles(dir).Abs(step.name())), err)
	}
	defer b.Close()
	data, err := io.ReadAll(b)
	return data, b.Info.Mode().Perm(), err
}
