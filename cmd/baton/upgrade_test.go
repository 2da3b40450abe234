package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"baton/cmd/internal/rig"
)

const (
	// upgradeDir is the same in every run. Signed digests and sealed pages cover a
	// chat's paths, so a stored move opens only where it was made.
	upgradeDir = "/tmp/baton-upgrade"
	// releasedSite is what the released version left in upgradeDir: a relay, and machines
	// a and b. Each chat has a checkout of its own name on both.
	releasedSite = "testdata/site-v1.tar.gz"
	// standbyNoise is the size of some text in the chat on standby that does not compress.
	standbyNoise = 16 << 10
	// gate is the file in upgradeDir that a turn of "parked" and of "away" waits for.
	gate = "gate"
)

var (
	upgradedChats = []string{"parked", "standby", "away"}
	relayURL      = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
)

// An upgrade is a site whose programs all run through one symlink.
type upgrade struct {
	site
	a, b *rig.Machine
}

// emptyUpgradeDir keeps upgradeDir from other test processes until the test ends.
func emptyUpgradeDir(t *testing.T) upgrade {
	u := upgrade{site: site{t: t}}
	parent := must(os.Open(filepath.Dir(upgradeDir)))(t)
	t.Cleanup(func() { parent.Close() })
	if target := must(filepath.EvalSymlinks(parent.Name()))(t); target != parent.Name() {
		t.Skipf("%s is really %s, so the stored paths would not match", parent.Name(), target)
	}
	u.check(syscall.Flock(int(parent.Fd()), syscall.LOCK_EX))
	u.check(os.RemoveAll(upgradeDir))
	u.check(os.Mkdir(upgradeDir, 0o700))
	t.Cleanup(func() { u.check(os.RemoveAll(upgradeDir)) })
	return u
}

// startRelay installs a version of baton, and starts its relay.
func (u *upgrade) startRelay(program string) {
	installed := filepath.Join(upgradeDir, "baton")
	u.check(os.RemoveAll(installed))
	u.check(os.Symlink(program, installed))
	// The stored pages must outlast the usual week.
	u.Rig = must(rig.Start(u.t.Context(), installed, upgradeDir, "--park-time", "876000h"))(u.t)
	u.t.Cleanup(u.Close)
}

// reopen returns a machine that the released version made, and tells it the relay's new port.
func (u *upgrade) reopen(name string) *rig.Machine {
	m := must(rig.NewMachine(u.Baton, u.Dir, rig.Spec{Name: name}))(u.t)
	u.Machines = append(u.Machines, m)
	path := filepath.Join(m.Home.Dir, "link", "account.json")
	if old := relayURL.Find(must(os.ReadFile(path))(u.t)); string(old) != u.URL {
		u.edit(path, string(old), u.URL)
	}
	return m
}

func (u *upgrade) await(m *rig.Machine, path, want string, args ...string) {
	u.t.Helper()
	var got string
	if !eventually(func() bool { got = u.desk(m).json(args...).Get(path).String(); return got == want }) {
		u.t.Fatalf("on %s, %s is %s and not %s in %s", m.Name, path, got, want, u.desk(m).json(args...))
	}
}

func (u *upgrade) awaitQuiet(m *rig.Machine, chat string) {
	u.t.Helper()
	u.await(m, `#(name=="`+chat+`").[moving,turn,queue.0]`, `[false,null]`, "ls", "--here")
}

// finishMoves runs the current version on what the released one left.
func (u *upgrade) finishMoves() {
	u.check(os.WriteFile(filepath.Join(upgradeDir, gate), nil, 0o600))
	u.startRelay(must(exec.LookPath("baton"))(u.t))
	u.a, u.b = u.reopen("a"), u.reopen("b")

	// The source is still off, so these are the pages that the released relay stored.
	u.run(u.b, "machines")
	u.awaitQuiet(u.b, "parked")
	u.awaitQuiet(u.b, "away")
	u.await(u.a, `#(name=="parked").state`, "landed", "moves")

	u.await(u.a, "#.[name,state]", `[["standby","warm"]]`, "standby")
	u.awaitQuiet(u.a, "standby")
	if sent := u.move(u.a, "standby", "--to", "b").WireBytes; sent > standbyNoise/2 {
		u.t.Errorf("the move took %d bytes, as if there were no standby", sent)
	}

	for _, chat := range upgradedChats {
		u.run(u.b, "send", chat, "/append prompts third")
		u.expectWork(u.b, chat)
		if report := u.move(u.b, chat, "--to", "a"); report.Cwd != filepath.Join(u.a.UserHome, chat) {
			u.t.Errorf("%s is not back in its checkout: %+v", chat, report)
		}
		u.expectWork(u.a, chat)
		recalled := u.run(u.a, "send", chat, "/recall")
		for _, prompt := range []string{"echo edited", "prompts first", "prompts second", "prompts third"} {
			if n := strings.Count(recalled, prompt); n != 1 {
				u.t.Errorf("the agent of %s remembers %q %d times:\n%s", chat, prompt, n, recalled)
			}
		}
	}
	for _, m := range u.Machines {
		u.await(m, `[0.state,#(state!="landed")#]`, `["landed",[]]`, "moves")
	}
	u.await(u.a, "#", "0", "standby")
	u.await(u.a, "0.parkedBytes", "0", "relay", "accounts", "--data", u.RelayData())
}

// expectWork checks that a checkout has all that its chat did, and each prompt's line once.
func (u *upgrade) expectWork(m *rig.Machine, chat string) {
	u.t.Helper()
	const look = "git branch --show-current; git log --format=%s; git status --porcelain; cat notes staged prompts"
	want := []string{"main", "unpushed", "first", " M notes", "A  staged", "?? prompts", "committed", "edited", "staged", "first", "second", "third"}
	cmd := m.Command(u.t.Context(), "sh", "-c", look)
	cmd.Dir = filepath.Join(m.UserHome, chat)
	out, err := cmd.CombinedOutput()
	if got := strings.Split(strings.TrimSpace(string(out)), "\n"); err != nil || !slices.Equal(got, want) {
		u.t.Errorf("%s has %q (%v); want %q", cmd.Dir, got, err, want)
	}
}

// unpack restores the stored site. It is an archive because git cannot track a repository.
func (u *upgrade) unpack() {
	f := must(os.Open(releasedSite))(u.t)
	defer f.Close()
	for archive := tar.NewReader(must(gzip.NewReader(f))(u.t)); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		u.check(err)
		path, mode := filepath.Join(upgradeDir, entry.Name), entry.FileInfo().Mode()
		if mode.IsDir() {
			u.check(os.Mkdir(path, mode.Perm()))
		} else {
			u.check(os.WriteFile(path, must(io.ReadAll(archive))(u.t), mode.Perm()))
		}
	}
}

func TestMovesStoredByTheReleasedVersionFinish(t *testing.T) {
	t.Parallel()
	u := emptyUpgradeDir(t)
	u.unpack()
	u.finishMoves()
}
