package workspace

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
)

// This file chooses what an untrusted machine may not change without the person's consent.

// isAgentConfig reports whether p lies in a file or folder through which a
// checkout can make an agent or a shell run programs.
func isAgentConfig(p tree.Path) bool {
	return p.HasPart(".claude", ".mcp.json", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc", ".envrc")
}

// holdBack takes the files that need consent out of the swap.
func (s *survey) holdBack(ctx context.Context) error {
	var harmless []swap.File
	for _, f := range s.swap.Files {
		name := s.want.Path.Join(f.Path)
		exposes, err := s.exposes(ctx, f)
		if err != nil {
			return err
		} else if !exposes && !isAgentConfig(name) {
			harmless = append(harmless, f)
			continue
		}
		s.held = append(s.held, heldFile{File: f, Name: name, Root: s.at.Top, Format: s.at.Format})
		s.apart[f.Path] = state.Apart{Path: f.Path, Held: true, Disk: f.Old}
	}
	s.swap.Files = harmless
	return nil
}

// exposes reports whether a step could make the next move send a file that git
// ignores or encrypts now: it drops such a rule, or adds one that overrides it.
func (s *survey) exposes(ctx context.Context, f swap.File) (bool, error) {
	var counts, overrides func(line string) bool
	switch name := path.Base(f.Path.Fold()); {
	case s.fresh || s.at.repo == nil: // it has no secrets yet, or no rules
		return false, nil
	case name == ".gitignore":
		counts = func(line string) bool { return line[0] != '#' }
		overrides = func(line string) bool { return line[0] == '!' }
	case name == ".gitattributes":
		counts = func(line string) bool { return strings.Contains(line, "filter") || strings.Contains(line, "encoding") }
		overrides = counts
	default:
		return false, nil
	}
	if f.New.Exists() && !f.New.IsRegular() || f.Source.Filter != "" { // the rules on disk would not be the ones read here
		return true, nil
	}
	content, err := s.arrivingContent(ctx, f.New.ID)
	before, after := rules(tree.ReadSettings(s.at.Abs(f.Path))), rules(string(content))
	only := func(lines []string, keep func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !keep(line) })
	}
	// The order counts, since the last rule that matches wins.
	return !slices.Equal(only(before, overrides), only(after, overrides)) || !isSubsequence(only(before, counts), after), err
}

// checkCover refuses an untrusted machine a new repository around ignored files,
// since the outer repository's rules would end at it.
func (r *restore) checkCover(ctx context.Context, top tree.Tree, p part) error {
	if !r.journal.Plan.Untrusted || p.Path == "" || top.Top == r.journal.Plan.Fresh {
		return nil
	}
	outer, err := git.Open(ctx, top.Abs(p.Path), r.journal.host.Env)
	if err != nil {
		return err
	}
	ignored, err := outer.Git(ctx, "ls-files", "--others", "--ignored", "--exclude-standard", "--", top.Abs(p.Path))
	if err == nil && ignored != "" {
		return swap.Obstacle("the chat has made a repository around ignored files")
	}
	return err
}

// rules returns the lines of a .gitignore or .gitattributes that are not empty.
func rules(text string) []string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// isSubsequence reports whether all has each of some, in that order.
func isSubsequence(some, all []string) bool {
	for _, line := range all {
		if len(some) > 0 && some[0] == line {
			some = some[1:]
		}
	}
	return len(some) == 0
}

// disarm returns what may land of an untrusted operation's file, or nil if all of it may.
func (s *survey) disarm(ctx context.Context, f git.OperationFile) ([]byte, error) {
	if !s.untrusted {
		return nil, nil
	}
	content, err := s.arrivingContent(ctx, f.ID)
	if safe := git.Disarm(f.Path, content); err == nil && !bytes.Equal(safe, content) {
		return safe, nil
	}
	return nil, err
}

// arrivingContent returns the bytes of a file that must be checked, or none for the id "".
func (s *survey) arrivingContent(ctx context.Context, id string) (content []byte, err error) {
	const limit = 16 << 20
	if id != "" {
		content, err = s.content.Read(ctx, id, limit+1)
	}
	if len(content) > limit {
		return nil, errors.New("a .gitignore, a .gitattributes or the rebase in progress is over 16 MiB: shrink or finish it, or pass --no-workspace")
	}
	return content, err
}
