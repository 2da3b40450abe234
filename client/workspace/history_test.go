package workspace

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"baton/client/workspace/internal/history"
)

// An oldProject has pushed a history that is too large to go with a first move.
type oldProject struct {
	laptop, cloud machine
	origin, src   folder
}

const oldCommits = "6" // with the one that is not pushed

func newOldProject(t *testing.T) oldProject {
	t.Parallel()
	laptop := newMachine(t)
	origin := laptop.init("origin").commit("old.bin", noise(2<<20), "main.go", "1")
	origin.git("branch", "early")
	origin.remove("old.bin")
	for n := range 4 {
		origin.commit("main.go", fmt.Sprint(n+2))
	}
	return oldProject{laptop, newMachine(t), origin, laptop.clone(origin, "shop").hosted().commit("new.go", "unpushed").write("notes", "untracked")}
}

func (p oldProject) first() *move {
	m := newMove(p.laptop, p.src, p.cloud)
	m.leaving.ToCloud, m.leaving.HistoryFor = true, "cloud"
	return m
}

// hosted gives a clone a remote that travels, and by which it is recognised.
func (f folder) hosted() folder {
	f.git("remote", "set-url", "origin", "https://example.com/shop")
	return f
}

func (f folder) commits() string { return f.git("rev-list", "--count", "HEAD") }

func (f folder) isWhole(commits string) {
	f.t.Helper()
	equal(f.t, "shallow", f.git("rev-parse", "--is-shallow-repository"), "false")
	equal(f.t, "commits", f.commits(), commits)
	f.git("fsck", "--strict")
}

// A line breaks after a number of bytes from the sender.
type line struct {
	net.Conn
	left, sent int
}

func (l *line) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p[:min(len(p), l.left-l.sent)])
	if l.sent += n; n < len(p) {
		err = io.ErrClosedPipe
	}
	return n, err
}

// follow sends history with couriers that have just started, and returns how many bytes went.
func follow(from, to machine, name string, limit int) (sent int, err error) {
	near, far := net.Pipe()
	received := make(chan error)
	go func() {
		defer far.Close()
		received <- to.Courier().Receive(to.t.Context(), far)
	}()
	l := &line{Conn: near, left: limit}
	err = from.Courier().Send(from.t.Context(), name, func() (io.ReadWriteCloser, error) { return l, nil })
	return l.sent, errors.Join(err, <-received)
}

func (p oldProject) follow(to machine, name string) int {
	to.t.Helper()
	sent, err := follow(p.laptop, to, name, 1<<30)
	must(to.t, err)
	return sent
}

func (m machine) owed() string {
	machines, _ := m.Courier().Owed(func(string) bool { return false })
	return strings.Join(machines, " ")
}

func TestHistoryFollowsAFirstMoveAndResumes(t *testing.T) {
	p := newOldProject(t)
	before, m := p.src.everything(), p.first()
	result := m.run()
	dst := folder{t, result.Dir}
	equal(t, "the capture is small", m.bytes() < 10e3, true)
	equal(t, "the target", dst.state(), p.src.state())
	equal(t, "the unpushed commit, the upstream and its parent", dst.commits(), "3")
	mentions(t, dst.git("status", "--short", "--branch"), "[ahead 1]")
	mentions(t, result.Notes, "history follows")
	mentions(t, newMove(p.laptop, p.src, p.cloud).as("second").run().Notes, "history follows")
	equal(t, "owed", p.laptop.owed(), "cloud")

	const part = 700 << 10
	if _, err := follow(p.laptop, p.cloud, "cloud", part); err == nil {
		t.Fatal("the line did not break")
	}
	dst.commit("chat.go", "meanwhile").git("gc", "--quiet", "--prune=now")
	equal(t, "owed", p.laptop.owed(), "cloud")
	all := bytesIn(t, p.laptop.books().Dir)
	if rest := p.follow(p.cloud, "cloud"); rest > all-part+1e3 {
		t.Fatalf("%d of %d bytes were sent after the first %d", rest, all, part)
	}
	dst.isWhole("7")
	equal(t, "owed", p.laptop.owed(), "")
	equal(t, "what is kept", bytesIn(t, p.laptop.books().Dir)+bytesIn(t, p.cloud.books().Dir) < 1e3, true)
	equal(t, "sent once more", p.follow(p.cloud, "cloud"), 0)
	equal(t, "the source", p.src.everything(), before)
	equal(t, "a later note", slices.ContainsFunc(newMove(p.laptop, p.src, p.cloud).as("third").run().Notes, func(note string) bool {
		return strings.Contains(note, "history follows")
	}), false)
}

func bytesIn(t *testing.T, dir string) (n int) {
	f := folder{t, dir}
	for name := range f.files() {
		n += len(f.read(name))
	}
	return n
}

func TestAChatLeavesBeforeItsHistoryHasArrived(t *testing.T) {
	p := newOldProject(t)
	behind, other := newMachine(t), newMachine(t)
	theirs := behind.clone(p.origin, "shop", "--single-branch", "--branch=early").hosted()
	dst := p.first().land()
	dst.git("commit", "--amend", "-m", "Amended")

	// To a person's repository that lacks what lies between.
	before, m := theirs.everything(), newMove(p.cloud, dst, behind).beside(theirs)
	m.Untrusted = true
	result := m.run()
	mentions(t, result.Notes, "does not reach back", "history follows")
	equal(t, "the person's repository", theirs.everything(), before)
	theirs.isWhole("1")
	mentions(t, newMove(p.cloud, dst, behind).into(theirs.dir).tryCheck(), "would become a shallow clone", "git fetch")

	// A source that keeps quiet about its cuts gets no further.
	m = newMove(p.cloud, dst, behind).into(theirs.dir)
	m.Description, _ = m.leaving.Describe(t.Context())
	m.Description.Repository.Lacks = nil
	var err error
	m.Plan, m.have, err = behind.Check(t.Context(), m.Request)
	must(t, err)
	mentions(t, m.capture().Receive(t.Context()), "rejected", "git fetch")
	m.undo()
	theirs.isWhole("1")

	// On to a machine with nothing, and home.
	onward := newMove(p.cloud, dst, other).land()
	equal(t, "the folder", newMove(other, onward, p.laptop).as("chat", p.src).land(), p.src)
	equal(t, "the laptop", p.src.state(), dst.state())
	p.src.isWhole(oldCommits)

	p.follow(p.cloud, "cloud")
	p.follow(behind, "behind")
	p.follow(other, "other")
	for _, f := range []folder{dst, onward, {t, result.Dir}} {
		f.isWhole(oldCommits)
	}
}

func TestHistoryIsWholeWhateverTheChatDoesDuringTheCopy(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]func(src folder){
		"commits":            func(src folder) { src.commit("more", "work") },
		"goes below the cut": func(src folder) { src.git("reset", "--hard", "HEAD~4") },
		"merges an old branch": func(src folder) {
			src.git("switch", "--quiet", "early")
			src.commit("side", "work").git("switch", "--quiet", "main")
			src.git("merge", "early", "-m", "Merge")
		},
		"adds a worktree": func(src folder) { src.git("worktree", "add", "inner", "HEAD~3") },
	} {
		t.Run(name, func(t *testing.T) {
			p := newOldProject(t)
			m := p.first().check().pass()
			work(p.src)
			dst := folder{t, m.pass().finish().Dir}
			equal(t, "the target", dst.state(), p.src.state())
			dst.git("fsck", "--strict")
			p.follow(p.cloud, "cloud")
			dst.isWhole(p.src.commits())
		})
	}
}

func TestHistoryArrivesWhileTheChatGoesOn(t *testing.T) {
	p := newOldProject(t)
	dst, other := p.first().land(), newMachine(t)
	m := newMove(p.cloud, dst, other).check().pass()
	p.follow(p.cloud, "cloud")
	dst.git("reset", "--hard", "HEAD~3")
	onward := folder{t, m.pass().finish().Dir}
	p.follow(other, "other")
	onward.isWhole("3")
}

func TestChatsThatLeaveAtOnceShareOneHistory(t *testing.T) {
	p := newOldProject(t)
	first, second := p.first().check().pass(), p.first().as("second").check().pass()
	dst := folder{t, first.finish().Dir}
	equal(t, "the second's folder", second.finish().Dir, dst.dir)
	equal(t, "it is sent once", p.follow(p.cloud, "cloud") < 2<<20, true)
	dst.isWhole(oldCommits)
	equal(t, "owed", p.laptop.owed(), "")
}

func TestOnlyANewCloneIsCut(t *testing.T) {
	p := newOldProject(t)
	theirs := p.cloud.clone(p.origin, "shop", "--single-branch", "--branch=early")
	equal(t, "the folder", p.first().land(), theirs)
	theirs.isWhole(oldCommits)
	equal(t, "owed", p.laptop.owed(), "")
}

func TestHistoryGoesOnlyToWhoeverGotTheCut(t *testing.T) {
	p := newOldProject(t)
	dst := p.first().land()
	c, err := p.cloud.openTop(t.Context(), dst.dir)
	must(t, err)
	books := p.cloud.books()
	cut := books.Awaited(c.repo)[0]
	private := p.src.commit("secret", "never sent").commit().git("rev-parse", "HEAD")
	dst.write(".git/shallow", dst.read(".git/shallow")+private+"\n")
	for _, forged := range []history.Cut{{ID: "guessed", Commits: cut.Commits}, {ID: cut.ID, Commits: []string{private}}} {
		must(t, os.RemoveAll(books.Dir))
		must(t, books.Await(c.repo, []history.Cut{forged}))
		equal(t, "sent", p.follow(p.cloud, "stranger"), 0)
	}

	machines, _ := p.laptop.Courier().Owed(func(string) bool { return true })
	equal(t, "owed once the machine is removed", len(machines), 0)
}

func TestAHistoryThatCannotBePackedRests(t *testing.T) {
	p := newOldProject(t)
	p.first().run()
	p.src.remove(".git")
	_, err := follow(p.laptop, p.cloud, "cloud", 1<<30)
	mentions(t, err, "cannot pack the history")
	equal(t, "due at once", p.laptop.owed(), "")
	equal(t, "debts", len(p.laptop.books().Debts()), 1)
}
