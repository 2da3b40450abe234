// Package git runs the git program, version 2.31 or later, and reads its answers.
//
// Hooks, fsmonitor, submodule recursion and every transport are off. The
// filters in this machine's own configuration run, as they do for the person.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/workspace/internal/tree"
)

// ErrNoRepository means that a folder is in no checkout.
var ErrNoRepository = errors.New("not a git repository")

// A Repo is a git checkout, and the way git is run in it.
type Repo struct {
	tree.Tree        // the working tree, with symlinks resolved
	GitDir    string // this worktree's own git folder
	Common    string // the git folder that all worktrees share
	Config    Config
	env       []string
}

// fixedConfig overrides the person's settings in every git that Baton runs.
var fixedConfig = []string{
	"core.hooksPath", os.DevNull,
	"core.fsmonitor", "",
	"core.fsync", "committed,reference",
	"core.ignoreStat", "false",
	"core.protectHFS", "true",
	"core.safecrlf", "false",
	"submodule.recurse", "false",
	"gc.auto", "0",
	"maintenance.auto", "false",
	// Git LFS has a transport of its own. With these it leaves a pointer where it would download.
	"lfs.url", "file://" + os.DevNull,
	"lfs.skipDownloadErrors", "true",
}

// Env is this process's environment without the variables that could point
// git at another repository, index or program. Config holds names and values.
func Env(config ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasPrefix(name, "GIT_") &&
			!slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}, name)
	})
	env = append(env, "LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_OPTIONAL_LOCKS=0", "GIT_LITERAL_PATHSPECS=1",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_FLUSH=0", "GIT_COMMITTER_NAME=Baton", "GIT_COMMITTER_EMAIL=baton@localhost")
	config = slices.Concat(fixedConfig, config)
	if runtime.GOOS == "darwin" { // git's default, [durable.Cached]: a flush of Baton's own follows
		config = append(config, "core.fsyncMethod", "writeout-only")
	}
	for i := range len(config) / 2 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, config[2*i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, config[2*i+1]))
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(config)/2))
}

// At returns a way to run git in a folder that need not be a checkout.
func At(dir string) *Repo { return &Repo{Tree: tree.Tree{Top: dir}, env: Env()} }

// Open finds the checkout that holds dir, an absolute path. Env is added to git's environment.
func Open(ctx context.Context, dir string, env []string) (*Repo, error) {
	// From a subfolder, git would take ordinary files named HEAD, objects and refs
	// for a repository, and obey the config beside them.
	r := At(TopAbove(dir))
	if r.Top == "" {
		return nil, ErrNoRepository
	}
	var g errgroup.Group
	var config Config
	g.Go(func() (err error) { // starting git costs more than either answer
		config, err = r.ReadConfig(ctx)
		return err
	})
	out, err := r.Git(ctx,
		"rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
	if err = cmp.Or(err, g.Wait()); err != nil {
		if text := err.Error(); strings.Contains(text, "not a git repository") || strings.Contains(text, "must be run in a work tree") {
			return nil, ErrNoRepository
		}
		return nil, err
	}
	lines := strings.Split(out, "\n")
	if strings.HasPrefix(out, "--path-format") { // an old git echoes the options it does not know
		return nil, errors.New("this git is too old: install git 2.31 or later, or pass --no-workspace")
	}
	if len(lines) != 4 {
		return nil, fmt.Errorf("the path of %q has a line break: rename the folder, or pass --no-workspace", dir)
	}
	r.Tree = tree.Tree{Top: tree.Resolve(lines[0]), Format: tree.Format(lines[3])}
	r.GitDir, r.Common, r.Config = lines[1], lines[2], config
	var hooksOff []string // git 2.54 and later runs the hooks in its configuration, whatever core.hooksPath says
	for _, name := range config.Sections("hook", "event") {
		hooksOff = append(hooksOff, "hook."+name+".enabled", "false")
	}
	r.env = append(Env(hooksOff...), env...)
	return r, nil
}

// OpenTop is [Open] for a folder that must be the top of its checkout.
func OpenTop(ctx context.Context, dir string, env []string) (*Repo, error) {
	if filepath.IsAbs(dir) && HasRepository(dir) {
		if r, err := Open(ctx, dir, env); err != nil || tree.SameFile(r.Top, tree.Resolve(dir)) {
			return r, err
		}
	}
	return nil, fmt.Errorf("%q: %w", dir, ErrNoRepository)
}

// HasRepository reports, without running git, whether dir looks like the top of a checkout.
func HasRepository(dir string) bool { return tree.Exists(filepath.Join(dir, ".git")) }

// TopAbove returns the nearest folder at or above dir that has a .git, or "".
// The folder dir itself need not exist: another branch may have made it.
func TopAbove(dir string) string {
	if !filepath.IsAbs(dir) {
		return ""
	}
	for dir = tree.Resolve(dir); dir != "/"; dir = filepath.Dir(dir) {
		if HasRepository(dir) {
			return tree.Resolve(dir)
		}
	}
	return ""
}

// ReadConfig returns the settings that git sees in the folder.
func (r *Repo) ReadConfig(ctx context.Context, options ...string) (Config, error) {
	out, err := r.Git(ctx, append([]string{"config", "--list", "-z"}, options...)...)
	config := Config{}
	for _, setting := range records(out) {
		name, value, _ := strings.Cut(setting, "\n")
		config[name] = value
	}
	return config, err
}

// With returns r with more variables in git's environment.
func (r *Repo) With(env ...string) *Repo {
	c := *r
	c.env = slices.Concat(r.env, env)
	return &c
}

// WithIndex returns r with another index file.
func (r *Repo) WithIndex(file string) *Repo { return r.With("GIT_INDEX_FILE=" + file) }

// WithWorkTree returns r with another folder as its working tree.
func (r *Repo) WithWorkTree(dir string) *Repo {
	c := r.With("GIT_DIR="+r.GitDir, "GIT_WORK_TREE="+dir)
	c.Top = dir
	return c
}

// run runs git on streams, either of which may be nil.
func (r *Repo) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.Top, r.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets git remove its locks
	cmd.WaitDelay = time.Minute
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	said := bytes.TrimSpace(stderr.Bytes())
	return fmt.Errorf("git %s in %q: %w: %q", args[0], r.Top, err, said[max(0, len(said)-1000):])
}

// Feed runs git on input, and returns its output without the final newline.
func (r *Repo) Feed(ctx context.Context, input string, args ...string) (string, error) {
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	var out strings.Builder
	err := r.run(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Git runs git, and returns its output without the final newline.
func (r *Repo) Git(ctx context.Context, args ...string) (string, error) {
	return r.Feed(ctx, "", args...)
}

// Do runs git for its effect.
func (r *Repo) Do(ctx context.Context, args ...string) error { return r.run(ctx, nil, nil, args...) }

// Ask runs a git command that says "no" with exit status 1.
func (r *Repo) Ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = r.Git(ctx, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", false, nil
	}
	return out, err == nil, err
}

// records splits the output of a git command that was given -z.
func records(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}

// Lines returns items as git reads them from its input, each behind prefix.
func Lines(prefix string, items []string) string {
	var b strings.Builder
	for _, item := range items {
		b.WriteString(prefix + item + "\n")
	}
	return b.String()
}

// pathList returns paths as git reads them with -z.
func pathList(paths []tree.Path) string {
	var b strings.Builder
	for _, p := range paths {
		b.WriteString(string(p) + "\x00")
	}
	return b.String()
}

// narrow returns the arguments that limit a listing to paths. Git compares
// each file with each argument, so with many paths the full listing is faster.
func narrow(paths []tree.Path) []string {
	if len(paths) > 32 {
		paths = nil
	}
	return append([]string{"--"}, records(pathList(paths))...)
}
