package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A gitMerge has git merge a checkout with its stand-in, out of the person's sight:
// the commits of the two, and then their files. The survey then plans for the
// result, as if that had arrived. Uncommitted work stays uncommitted.
type gitMerge struct {
	survey *survey
	theirs string // the stand-in
	dir    string // for scratch files

	ours, arriving map[tree.Path]state.Change // the uncommitted work that takes part
	blobs          *blobs.Writer
	resolved       []tree.Path // in conflict between the commits, but not between the files
}

// Labels of conflict markers.
const (
	ourLabel   = "this checkout"
	theirLabel = "the chat"
)

// replan returns the paths that git leaves in conflict.
func (m *gitMerge) replan(ctx context.Context, why swap.Obstacle) (conflicts []string, err error) {
	switch here, want := m.survey.here, m.survey.want; {
	case want.Operation.Name() != "":
		return nil, swap.Obstaclef("%s, and a git %s is in progress in %s", why, want.Operation.Name(), tree.Show(m.theirs))
	case here.Operation.Name() != "" || here.Head == "" || want.Head == "":
		return nil, why
	case here.Branch != want.Branch:
		return nil, swap.Obstaclef("it is at %s, and the chat at %s", describePosition(here.Position), describePosition(want.Position))
	}
	m.ours, m.arriving = map[tree.Path]state.Change{}, m.survey.want.ByPath()
	var own, unknown []tree.Path // own files stay in place of the chat's
	for _, r := range m.survey.rows {
		at := r.here
		if r.unknownOnSource && !r.baseKnows() {
			unknown = append(unknown, at.Path)
		}
		switch _, isApart := m.survey.apart[at.Path]; {
		case at.Index.Unmerged() || r.arriving.Index.Unmerged():
			return nil, swap.Obstaclef("%s has an unresolved conflict", tree.Show(at.Path))
		case at.Work.Exists() && !at.Index.Tracked() && (isApart || r.arriving.Ignored && !r.inBase): // the checkout's own
			if r.arriving.Work.Exists() && !state.SameWork(at.Change, r.arriving) {
				own = append(own, at.Path)
			}
			delete(m.arriving, at.Path)
		case at.uncommitted():
			m.ours[at.Path] = at.Change
		}
	}
	if err := os.MkdirAll(m.dir, durable.DirMode); err != nil {
		return nil, err
	}
	file := filepath.Join(m.dir, "blobs")
	if m.blobs, err = blobs.Create(file, nil); err != nil {
		return nil, err
	}
	defer m.blobs.Close()
	merged, conflicts, err := m.merge(ctx)
	if err != nil {
		return nil, err
	}
	refs, err := m.blobs.Finish()
	if err = errors.Join(err, m.survey.content.Blobs.Load(file, refs)); err != nil {
		return nil, err
	}
	before := m.survey.here
	for _, p := range slices.Sorted(maps.Keys(m.ours)) {
		before.Changes = append(before.Changes, m.ours[p])
	}
	m.survey.base, m.survey.want.State, m.survey.lent = &state.Named{State: before}, merged, true
	err = m.survey.plan(ctx)
	for _, p := range slices.Concat(own, unknown) { // the merged state does not show that these stand apart
		m.survey.apart[p] = state.Apart{Path: p}
	}
	noted := tree.SetOf(m.survey.kept)
	m.survey.noteKept(slices.DeleteFunc(own, func(p tree.Path) bool { return noted[p] }))
	if len(m.resolved) > 0 {
		m.survey.notes = append(m.survey.notes, "Only the commits conflict in these, and the files have both sides' changes already: "+m.survey.list(m.resolved)+".")
	}
	return conflicts, err
}

func (m *gitMerge) merge(ctx context.Context) (merged state.State, conflicts []string, err error) {
	merged.Position = m.survey.here.Position
	index, err := m.mergeCommits(ctx, &merged)
	if err != nil {
		return merged, nil, err
	}
	head, err := m.survey.at.repo.Diff(ctx, "", merged.Head)
	if err != nil {
		return merged, nil, err
	}
	r, err := m.survey.at.repo.NotSparse().WithObjects(filepath.Join(m.dir, "objects")) // uncommitted files stay out of the repository
	if err != nil {
		return merged, nil, err
	}
	files, err := m.mergeFiles(ctx, r)
	if err != nil {
		return merged, nil, err
	}
	paths := tree.SetOf(slices.Concat(keysOf(index), keysOf(head), keysOf(files.index), keysOf(m.ours), keysOf(m.arriving)))
	stages := map[string]tree.Path{}
	for _, p := range slices.Sorted(maps.Keys(paths)) {
		ours, inOurs := m.ours[p]
		c := state.Change{Path: p, Index: m.staged(p, index[p].Staged), Ignored: m.arriving[p].Ignored && !ours.Index.Tracked()}
		file := files.index[p].Staged
		if file.Unmerged() && !c.Ignored {
			c.Index = file
			for _, id := range file.Blobs() {
				stages[id] = p
			}
		}
		if file.Unmerged() || c.Index.Unmerged() {
			conflicts = append(conflicts, tree.Show(m.survey.want.Path.Join(p)))
		}
		if c.Index.Unmerged() && !file.Unmerged() {
			m.resolved = append(m.resolved, p)
		}
		// Where ours meets a deletion, git writes nothing: it takes ours to be on disk.
		unwritten := file.Unmerged() && !tree.Exists(files.result.Abs(p))
		switch unchanged := file == files.ours[p].Staged || unwritten; {
		case c.Index == git.Staged{Entry: head[p]} && file == c.Index:
			continue
		case unchanged && inOurs:
			c.Work, c.Filter, c.Raw = ours.Work, ours.Filter, ours.Raw
		case unchanged:
			c.Work = state.Committed(p, files.ours[p].Entry).Work
		default:
			c.Work, err = m.addFile(files.result, p, file)
		}
		if err != nil {
			return merged, nil, err
		}
		merged.Changes = append(merged.Changes, c)
	}
	if len(stages) > 0 { // the index is about to name them
		pack := filepath.Join(m.dir, "pack")
		if _, err = r.WritePack(ctx, pack, git.PackOrder{Blobs: stages}); err == nil {
			err = m.survey.at.repo.TakePack(ctx, pack, nil)
		}
	}
	return merged, conflicts, err
}

func keysOf[V any](m map[tree.Path]V) []tree.Path { return slices.Collect(maps.Keys(m)) }

// staged returns what the index gets at p: what either side has staged, unless
// the commits have brought something newer than that side's HEAD.
func (m *gitMerge) staged(p tree.Path, committed git.Staged) git.Staged {
	i, isRow := m.survey.rowAt(p)
	if !isRow {
		return committed
	}
	r := m.survey.rows[i]
	for _, side := range []struct {
		index git.Staged
		head  tree.Entry
	}{{r.here.Index, r.here.head}, {r.arriving.Index, r.arrivingHead}} {
		if asHead := (git.Staged{Entry: side.head}); side.index != asHead && committed == asHead {
			return side.index
		}
	}
	return committed
}

// mergeCommits gives merged its HEAD, or a merge in progress, and returns the index that goes with it.
func (m *gitMerge) mergeCommits(ctx context.Context, merged *state.State) (map[tree.Path]git.Indexed, error) {
	ours, theirs := m.survey.here.Head, m.survey.want.Head
	r := m.survey.at.repo.NotSparse().WithIndex(filepath.Join(m.dir, "commits.index"))
	ahead, behind, err := m.survey.compareHeads(ctx)
	if err == nil && !ahead && !behind {
		behind, err = m.survey.mayRewrite(ctx, ours, m.survey.want.Branch)
	}
	if err != nil {
		return nil, err
	}
	if behind {
		merged.Head = theirs
	}
	if err := r.Do(ctx, "read-tree", merged.Head); err != nil || ahead || behind {
		index, listErr := r.ListIndex(ctx)
		return index, errors.Join(err, listErr)
	}
	bases, related, err := r.Ask(ctx, "merge-base", "--all", ours, theirs)
	if err != nil || !related {
		return nil, errors.Join(err, swap.Obstacle("it shares no commit with the chat"))
	}
	clean, err := m.mergeTrees(ctx, r, "commits", strings.Fields(bases), ours, theirs)
	if err != nil {
		return nil, err
	}
	const message = "Merge the work of a moved chat\n"
	if clean {
		merged.Head, err = r.CommitIndex(ctx, message, ours, theirs)
	} else {
		merged.Operation.Refs = map[string]string{"ORIG_HEAD": ours}
		for _, f := range [][2]string{{"MERGE_HEAD", theirs + "\n"}, {"MERGE_MODE", ""}, {"MERGE_MSG", message}} {
			content := tree.Blob{ReadCloser: io.NopCloser(bytes.NewBufferString(f[1])), Mode: tree.ModeFile, Size: int64(len(f[1]))}
			e, addErr := m.blobs.Add(content, r.Format, "", nil)
			merged.Operation.Files, err = append(merged.Operation.Files, git.OperationFile{Path: tree.Path(f[0]), ID: e.ID}), errors.Join(err, addErr)
		}
	}
	index, listErr := r.ListIndex(ctx)
	return index, errors.Join(err, listErr)
}

// mergeTrees merges into r's index, which holds ours, and leaves marked files in a folder with the given name.
func (m *gitMerge) mergeTrees(ctx context.Context, r *git.Repo, name string, bases []string, ours, theirs string) (clean bool, err error) {
	r = r.WithWorkTree(filepath.Join(m.dir, name)).With("GITHEAD_"+ours+"="+ourLabel, "GITHEAD_"+theirs+"="+theirLabel)
	if err := os.Mkdir(r.Top, durable.DirMode); err != nil {
		return false, err
	}
	_, clean, err = r.Ask(ctx, slices.Concat([]string{"merge-recursive"}, bases, []string{"--", ours, theirs})...)
	return clean, err
}

// mergedFiles is the merge of both sides' files, as they are on disk.
type mergedFiles struct {
	ours, index map[tree.Path]git.Indexed
	result      tree.Tree // has each file in which the two differ
}

func (m *gitMerge) mergeFiles(ctx context.Context, r *git.Repo) (files mergedFiles, err error) {
	r = r.WithIndex(filepath.Join(m.dir, "files.index"))
	theirs, err := snapshotFiles(ctx, r.WithWorkTree(m.theirs), m.survey.want.Head, m.arriving)
	if err != nil {
		return files, err
	}
	ours, err := snapshotFiles(ctx, r, m.survey.here.Head, m.ours)
	if err != nil {
		return files, err
	}
	base, err := m.snapshotBase(ctx, r.WithIndex(filepath.Join(m.dir, "base.index")))
	if err != nil {
		return files, err
	}
	if files.ours, err = r.ListIndex(ctx); err != nil {
		return files, err
	}
	if _, err := m.mergeTrees(ctx, r, "files", base, ours, theirs); err != nil {
		return files, err
	}
	files.result = tree.Tree{Top: filepath.Join(m.dir, "files"), Format: r.Format}
	files.index, err = r.ListIndex(ctx)
	return files, err
}

// snapshotFiles commits head with the changed files as they are in r's working tree.
func snapshotFiles(ctx context.Context, r *git.Repo, head string, changes map[tree.Path]state.Change) (string, error) {
	var present []tree.Path
	var gone []git.IndexStep
	for p, c := range changes {
		if c.Work.IsBlob() {
			present = append(present, p)
		} else if c.Index.Mode != tree.ModeGitlink {
			gone = append(gone, git.IndexStep{Path: p})
		}
	}
	return commitFiles(ctx, r, head, gone, present)
}

// commitFiles commits head with steps applied, and with the files at paths as they are in r's working tree.
func commitFiles(ctx context.Context, r *git.Repo, head string, steps []git.IndexStep, paths []tree.Path) (string, error) {
	if err := r.Do(ctx, "read-tree", head); err != nil {
		return "", err
	}
	if err := errors.Join(r.UpdateIndex(ctx, steps), r.Add(ctx, paths)); err != nil {
		return "", err
	}
	return r.AsBaton().CommitIndex(ctx, "Files")
}

// snapshotBase commits the state that both sides descend from, as far as its
// content is still known. With no such state it returns the commits that they share.
func (m *gitMerge) snapshotBase(ctx context.Context, r *git.Repo) ([]string, error) {
	if m.survey.base == nil || m.survey.base.Head == "" {
		bases, err := r.Git(ctx, "merge-base", "--all", m.survey.here.Head, m.survey.want.Head)
		return strings.Fields(bases), err
	}
	var ids []string
	for _, c := range m.survey.base.Changes {
		if c.Work.Exists() {
			ids = append(ids, c.Work.ID)
		}
	}
	inGit, err := r.Lookup(ctx, "blob", ids)
	if err != nil {
		return nil, err
	}
	// Kept files are as they were on disk. Git must add them, to convert their line endings as it does each side's.
	r = r.WithWorkTree(filepath.Join(m.dir, "base"))
	if err := os.Mkdir(r.Top, durable.DirMode); err != nil {
		return nil, err
	}
	wiped, content := tree.SetOf(m.survey.wiped), m.survey.ledger.Content(m.survey.base.ID)
	var kept []tree.Path
	var steps []git.IndexStep
	for _, c := range m.survey.base.Changes {
		switch file := filepath.Join(content, c.Work.ID); {
		case wiped[c.Path] || c.Index.Mode == tree.ModeGitlink:
		case c.Work.Exists() && content != "" && tree.Exists(file):
			data, err := os.ReadFile(file)
			if err = errors.Join(err, r.Create(c.Path, c.Work.Mode, bytes.NewReader(data))); err != nil {
				return nil, err
			}
			kept = append(kept, c.Path)
		case !c.Work.Exists() || inGit[c.Work.ID] != "":
			steps = append(steps, git.IndexStep{Path: c.Path, New: git.Staged{Entry: c.Work}})
		}
	}
	base, err := commitFiles(ctx, r, m.survey.base.Head, steps, kept)
	return []string{base}, err
}

// addFile takes the file that the merge has written at p, unless its result there is no file.
func (m *gitMerge) addFile(from tree.Tree, p tree.Path, result git.Staged) (tree.Entry, error) {
	b, err := from.Open(p)
	if err == nil && b.ReadCloser == nil && result.IsBlob() { // it must not pass for a deletion
		err = os.ErrNotExist
	}
	if err != nil {
		return tree.Entry{}, fmt.Errorf("cannot read the merged %q: %w", p, err)
	}
	return m.blobs.Add(b, from.Format, "", nil)
}
