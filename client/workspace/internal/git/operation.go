package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/tree"
)

// An Operation is a merge, rebase, cherry-pick, revert or git am in progress:
// what git needs, besides HEAD and the index, to continue or abort it.
type Operation struct {
	Files []OperationFile   `json:"files,omitempty"` // in order
	Refs  map[string]string `json:"refs,omitempty"`
}

// An OperationFile is a file in the git folder.
type OperationFile struct {
	Path tree.Path `json:"path"`
	ID   string    `json:"id"`
}

var (
	operationFolders = []tree.Path{"rebase-apply", "rebase-merge", "sequencer"}
	operationFiles   = []tree.Path{"MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG"}
	// OperationRefs are the refs of an operation, besides those under rewrittenRefs.
	OperationRefs = []string{"CHERRY_PICK_HEAD", "MERGE_AUTOSTASH", "ORIG_HEAD", "REBASE_HEAD", "REVERT_HEAD"}
)

const (
	rewrittenRefs = "refs/rewritten/"
	// headName holds the branch that is being rebased, which a [Position] has under its portable name.
	headName = "head-name"
	// UpdateRefs lists other branches that a rebase moves at its end. They do not travel, so it does not.
	UpdateRefs tree.Path = "rebase-merge/update-refs"
)

// GitTree returns the checkout's git folder.
func (r *Repo) GitTree() tree.Tree { return tree.Tree{Top: r.GitDir, Format: r.Format} }

// Bisecting reports whether a git bisect is in progress.
func (r *Repo) Bisecting() bool { return tree.Exists(filepath.Join(r.GitDir, "BISECT_LOG")) }

func rebasedBranch(gitDir string) string {
	for _, kind := range []string{"rebase-merge", "rebase-apply"} {
		name, _ := os.ReadFile(filepath.Join(gitDir, kind, headName))
		if branch, ok := strings.CutPrefix(strings.TrimSpace(string(name)), Heads); ok {
			return branch
		}
	}
	return ""
}

// Operation returns what is in progress, and completes HEAD's position with the branch that is being rebased.
func (r *Repo) Operation(ctx context.Context, at Position) (op Operation, _ Position, err error) {
	dir := r.GitTree()
	signs := append([]tree.Path{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"}, operationFolders...)
	inReftable := r.Config["extensions.refstorage"] == "reftable"
	if !inReftable && !slices.ContainsFunc(signs, func(p tree.Path) bool { return tree.Exists(dir.Abs(p)) }) {
		return op, at, nil
	}
	for _, start := range slices.Concat(operationFiles, operationFolders) {
		err = errors.Join(err, filepath.WalkDir(dir.Abs(start), func(path string, d fs.DirEntry, err error) error {
			p, _ := tree.Within(dir.Top, path)
			if err != nil || !d.Type().IsRegular() || !isOperationFile(p) {
				return tree.IgnoreMissing(err)
			}
			e, err := dir.Look(p)
			op.Files = append(op.Files, OperationFile{p, e.ID})
			return err
		}))
	}
	var refsErr error
	op.Refs, refsErr = r.Lookup(ctx, "commit", OperationRefs)
	if err = cmp.Or(err, refsErr); err != nil || op.Name() == "" {
		return Operation{}, at, err
	}
	labels, err := r.Refs(ctx, rewrittenRefs)
	for label, id := range labels {
		op.Refs[rewrittenRefs+label] = id
	}
	if branch := rebasedBranch(r.GitDir); err == nil && branch != "" && at.Branch == "" {
		if at.Rebasing, err = r.Commit(ctx, Heads+branch); at.Rebasing != "" {
			at.Branch = branch
		}
	}
	return op, at, err
}

func isOperationFile(p tree.Path) bool {
	name := filepath.Base(string(p))
	return p.Valid() && p.Fold() != UpdateRefs.Fold() && tree.Path(name).Fold() != headName &&
		(slices.Contains(operationFiles, p) || slices.Contains(operationFolders, p.Parent()))
}

// Name returns the git command that continues the operation, or "" for none.
func (op Operation) Name() string {
	has := func(prefix string) bool {
		return slices.ContainsFunc(op.Files, func(f OperationFile) bool { return strings.HasPrefix(string(f.Path), prefix) })
	}
	switch {
	case has("rebase-apply/applying"):
		return "am"
	case has("rebase-"):
		return "rebase"
	case has("MERGE_HEAD"):
		return "merge"
	case op.Refs["REVERT_HEAD"] != "":
		return "revert"
	case op.Refs["CHERRY_PICK_HEAD"] != "" || has("sequencer/"):
		return "cherry-pick"
	}
	return ""
}

// Equal reports whether two operations have come equally far.
func (op Operation) Equal(other Operation) bool {
	return slices.Equal(op.Files, other.Files) && maps.Equal(op.Refs, other.Refs)
}

// Valid checks an operation from another machine.
func (op Operation) Valid(format tree.Format) bool {
	for name, id := range op.Refs {
		known := slices.Contains(OperationRefs, name) || strings.HasPrefix(name, rewrittenRefs) && ValidRefName(name)
		if !known || !format.ValidIDs(id) {
			return false
		}
	}
	return !slices.ContainsFunc(op.Files, func(f OperationFile) bool { return !isOperationFile(f.Path) || !format.ValidIDs(f.ID) })
}

// HeadNameFile returns the file in which a rebase names its branch, and its content.
// For any other operation the path is "".
func (op Operation) HeadNameFile(at Position) (tree.Path, []byte) {
	i := slices.IndexFunc(op.Files, func(f OperationFile) bool { return strings.HasPrefix(string(f.Path), "rebase-") })
	if op.Name() != "rebase" {
		return "", nil
	} else if at.Rebasing == "" {
		return op.Files[i].Path.Parent().Join(headName), []byte("detached HEAD\n")
	}
	return op.Files[i].Path.Parent().Join(headName), []byte(Heads + at.Branch + "\n")
}

// commitLine finds the commits at the start of a line, or behind the verb of a to-do list.
var commitLine = regexp.MustCompile(`(?m)^(?:[a-z]+ (?:-[Cc] )?)?([0-9a-f]{4,64})\b(?: ([0-9a-f]{40,64})$)?`)

// Commits returns the commits that the operation's files and refs name.
func (r *Repo) Commits(ctx context.Context, op Operation) ([]string, error) {
	names := slices.Collect(maps.Values(op.Refs))
	for _, f := range op.Files {
		content, err := os.ReadFile(r.GitTree().Abs(f.Path))
		if tree.IgnoreMissing(err) != nil {
			return nil, err
		}
		for _, m := range commitLine.FindAllSubmatch(content, -1) {
			names = append(names, string(m[1]), cmp.Or(string(m[2]), string(m[1])))
		}
	}
	found, err := r.Lookup(ctx, "commit", names)
	return slices.Compact(slices.Sorted(maps.Values(found))), err
}

var (
	harmlessStep = regexp.MustCompile(
		`^\s*($|#|(p|pick|r|reword|e|edit|s|squash|f|fixup|d|drop|l|label|t|reset|m|merge|b|break|revert|noop)(\s|$))`)
	ownLabel        = regexp.MustCompile(`^` + rewrittenRefs)
	builtInStrategy = regexp.MustCompile(`^(ort|recursive|resolve|octopus|ours|subtree)?\s*$`)
	harmlessOption  = regexp.MustCompile(`^\s*($|\[options\]\s*$|(no-commit|edit|allow-[a-z-]+|[a-z]+-redundant-commits|signoff|record-origin|mainline|default-msg-cleanup) = \w+\s*$)`)
)

// Disarm returns an operation's file without what could make git run a program,
// delete a branch or write outside the checkout, when the person continues.
func Disarm(p tree.Path, content []byte) []byte {
	keepLines := func(harmless *regexp.Regexp) (kept []byte) {
		for line := range bytes.Lines(content) {
			if !harmless.Match(line) {
				kept = append(kept, "# "...)
			}
			kept = append(kept, line...)
		}
		return kept
	}
	switch strings.TrimRight(filepath.Base(p.Fold()), ". ") {
	case "git-rebase-todo", "todo":
		return keepLines(harmlessStep)
	case "refs-to-delete":
		return keepLines(ownLabel)
	case "opts":
		return keepLines(harmlessOption)
	case "strategy":
		if !builtInStrategy.Match(content) {
			return []byte("recursive\n")
		}
	case "apply-opt":
		return []byte("\n")
	}
	return content
}
