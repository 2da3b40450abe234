package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

// includeFile lists the ignored files that Claude Code and Codex copy into a new
// worktree. Anyone can commit one, so it sends nothing to a cloud machine.
const includeFile = ".worktreeinclude"

// listedIn returns the gitignore patterns in a checkout's includeFile.
func (d Departure) listedIn(c checkout) (patterns []string) {
	if d.ToCloud {
		return nil
	}
	for _, line := range rules(tree.ReadSettings(c.Abs(includeFile))) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" && line[0] != '#' {
			patterns = append(patterns, line)
		}
	}
	return patterns
}

// patternsUnder returns patterns as they apply in the nested repository at dir.
func patternsUnder(dir tree.Path, patterns []string) (inside []string) {
	for _, pattern := range patterns {
		path, negated := strings.CutPrefix(pattern, "!")
		anywhere := strings.HasPrefix(path, "**/") || !strings.Contains(strings.TrimSuffix(path, "/"), "/")
		if rest, under := strings.CutPrefix(strings.TrimPrefix(path, "/"), string(dir)+"/"); under && rest != "" {
			path = "/" + rest
		} else if !anywhere {
			continue
		}
		if negated {
			path = "!" + path
		}
		inside = append(inside, path)
	}
	return inside
}

// matching returns the untracked files that were asked for.
func (s *scan) matching(ctx context.Context) (tree.Set, error) {
	patterns, r := append(s.capture.from.listedIn(s.capture.top), s.capture.from.Include...), s.at.repo
	for i, pattern := range patterns {
		if rest, typedAsPath := strings.CutPrefix(pattern, "./"); typedAsPath {
			patterns[i] = "/" + rest
		}
	}
	if s.part.Path != "" {
		patterns = append(s.capture.from.listedIn(s.at), patternsUnder(s.part.Path, patterns)...)
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	if r == nil { // git reads the patterns for a plain folder too, through a repository of Baton's
		r = git.At(s.capture.tmp("plain"))
		if err := git.Init(ctx, r.Top, tree.SHA1, nil, git.Author{}); err != nil {
			return nil, fmt.Errorf("choosing files by pattern needs git: %w: install it, or drop --include", err)
		}
		r.GitDir = r.Abs(".git")
		r = r.WithWorkTree(s.at.Top)
	}
	paths, err := r.Matching(ctx, patterns)
	return tree.SetOf(slices.DeleteFunc(paths, func(p tree.Path) bool { return strings.HasSuffix(string(p), "/") })), err
}
