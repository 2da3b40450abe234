package offer_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"baton/client"
	"baton/client/offer"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	t         *testing.T
	client    *client.Client
	offer     offer.Open
	worktrees string
}

// newFixture makes an offer that asks for a worktree, in a folder that is no repository yet.
func newFixture(t *testing.T, policy protocol.Policy) *fixture {
	d := daemontest.Start(t)
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CEILING_DIRECTORIES", d.UserHome)
	f := &fixture{t: t, worktrees: filepath.Join(d.Home, "worktrees")}
	var err error
	f.client, err = client.Dial(t.Context(), d.Socket, client.Options{})
	f.check(err)
	t.Cleanup(func() { f.client.Close() })
	parent, err := f.client.NewChat(t.Context(), d.Project, protocol.NewOptions{Policy: policy})
	f.check(err)
	_, err = protocol.OfferSession.Call(t.Context(), f.client, protocol.OfferParams{
		SessionID: parent.SessionID, Proposal: protocol.Proposal{Title: "--日本語/../Tests", Prompt: "go", Worktree: true},
	})
	f.check(err)
	offers, err := offer.List(t.Context(), f.client)
	f.check(err)
	f.offer = offers[0]
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) git(args ...string) string {
	f.t.Helper()
	out, err := exec.Command("git", append([]string{
		"-C", f.offer.Cwd, "-c", "user.name=Test", "-c", "user.email=test@example.com",
	}, args...)...).Output()
	f.check(err)
	return string(out)
}

func (f *fixture) commit() {
	f.git("init", "-q")
	f.git("commit", "-q", "--allow-empty", "-m", "first")
}

func (f *fixture) fails(words string) {
	f.t.Helper()
	if _, err := offer.Accept(f.t.Context(), f.client, f.offer, f.worktrees); err == nil || !strings.Contains(err.Error(), words) {
		f.t.Errorf("got %v, want %q", err, words)
	}
	chats, err := f.client.Chats(f.t.Context())
	f.check(err)
	if folders, _ := os.ReadDir(f.worktrees); len(chats) != 1 || len(folders) != 0 {
		f.t.Errorf("%d chats and the folders %v remain", len(chats), folders)
	}
}

func TestAcceptLeavesNothingWhenItFails(t *testing.T) {
	f := newFixture(t, "")
	f.fails("needs a worktree of")
	f.git("init", "-q")
	f.fails("no commit yet")

	// Another client answers first, so the last step is refused.
	f.commit()
	f.check(offer.Dismiss(t.Context(), f.client, f.offer))
	f.fails("no open offer")
	if left := f.git("branch", "--list", "baton/*") + f.git("worktree", "list"); strings.Count(left, "\n") != 1 {
		t.Errorf("git still has:\n%s", left)
	}
}

func TestAcceptRunsNoHookAndPassesOnNoWidePolicy(t *testing.T) {
	for policy, inherited := range map[protocol.Policy]bool{protocol.PolicyApproveAll: false, protocol.PolicyDenyAll: true} {
		f := newFixture(t, policy)
		f.commit()
		hooks := filepath.Join(f.offer.Cwd, "hooks")
		f.check(errors.Join(os.Mkdir(hooks, 0o700),
			os.WriteFile(filepath.Join(hooks, "post-checkout"), []byte("#!/bin/sh\nexit 1\n"), 0o700)))
		f.git("config", "core.hooksPath", hooks)
		f.git("branch", "baton/tests")
		f.git("config", "hook.My.Hook.event", "post-checkout") // git 2.54 and later runs it whatever core.hooksPath says
		f.git("config", "hook.My.Hook.command", "false")

		child, err := offer.Accept(t.Context(), f.client, f.offer, f.worktrees)
		f.check(err)
		if child.Name != "tests" || child.Cwd != filepath.Join(f.worktrees, "tests-2") ||
			(child.Policy != nil && *child.Policy == policy) != inherited {
			t.Errorf("under %s, the child is %+v", policy, child)
		}
	}
}

func TestARepositorysFilterDoesNotRunAsThePerson(t *testing.T) {
	f := newFixture(t, "")
	f.commit()
	f.check(os.WriteFile(filepath.Join(f.offer.Cwd, ".gitattributes"), []byte("who filter=tell\n"), 0o600))
	f.check(os.WriteFile(filepath.Join(f.offer.Cwd, "who"), []byte("nobody\n"), 0o600))
	f.git("add", ".")
	f.git("commit", "-q", "-m", "second")
	f.git("config", "filter.tell.smudge", "env")
	child, err := offer.Accept(t.Context(), f.client, f.offer, f.worktrees)
	f.check(err)
	env, err := os.ReadFile(filepath.Join(child.Cwd, "who"))
	f.check(err)
	if mark := protocol.AgentMark(filepath.Dir(f.worktrees)); !strings.Contains(string(env), mark+"\n") {
		t.Errorf("the filter ran without %s", mark)
	}
}
