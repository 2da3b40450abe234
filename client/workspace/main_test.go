package workspace

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"

	"go.uber.org/goleak"
)

// TestMain keeps the machine's git config out, and makes the property tests
// short and repeatable unless flags say otherwise.
func TestMain(m *testing.M) {
	os.Setenv("HOME", os.DevNull)
	os.Setenv("XDG_CONFIG_HOME", os.DevNull)
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	syscall.Umask(0o022)
	_ = flag.Set("rapid.checks", "12")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	durable.Simulate(unflushedDisk{})
	goleak.VerifyTestMain(m)
}

// An unflushedDisk spares the tests the time of flushing, since none of them cuts the power.
type unflushedDisk struct{}

func (unflushedDisk) Sync(*os.File, durable.Level) error { return nil }
func (unflushedDisk) Rename(from, to string) error       { return os.Rename(from, to) }

// tb is what the helpers need of a *testing.T, a *testing.B or a *rapid.T.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T comparable](t tb, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\ngot\n%v\nwant\n%v", what, got, want)
	}
}

// mentions fails unless the text of v holds each of words.
func mentions(t tb, v any, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(v), word) {
			t.Fatalf("%q is not in: %v", word, v)
		}
	}
}

// A folder is a folder as a person works in it.
type folder struct {
	t   tb
	dir string
}

func newFolder(t tb) folder {
	dir, err := os.MkdirTemp("", "workspace")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return folder{t, tree.Resolve(dir)}
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }
func (f folder) at(name string) folder   { return folder{f.t, f.path(name)} }

func (f folder) mkdir(name string) folder {
	f.t.Helper()
	must(f.t, os.MkdirAll(f.path(name), 0o755))
	return f.at(name)
}

func (f folder) tryGit(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = f.dir
	cmd.Env = append(git.Env("user.name", "Test", "user.email", "test@example.com", "init.defaultBranch", "main", "core.fsync", "none",
		"protocol.file.allow", "always"),
		"GIT_ALLOW_PROTOCOL=file", "GIT_EDITOR=true")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %q: %w: %s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

func (f folder) git(args ...string) string {
	f.t.Helper()
	out, err := f.tryGit(args...)
	must(f.t, err)
	return out
}

// write takes pairs of a name and its content.
func (f folder) write(pairs ...string) folder {
	f.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		f.mkdir(filepath.Dir(pair[0]))
		must(f.t, os.WriteFile(f.path(pair[0]), []byte(pair[1]), 0o644))
	}
	return f
}

func (f folder) read(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(f.path(name))
	must(f.t, err)
	return string(data)
}

func (f folder) chmod(name string, perm fs.FileMode) folder {
	f.t.Helper()
	must(f.t, os.Chmod(f.path(name), perm))
	return f
}

// perms returns the permissions of files and folders, in octal.
func (f folder) perms(names ...string) string {
	f.t.Helper()
	var perms []string
	for _, name := range names {
		info, err := os.Stat(f.path(name))
		must(f.t, err)
		perms = append(perms, fmt.Sprintf("%o", info.Mode().Perm()))
	}
	return strings.Join(perms, " ")
}

func (f folder) has(name string) bool { return tree.Exists(f.path(name)) }

func (f folder) remove(name string) { must(f.t, os.RemoveAll(f.path(name))) }

// commit writes pairs, and commits everything.
func (f folder) commit(pairs ...string) folder {
	f.t.Helper()
	f.write(pairs...).git("add", "--all")
	f.git("commit", "--quiet", "--allow-empty", "-m", "Work in "+f.dir)
	return f
}

// files maps each file outside .git to its kind and bytes.
func (f folder) files() map[string]string {
	f.t.Helper()
	files := map[string]string{}
	must(f.t, filepath.WalkDir(f.dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		} else if err != nil || d.IsDir() || d.Name() == ".git" {
			return err
		}
		rel, _ := tree.Within(f.dir, path)
		name := string(rel)
		if target, err := os.Readlink(path); err == nil {
			files[name] = "link " + target
			return nil
		}
		info, err := d.Info()
		must(f.t, err)
		files[name] = fmt.Sprintf("exec=%t %q", info.Mode()&0o100 != 0, f.read(name))
		return nil
	}))
	return files
}

// work is the index and the files of a checkout, but for the named ones.
func (f folder) work(except ...string) string {
	f.t.Helper()
	var b strings.Builder
	files := f.files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !slices.Contains(except, name) {
			fmt.Fprintf(&b, "%q %s\n", name, files[name])
		}
	}
	return b.String() + f.git("ls-files", "--stage") + "\nstaged:\n" + f.git("diff", "--cached", "--raw", "--no-renames")
}

// state is work, plus the commit and the branch.
func (f folder) state(except ...string) string {
	f.t.Helper()
	head, _ := f.tryGit("rev-parse", "--quiet", "--verify", "HEAD")
	return head + " " + f.git("branch", "--show-current") + "\n" + f.work(except...)
}

// everything is all that a person can see of a repository.
func (f folder) everything() string {
	f.t.Helper()
	return strings.Join([]string{
		f.state(), f.git("for-each-ref"), f.git("worktree", "list"), f.git("config", "--local", "--list"),
	}, "\n")
}

// A machine is a Host with a home of its own.
type machine struct {
	folder
	Host
}

func newMachine(t tb) machine {
	home := newFolder(t)
	return machine{home, Host{Home: home.dir, Workspaces: home.path(".baton/workspaces"), Roots: []string{home.dir}}}
}

func (m machine) init(name string, options ...string) folder {
	m.t.Helper()
	m.git(slices.Concat([]string{"init", "--quiet", "--template="}, options, []string{name})...)
	return m.at(name)
}

func (m machine) clone(from folder, name string, options ...string) folder {
	m.t.Helper()
	m.git(slices.Concat([]string{"clone", "--quiet", "--template="}, options, []string{"file://" + from.dir, name})...)
	return m.at(name)
}

// A pair is two machines with the same project in ~/shop.
type pair struct {
	a, b     machine
	src, dst folder
}

func newPair(t tb) pair {
	a, b := newMachine(t), newMachine(t)
	src := a.init("shop").commit("main.go", "package main\n", "api/api.go", "package api\n", ".gitignore", ".env*\nbuild/\n")
	return pair{a, b, src, b.clone(src, "shop")}
}

// A move drives the package as a link does.
type move struct {
	t        tb
	from, to machine
	leaving  Departure
	Request
	Arrival
	have       Have
	leftBehind []string
}

var moves atomic.Int64

func newMove(from machine, dir folder, to machine) *move {
	tmp := newFolder(from.t)
	return &move{
		t: from.t, from: from, to: to,
		leaving: Departure{Host: from.Host, Chat: "chat", Dir: dir.dir, Scratch: tmp.path("staging")},
		Request: Request{Chat: "chat", Move: fmt.Sprint("move-", moves.Add(1))},
		Arrival: Arrival{Host: to.Host, Staging: tmp.path("staging"), State: tmp.path("state")},
	}
}

func (p pair) move() *move { return newMove(p.a, p.src, p.b) }
func (p pair) back() *move { return newMove(p.b, p.dst, p.a) }

func (m *move) into(cwd string) *move {
	m.Cwd = cwd
	return m
}

// as names the chat, and where it was when it was last on the target.
func (m *move) as(chat string, previous ...folder) *move {
	m.Chat, m.leaving.Chat = chat, chat
	for _, f := range previous {
		m.Previous = f.dir
	}
	return m
}

// beside says where other chats work on the target.
func (m *move) beside(folders ...folder) *move {
	for _, f := range folders {
		m.Known = append(m.Known, f.dir)
	}
	m.InUse = func() ([]string, error) { return m.Known, nil }
	return m
}

func (m *move) including(patterns ...string) *move {
	m.leaving.Include = patterns
	return m
}

func throughJSON[T any](t tb, v T) (out T) {
	data, err := json.Marshal(v)
	must(t, err)
	must(t, json.Unmarshal(data, &out))
	return out
}

func (m *move) tryCheck() error {
	d, err := m.leaving.Describe(m.t.Context())
	if err != nil {
		return err
	}
	m.Description = throughJSON(m.t, d)
	plan, have, err := m.to.Check(m.t.Context(), m.Request)
	m.Plan, m.have = throughJSON(m.t, plan), throughJSON(m.t, have)
	return err
}

func (m *move) check() *move {
	m.t.Helper()
	must(m.t, m.tryCheck())
	return m
}

func (m *move) capture() *move {
	m.t.Helper()
	var err error
	m.leftBehind, err = m.leaving.Capture(m.t.Context(), m.have)
	must(m.t, err)
	return m
}

func (m *move) pass() *move {
	m.t.Helper()
	must(m.t, m.capture().Receive(m.t.Context()))
	return m
}

func (m *move) tryRestore() (result Result, err error) {
	err = m.Restore(m.t.Context(), func(r Result) error { result = r; return nil })
	return result, err
}

func (m *move) restore() Result {
	m.t.Helper()
	result, err := m.tryRestore()
	must(m.t, err)
	return result
}

func (m *move) undo() {
	m.t.Helper()
	must(m.t, Arrival{Host: m.to.Host, State: m.State}.Undo(m.t.Context()))
}

func (m *move) finish() Result {
	m.t.Helper()
	result := m.restore()
	must(m.t, Arrival{Host: m.to.Host, State: m.State}.Done(m.t.Context()))
	must(m.t, m.leaving.Done(m.t.Context()))
	return result
}

func (m *move) run() Result {
	m.t.Helper()
	return m.check().pass().finish()
}

// land runs the move and returns the chat's new folder.
func (m *move) land() folder {
	m.t.Helper()
	return folder{m.t, m.run().Dir}
}

// saved returns what the move has replaced in a checkout.
func (m *move) saved(in folder) folder {
	return folder{m.t, filepath.Join(m.to.savedIn(in.dir), m.Plan.Tag)}
}

// bytes is the size of the capture.
func (m *move) bytes() (n int64) {
	m.t.Helper()
	files, err := os.ReadDir(m.Staging)
	must(m.t, err)
	for _, file := range files {
		info, err := file.Info()
		must(m.t, err)
		equal(m.t, "IsFile("+file.Name()+")", IsFile(file.Name()), true)
		n += info.Size()
	}
	return n
}
