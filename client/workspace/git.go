package workspace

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
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

var errNoRepository = errors.New("not a git repository")

// A repo is a git checkout, and the way git is run in it.
type repo struct {
	top    string // the working tree, with symlinks resolved
	gitDir string // this worktree's own git folder
	common string // the git folder that all worktrees share
	format objectFormat
	config map[string]string
	env    []string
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
	"fastimport.unpackLimit", "0",
}

// gitEnv is this process's environment without the variables that could point
// git at another repository, index or program.
func gitEnv(config ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		switch name {
		case "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH":
			return false
		}
		return strings.HasPrefix(name, "GIT_")
	})
	env = append(env, "LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_OPTIONAL_LOCKS=0", "GIT_LITERAL_PATHSPECS=1",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_FLUSH=0", "GIT_COMMITTER_NAME=Baton", "GIT_COMMITTER_EMAIL=baton@localhost")
	config = slices.Concat(fixedConfig, config)
	for i := range len(config) / 2 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, config[2*i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, config[2*i+1]))
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(config)/2))
}

// open finds the checkout that holds dir. The person's filters stay on, as
// the source needs them to tell edited files from clean ones.
func open(ctx context.Context, dir string) (*repo, error) {
	r := &repo{top: dir, env: gitEnv(), config: map[string]string{}}
	var g errgroup.Group
	var settings string
	g.Go(func() (err error) { // starting git costs more than either answer
		settings, err = r.git(ctx, "config", "--list", "-z")
		return err
	})
	out, err := r.git(ctx,
		"rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
	if err = cmp.Or(err, g.Wait()); err != nil {
		if text := err.Error(); strings.Contains(text, "not a git repository") || strings.Contains(text, "must be run in a work tree") {
			return nil, errNoRepository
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
	r.top, r.gitDir, r.common, r.format = lines[0], lines[1], lines[2], objectFormat(lines[3])
	for _, setting := range records(settings) {
		name, value, _ := strings.Cut(setting, "\n")
		r.config[name] = value
	}
	r.env = gitEnv(r.hooksOff()...)
	return r, nil
}

// hooksOff returns the settings that turn off the hooks which are defined in the
// configuration. Git 2.54 and later runs those whatever core.hooksPath says.
func (r *repo) hooksOff() (off []string) {
	for name := range r.config {
		if hook, ok := strings.CutSuffix(name, ".event"); ok && strings.HasPrefix(name, "hook.") {
			off = append(off, hook+".enabled", "false")
		}
	}
	return off
}

// Git runs git in a folder of a checkout, without hooks, and returns what it
// prints. The checkout's filters do run, with env added to their environment.
func Git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	r, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	r.top = dir
	return r.with(env...).git(ctx, args...)
}

// openTarget is open with every filter off, so that received attributes
// cannot start a program.
func openTarget(ctx context.Context, dir string) (*repo, error) {
	r, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	off := r.hooksOff()
	for name := range r.config {
		if strings.HasPrefix(name, "filter.") {
			off = append(off, name, "") // no command, and not required
		}
	}
	r.env = gitEnv(off...)
	return r, nil
}

// openTop is openTarget for a folder that must be the top of its checkout.
func openTop(ctx context.Context, dir string) (*repo, error) {
	if !exists(filepath.Join(dir, ".git")) {
		return nil, fmt.Errorf("%q: %w", dir, errNoRepository)
	}
	r, err := openTarget(ctx, dir)
	if err == nil && r.top != resolve(dir) {
		return nil, fmt.Errorf("%q: %w", dir, errNoRepository)
	}
	return r, err
}

// with returns r with more variables in git's environment.
func (r *repo) with(env ...string) *repo {
	c := *r
	c.env = slices.Concat(r.env, env)
	return &c
}

// run runs git on streams, either of which may be nil.
func (r *repo) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.top, r.env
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
	return fmt.Errorf("git %s in %q: %w: %q", args[0], r.top, err, said[max(0, len(said)-1000):])
}

// pipe runs git and hands its output to read as it comes.
func (r *repo) pipe(ctx context.Context, input string, read func(io.Reader) error, args ...string) error {
	pr, pw := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := r.run(ctx, strings.NewReader(input), pw, args...)
		pw.CloseWithError(err)
		done <- err
	}()
	readErr := read(pr)
	pr.Close()
	if err := <-done; readErr == nil {
		return err
	}
	return readErr
}

// feed runs git on input, and returns its output without the final newline.
func (r *repo) feed(ctx context.Context, input string, args ...string) (string, error) {
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	var out strings.Builder
	err := r.run(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (r *repo) git(ctx context.Context, args ...string) (string, error) {
	return r.feed(ctx, "", args...)
}

// ask runs a git command that says "no" with exit status 1.
func (r *repo) ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = r.git(ctx, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", false, nil
	}
	return out, err == nil, err
}

// commit returns the commit that rev names, or "".
func (r *repo) commit(ctx context.Context, rev string) (string, error) {
	id, _, err := r.ask(ctx, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	return id, err
}

// present returns those of ids that the repository has as objects of a kind.
func (r *repo) present(ctx context.Context, kind string, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	out, err := r.feed(ctx, lines("", ids), "cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)")
	var found []string
	for line := range strings.SplitSeq(out, "\n") {
		if id, ok := strings.CutSuffix(line, " "+kind); ok {
			found = append(found, id)
		}
	}
	return found, err
}

// shallow returns the commits at which a shallow clone's history is cut.
func (r *repo) shallow() ([]string, error) {
	data, err := os.ReadFile(filepath.Join(r.common, "shallow"))
	return strings.Fields(string(data)), ignoreMissing(err)
}

// cutAt returns r as if its history were cut at the given commits too. It
// writes the list to file.
func (r *repo) cutAt(commits []string, file string) (*repo, error) {
	if len(commits) == 0 {
		return r, nil
	}
	own, err := r.shallow()
	if err != nil {
		return nil, err
	}
	return r.with("GIT_SHALLOW_FILE=" + file), os.WriteFile(file, []byte(lines("", append(own, commits...))), 0o600)
}

// unfinished names the git operation that is half done in the checkout, if any.
func (r *repo) unfinished() string {
	for _, mark := range [][2]string{
		{"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"}, {"rebase-merge", "rebase"}, {"MERGE_HEAD", "merge"},
		{"REVERT_HEAD", "revert"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"sequencer", "cherry-pick"},
	} {
		if exists(filepath.Join(r.gitDir, mark[0])) {
			return mark[1]
		}
	}
	return ""
}

func (r *repo) bisecting() bool { return exists(filepath.Join(r.gitDir, "BISECT_LOG")) }

// records splits the output of a git command that was given -z.
func records(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}

func lines(prefix string, items []string) string {
	var b strings.Builder
	for _, item := range items {
		b.WriteString(prefix + item + "\n")
	}
	return b.String()
}
