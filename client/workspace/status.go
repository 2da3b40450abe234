package workspace

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A status is the result of one scan of a checkout.
type status struct {
	position
	edits      []edit
	untracked  []treePath // a nested repository ends in a slash
	ignored    []treePath // a folder ends in a slash
	submodules []treePath // those that differ from what the index records
	conflicts  []treePath
}

// An edit is a tracked path that differs from HEAD.
type edit struct {
	path   treePath
	head   entry
	index  staged
	onDisk bool
}

// Scans for the two ends of a move. The target looks only at the untracked
// paths that it would write to.
var (
	scanAll     = []string{"--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"}
	scanTracked = []string{"--untracked-files=no", "--ignore-submodules=dirty"}
)

func (r *repo) status(ctx context.Context, scan []string) (status, error) {
	var s status
	out, err := r.git(ctx,
		append([]string{"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"}, scan...)...)
	if err != nil {
		return s, err
	}
	for _, record := range records(out) {
		switch kind, rest, _ := strings.Cut(record, " "); kind {
		case "#":
			if id, ok := strings.CutPrefix(rest, "branch.oid "); ok && id != "(initial)" {
				s.Head = id
			} else if name, ok := strings.CutPrefix(rest, "branch.head "); ok && name != "(detached)" {
				s.Branch = name
			}
		case "?":
			s.untracked = append(s.untracked, treePath(rest))
		case "!":
			s.ignored = append(s.ignored, treePath(rest))
		case "u":
			s.conflicts = append(s.conflicts, treePath(strings.SplitN(rest, " ", 10)[9]))
		case "1":
			s.addEdit(strings.SplitN(rest, " ", 8))
		default:
			return s, fmt.Errorf("unexpected line from git status: %q", record)
		}
	}
	if err := r.markDeletedIntents(ctx, &s); err != nil {
		return s, err
	}
	return s, r.fillIntents(ctx, &s)
}

// fillIntents looks up the entries of git add -N, which git status leaves blank.
func (r *repo) fillIntents(ctx context.Context, s *status) error {
	var paths []treePath
	for _, e := range s.edits {
		if e.index.Intent {
			paths = append(paths, e.path)
		}
	}
	entries, err := r.indexEntries(ctx, paths)
	for i, e := range s.edits {
		if e.index.Intent {
			s.edits[i].index.entry = entries[e.path].entry
		}
	}
	return err
}

// addEdit reads the fields XY, submodule, three modes, two ids and the path.
func (s *status) addEdit(f []string) {
	e := edit{path: treePath(f[7]), head: parseEntry(f[2], f[5]), index: staged{entry: parseEntry(f[3], f[6])}}
	e.onDisk = entry{Mode: f[4]}.isBlob()
	if e.index.Mode == modeGitlink && !e.onDisk {
		if f[0][1] != '.' {
			s.submodules = append(s.submodules, e.path)
		}
		if f[0][0] == '.' {
			return
		}
	}
	e.index.Intent = f[0][1] == 'A' || f[0] == "DD"
	s.edits = append(s.edits, e)
}

// markDeletedIntents finds the files that were added with git add -N and then
// deleted. Git reports them just like empty files that HEAD has.
func (r *repo) markDeletedIntents(ctx context.Context, s *status) error {
	empty := r.format.empty("blob")
	suspects := map[treePath]*edit{}
	var paths []treePath
	for i, e := range s.edits {
		if !e.onDisk && e.head.ID == empty && e.head == e.index.entry {
			suspects[e.path], paths = &s.edits[i], append(paths, e.path)
		}
	}
	if len(paths) > 0 && s.Head != "" {
		out, err := r.git(ctx, append([]string{"ls-tree", "-r", "-z", "--name-only", s.Head}, narrow(paths)...)...)
		if err != nil {
			return err
		}
		for _, committed := range records(out) {
			delete(suspects, treePath(committed))
		}
	}
	for _, e := range suspects {
		e.head, e.index.Intent = entry{}, true
	}
	return nil
}

func parseEntry(mode, id string) entry {
	if mode == "000000" {
		return entry{}
	}
	return entry{mode, id}
}

// narrow returns the arguments that limit a listing to paths. Git compares
// each file with each argument, so with many paths the full listing is faster.
func narrow(paths []treePath) []string {
	if len(paths) > 32 {
		return nil
	}
	args := []string{"--"}
	for _, p := range paths {
		args = append(args, string(p))
	}
	return args
}

// An indexed is an entry as git ls-files shows it.
type indexed struct {
	entry
	hidden bool // assume-unchanged or skip-worktree: git status does not look at the file
}

// indexEntries returns what the index holds at paths, and possibly more.
func (r *repo) indexEntries(ctx context.Context, paths []treePath) (map[treePath]indexed, error) {
	entries := map[treePath]indexed{}
	if len(paths) == 0 {
		return entries, nil
	}
	out, err := r.git(ctx, append([]string{"ls-files", "-z", "-v", "--stage"}, narrow(paths)...)...)
	if err != nil {
		return nil, err
	}
	for _, record := range records(out) {
		info, p, _ := strings.Cut(record, "\t")
		f := strings.Fields(info)
		entries[treePath(p)] = indexed{entry{f[1], f[2]}, f[0] != "H"}
	}
	return entries, nil
}

// untracked lists the files that git neither knows nor ignores, and looks at no other.
func (r *repo) untracked(ctx context.Context) (paths []treePath, err error) {
	out, err := r.git(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	for _, file := range records(out) {
		paths = append(paths, treePath(file))
	}
	return paths, err
}

// A listing is what the index alone tells of a checkout.
type listing struct {
	conflicts  []treePath
	submodules []treePath
	hidden     []treePath // assume-unchanged or skip-worktree
	attributes []treePath // .gitattributes files
}

func (r *repo) list(ctx context.Context) (listing, error) {
	var l listing
	out, err := r.git(ctx, "ls-files", "-z", "-v", "--stage")
	for _, record := range records(out) {
		tag, file, _ := strings.Cut(record, " ")
		info, file, _ := strings.Cut(file, "\t")
		if strings.HasPrefix(info, modeGitlink) {
			l.submodules = append(l.submodules, treePath(file))
		}
		switch p := treePath(file); tag {
		case "H":
		case "M":
			l.conflicts = append(l.conflicts, p)
		default:
			l.hidden = append(l.hidden, p)
		}
		if path.Base(file) == ".gitattributes" {
			l.attributes = append(l.attributes, treePath(file))
		}
	}
	return l, err
}

// diff returns what the commit to holds at each path where it differs from the
// commit from. Either may be "".
func (r *repo) diff(ctx context.Context, from, to string) (map[treePath]entry, error) {
	entries := map[treePath]entry{}
	if from == to {
		return entries, nil
	}
	ends := []string{from, to}
	if i := slices.Index(ends, ""); i >= 0 {
		ends[i] = r.format.empty("tree")
	}
	out, err := r.git(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", ends[0], ends[1], "--")
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(records(out), 2) {
		f := strings.Fields(pair[0])
		entries[treePath(pair[1])] = parseEntry(f[1], f[3])
	}
	return entries, nil
}
