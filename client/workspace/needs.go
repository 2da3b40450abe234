package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Needs are what a checkout needs on another machine, besides what git knows of.
type Needs struct {
	Include []string `json:"include,omitempty"` // see [Departure]
	Setup   string   `json:"setup,omitempty"`   // a command for sh
}

var needsFormat = durable.Format[Needs]{Name: "baton.workspace.needs", Version: 1}

// With returns n with more patterns and, unless it is nil, another command. An empty pattern drops those before it.
func (n Needs) With(include []string, setup *string) Needs {
	n.Include = slices.Clone(n.Include)
	for _, pattern := range include {
		// The last pattern that matches decides, so a repeat moves to the end.
		n.Include = slices.DeleteFunc(n.Include, func(earlier string) bool { return pattern == "" || pattern == earlier })
		if pattern != "" {
			n.Include = append(n.Include, pattern)
		}
	}
	if setup != nil {
		n.Setup = strings.TrimSpace(*setup)
	}
	return n
}

// Identity tells a folder from every other, also from an earlier one at its path.
func Identity(dir string) string { return tree.Identity(dir) }

// repositoryOf returns the checkout that holds dir, or else dir as a plain folder.
func (h Host) repositoryOf(ctx context.Context, dir string) (checkout, error) {
	if top := git.TopAbove(dir); top != "" && !h.holdsHome(top) {
		return h.openTop(ctx, top)
	}
	return plainFolder(dir), nil
}

// needsFile is shared by a repository's worktrees, and not by a later clone at its path.
func (h Host) needsFile(c checkout) string {
	shared := c.Top
	if c.repo != nil {
		shared = c.repo.Common
	}
	return h.records("needs", key(tree.Identity(shared))+".json")
}

// Remember stores the needs of the repository, or the plain folder, of dir.
func (h Host) Remember(ctx context.Context, dir string, n Needs) error {
	c, err := h.repositoryOf(ctx, dir)
	if err == nil {
		err = durable.MkdirAll(h.records("needs"))
	}
	if err != nil {
		return err
	}
	return needsFormat.Save(h.needsFile(c), n)
}

// Remembered returns what [Host.Remember] stored, if anything.
func (h Host) Remembered(ctx context.Context, dir string) (Needs, error) {
	if !tree.IsDir(h.records("needs")) {
		return Needs{}, nil
	}
	c, err := h.repositoryOf(ctx, dir)
	if err != nil {
		return Needs{}, ctx.Err() // the move itself says what is wrong with the folder
	}
	n, err := needsFormat.Load(h.needsFile(c))
	return n, tree.IgnoreMissing(err)
}

// A Suggestion is what a repository seems to need. Each pattern is one file.
type Suggestion struct {
	Needs
	Repository string `json:"repository,omitempty"` // the same for all its worktrees
	LockFile   string `json:"lockFile,omitempty"`   // from which the command is known
}

// Suggest looks at the repository of dir. It suggests nothing if its needs are remembered.
func (h Host) Suggest(ctx context.Context, dir string) (s Suggestion, err error) {
	c, err := h.repositoryOf(ctx, dir)
	if err != nil || c.repo == nil {
		return s, ctx.Err() // as in Remembered
	}
	if _, err := os.Stat(h.needsFile(c)); !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	s.Repository = c.repo.Common
	s.LockFile, s.Setup = installer(c.Top, tree.Resolve(dir))
	s.Include, err = neededFiles(ctx, c)
	return s, err
}

// installers are lock files with the commands that install exactly what they list. The first that exists counts.
var installers = [][2]string{
	{"pnpm-lock.yaml", "pnpm install --frozen-lockfile"},
	{"bun.lock", "bun install --frozen-lockfile"},
	{"bun.lockb", "bun install --frozen-lockfile"},
	{"yarn.lock", "yarn install --frozen-lockfile"},
	{"package-lock.json", "npm ci"},
	{"npm-shrinkwrap.json", "npm ci"},
	{"uv.lock", "uv sync --frozen"},
	{"poetry.lock", "poetry install"},
	{"Pipfile.lock", "pipenv sync --dev"},
	{"Gemfile.lock", "bundle install"},
	{"composer.lock", "composer install"},
	{"mix.lock", "mix deps.get"},
	{"Cargo.lock", "cargo fetch --locked"},
	{"go.sum", "go mod download"},
}

// installer finds the lock file that is nearest to dir, on the way up to top.
func installer(top, dir string) (lockFile, command string) {
	for ; tree.Holds(top, dir) && dir != "/"; dir = filepath.Dir(dir) {
		for _, known := range installers {
			if tree.Exists(filepath.Join(dir, known[0])) {
				return known[0], known[1]
			}
		}
	}
	return "", ""
}

// maxSuggested is as many files as a person can be asked to read.
const maxSuggested = 20

var (
	localSettings = regexp.MustCompile(`^(\.env(\..+)?|.+\.env|\.envrc|\.npmrc|\.dev\.vars|local\.properties|local_settings\.py|local\.settings\.json)$`)
	// forProduction keeps a live system's secrets out of a suggestion.
	forProduction = regexp.MustCompile(`(?i)(^|[^a-z])prod(uction)?([^a-z]|$)`)
	patternSign   = regexp.MustCompile(`[\\*?\[]| $`)
)

// neededFiles returns patterns for the ignored files that look like local settings, or that the includeFile lists.
func neededFiles(ctx context.Context, c checkout) (patterns []string, err error) {
	status, err := c.repo.Status(ctx)
	if err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(slices.Clone(status.Ignored), func(p tree.Path) bool {
		return !localSettings.MatchString(path.Base(string(p))) || forProduction.MatchString(string(p))
	})
	if listed := (Departure{}).listedIn(c); len(listed) > 0 {
		more, err := c.repo.Matching(ctx, listed)
		if err != nil {
			return nil, err
		}
		travels := tree.SetOf(status.Untracked)
		files = append(files, slices.DeleteFunc(more, func(p tree.Path) bool { return travels[p] })...)
	}
	for _, p := range files {
		pattern := "/" + patternSign.ReplaceAllString(string(p), `\$0`)
		if !strings.HasSuffix(pattern, "/") && len(patterns) < maxSuggested && !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns, nil
}
