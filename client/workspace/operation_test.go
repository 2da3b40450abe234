package workspace

import (
	"strings"
	"testing"
)

// stopped returns a source on the branch fix, on which a git command has stopped at a conflict.
func stopped(t tb, args ...string) (p pair, before string) {
	p = newPair(t)
	p.src.git("switch", "-c", "other")
	p.src.commit("main.go", "theirs\n").commit("later", "theirs\n").git("switch", "-c", "fix", "main")
	before = p.src.commit("main.go", "first\n").commit("main.go", "ours\n").commit("last", "ours\n").state()
	if args[0] == "stash" {
		p.src.write("main.go", "stashed\n").git("stash")
		p.src.commit("main.go", "committed\n")
	}
	_, err := p.src.tryGit(args...)
	equal(t, "git "+args[0]+" has stopped", err != nil, true)
	return p, before
}

// finish resolves each conflict of an operation.
func (f folder) finish(op string) {
	for range 3 {
		f.write("main.go", "resolved "+f.git("rev-list", "--count", "HEAD")+"\n").git("add", "main.go")
		if _, err := f.tryGit(op, "--continue"); err == nil {
			break
		}
	}
}

func TestOperationsContinueAndAbortOnTheTarget(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"merge", "other"}, {"rebase", "other"}, {"rebase", "--apply", "other"}, {"rebase", "--rebase-merges", "other"},
		{"cherry-pick", "main..other"}, {"revert", "--no-edit", "HEAD~2", "HEAD"},
	} {
		t.Run(strings.Join(args, " "), func(t *testing.T) {
			t.Parallel()
			p, before := stopped(t, args...)
			clone := newMove(p.a, p.src, newMachine(t)).land()
			equal(t, "the clone", clone.state(), p.src.state())
			clone.git(args[0], "--abort")
			equal(t, "after the abort", clone.state(), before)

			equal(t, "the folder", p.move().land().dir, p.dst.dir)
			equal(t, "git status", p.dst.git("status", "--short", "--branch"), p.src.git("status", "--short", "--branch"))
			p.dst.finish(args[0])
			equal(t, "the branch", p.dst.git("status", "--short", "--branch"), "## fix")
			equal(t, "later commits were made", p.dst.has("later") || args[0] == "revert" && !p.dst.has("last"), true)

			equal(t, "the folder at home", p.back().land().dir, p.src.dir)
			equal(t, "home", p.src.state(), p.dst.state())
			_, err := p.src.tryGit(args[0], "--abort")
			equal(t, "it is still in progress at home", err == nil, false)
		})
	}
}

func TestAConflictFromAStashTravels(t *testing.T) {
	t.Parallel()
	p, _ := stopped(t, "stash", "pop")
	equal(t, "the target", p.move().land().state(), p.src.state())
}

func TestARebaseContinuesOnAStandInBranch(t *testing.T) {
	t.Parallel()
	p, _ := stopped(t, "rebase", "other")
	p.dst.git("switch", "-c", "fix")
	own := p.dst.commit("own", "commit").state()
	there := p.move().land()
	there.finish("rebase")
	mentions(t, there.git("branch", "--show-current"), "fix-baton-")
	equal(t, "the person's checkout", p.dst.state(), own)
}

func TestUndoTakesAnOperationBack(t *testing.T) {
	t.Parallel()
	p, _ := stopped(t, "rebase", "other")
	before := p.dst.everything()
	m := p.move().check().pass()
	m.restore()
	m.undo()
	equal(t, "the target", p.dst.everything(), before)
	equal(t, "the rebase remains", p.dst.has(".git/rebase-merge"), false)
}

func TestExecLinesFromTheCloudWaitForConsent(t *testing.T) {
	t.Parallel()
	for _, accept := range []bool{false, true} {
		p, _ := stopped(t, "rebase", "--exec", "touch .git/ran", "other")
		m := p.move()
		m.Untrusted = true
		mentions(t, m.run().Held, "git-rebase-merge/git-rebase-todo")
		if accept {
			_, err := p.b.Accept("chat")
			must(t, err)
		}
		p.dst.finish("rebase")
		equal(t, "the branch", p.dst.git("branch", "--show-current"), "fix")
		equal(t, "the command ran", p.dst.has(".git/ran"), accept)
	}
}

func TestARebaseFromTheCloudDeletesNoBranch(t *testing.T) {
	t.Parallel()
	p, _ := stopped(t, "rebase", "--rebase-merges", "other")
	p.src.write(".git/rebase-merge/refs-to-delete", "refs/rewritten/onto\nrefs/heads/mine\n")
	p.dst.git("branch", "mine")
	m := p.move()
	m.Untrusted = true
	m.run()
	p.dst.git("rebase", "--abort")
	equal(t, "the refs", p.dst.git("for-each-ref", "--format=%(refname)", "refs/heads/mine", "refs/rewritten"), "refs/heads/mine")
}
