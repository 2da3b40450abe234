package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"baton/client/workspace/internal/tree"
	"baton/daemon/wait"
)

// A Status is the result of one scan of a checkout.
type Status struct {
	Position
	Edits     map[tree.Path]Edit // the tracked paths that differ from HEAD
	Untracked []tree.Path        // a nested repository ends in a slash
	Ignored   []tree.Path        // a folder ends in a slash
}

// An Edit is what HEAD and the index hold at a path.
type Edit struct {
	Head  tree.Entry
	Index Staged
}

// Status scans the whole checkout, but not its submodules.
func (r *Repo) Status(ctx context.Context) (Status, error) {
	return r.status(ctx, "--untracked-files=all", "--ignored=matching")
}

// TrackedStatus scans tracked files: those at paths and possibly more, or all.
func (r *Repo) TrackedStatus(ctx context.Context, paths ...tree.Path) (Status, error) {
	return r.status(ctx, append([]string{"--untracked-files=no"}, narrow(paths)...)...)
}

func (r *Repo) status(ctx context.Context, options ...string) (Status, error) {
	out, err := r.Git(ctx, append([]string{
		"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty",
	}, options...)...)
	if err != nil {
		return Status{}, err
	}
	s, unsure, err := parseStatus(out, r.Format)
	if err == nil {
		err = r.addOverlooked(ctx, s)
	}
	if err != nil || len(unsure) == 0 {
		return s, err
	}
	index, err := r.Index(ctx, unsure)
	if err != nil {
		return s, err
	}
	committed, err := r.Diff(ctx, "", s.Head, unsure...)
	for _, p := range unsure {
		e := Edit{committed[p], index[p].Staged}
		e.Index.Intent = s.Edits[p].Index.Intent || !e.Head.Exists() && !e.Index.Unmerged()
		s.Edits[p] = e
	}
	return s, err
}

// addOverlooked finds the files of a folder that a looping symlink has replaced,
// which git status takes for unchanged.
func (r *Repo) addOverlooked(ctx context.Context, s Status) error {
	loops := make([]bool, len(s.Untracked))
	_ = wait.Each(len(loops), func(i int) error { // which cannot fail
		_, err := os.Stat(r.Abs(s.Untracked[i]))
		loops[i] = errors.Is(err, syscall.ELOOP)
		return nil
	})
	for i, p := range s.Untracked {
		if !loops[i] {
			continue
		}
		index, err := r.ListIndex(ctx, "--", string(p))
		if err != nil {
			return err
		}
		for file, in := range index {
			if _, known := s.Edits[file]; !known && !in.Hidden {
				s.Edits[file] = Edit{in.Entry, in.Staged}
			}
		}
	}
	return nil
}

// parseStatus also returns the edits whose entries git status leaves out or gets
// wrong: conflicts, and files added with git add -N, which look like empty
// files of HEAD's once they are deleted.
func parseStatus(out string, format tree.Format) (s Status, unsure []tree.Path, err error) {
	s.Edits = map[tree.Path]Edit{}
	for _, record := range records(out) {
		kind, rest, _ := strings.Cut(record, " ")
		switch f := strings.SplitN(rest, " ", 8); {
		case kind == "#":
			if id, ok := strings.CutPrefix(rest, "branch.oid "); ok && id != "(initial)" {
				s.Head = id
			} else if name, ok := strings.CutPrefix(rest, "branch.head "); ok && name != "(detached)" {
				s.Branch = name
			}
		case kind == "?":
			s.Untracked = append(s.Untracked, tree.Path(rest))
		case kind == "!":
			s.Ignored = append(s.Ignored, tree.Path(rest))
		case kind == "u" && strings.Count(rest, " ") >= 9:
			p := tree.Path(strings.SplitN(rest, " ", 10)[9])
			s.Edits[p], unsure = Edit{}, append(unsure, p)
		case kind == "1" && len(f) == 8 && len(f[0]) == 2: // XY, submodule, three modes, two ids, the path
			p, e := tree.Path(f[7]), Edit{parseEntry(f[2], f[5]), Staged{Entry: parseEntry(f[3], f[6])}}
			onDisk := tree.Entry{Mode: f[4]}.IsBlob()
			if e.Index.Mode == tree.ModeGitlink && !onDisk && f[0][0] == '.' {
				continue // the submodule's own HEAD has moved
			}
			e.Index.Intent = f[0][1] == 'A' || f[0] == "DD"
			s.Edits[p] = e
			if e.Index.Intent || !onDisk && e.Head == e.Index.Entry && e.Head.ID == format.Sum("blob", nil) {
				unsure = append(unsure, p)
			}
		default:
			return s, nil, fmt.Errorf("unexpected line from git status: %q", record)
		}
	}
	return s, unsure, nil
}

// Edited returns the paths of the edits, in order.
func (s Status) Edited() []tree.Path { return slices.Sorted(maps.Keys(s.Edits)) }

func parseEntry(mode, id string) tree.Entry {
	if mode == "000000" {
		return tree.Entry{}
	}
	return tree.Entry{Mode: mode, ID: id}
}

// Diff returns what the commit to holds where it differs from the commit from:
// at paths and possibly more, or everywhere. For an empty commit, pass "".
func (r *Repo) Diff(ctx context.Context, from, to string, paths ...tree.Path) (map[tree.Path]tree.Entry, error) {
	entries, empty := map[tree.Path]tree.Entry{}, r.Format.Sum("tree", nil)
	if from == to {
		return entries, nil
	}
	out, err := r.Git(ctx, append([]string{
		"diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", cmp.Or(from, empty), cmp.Or(to, empty),
	}, narrow(paths)...)...)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(records(out), 2) {
		f := strings.Fields(pair[0])
		entries[tree.Path(pair[1])] = parseEntry(f[1], f[3])
	}
	return entries, nil
}

// Matching lists the untracked files that match gitignore patterns, whether or
// not git ignores them. A nested repository ends in a slash.
func (r *Repo) Matching(ctx context.Context, patterns []string) (paths []tree.Path, err error) {
	args := []string{"ls-files", "-z", "--others", "--ignored"}
	for _, pattern := range patterns {
		args = append(args, "--exclude="+pattern)
	}
	out, err := r.Git(ctx, args...)
	for _, file := range records(out) {
		paths = append(paths, tree.Path(file))
	}
	return paths, err
}
