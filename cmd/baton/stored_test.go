package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
)

// storedMachine is a laptop as the first version of every format left it. It has a
// chat that came back from the cloud machine "vm", and one that is parked for it.
func (s site) storedMachine() *rig.Machine {
	m := must(rig.NewMachine(must(exec.LookPath("baton"))(s.t), s.Dir, rig.Spec{Name: "laptop"}))(s.t)
	s.Machines = append(s.Machines, m)
	s.check(os.CopyFS(m.Home.Dir, os.DirFS("testdata/home-v1")))
	s.edit(filepath.Join(m.Home.Dir, "link", "account.json"), "http://127.0.0.1:17420", s.URL)
	return m
}

func (s site) edit(path, from, to string) []byte {
	s.t.Helper()
	before := must(os.ReadFile(path))(s.t)
	after := bytes.Replace(before, []byte(from), []byte(to), 1)
	if bytes.Equal(before, after) {
		s.t.Fatalf("%s has no %q", path, from)
	}
	s.check(os.WriteFile(path, after, 0o600))
	return after
}

func TestAStoredHomeOpensWhole(t *testing.T) {
	t.Parallel()
	for name, dropCaches := range map[string]bool{"as it is": false, "from its logs alone": true} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newSite(t), t.Context()
			m := s.storedMachine()
			s.check(filepath.WalkDir(m.Home.Dir, func(path string, entry fs.DirEntry, err error) error {
				if dropCaches && err == nil && (entry.Name() == "checkpoint" || entry.Name() == "catalog") {
					err = os.Remove(path)
				}
				return err
			}))
			expect := func(path, want string, args ...string) {
				t.Helper()
				if got := s.desk(m).json(args...).Get(path).String(); got != want {
					t.Errorf("%s of %q is %s; want %s", path, args, got, want)
				}
			}
			expect(`#(name=="fix").[policy,turnCount,queue.#.held]`, `["approve-edits",3,[true,true]]`, "ls", "--here")
			expect(`#(name=="docs").[moving,move.to.machine]`, `[true,"vm"]`, "ls", "--here")
			if shown := s.run(m, "attach", "fix"); !strings.Contains(shown, "the codeword is heron") {
				t.Errorf("the history is:\n%s", shown)
			}
			c := must(m.Dial(ctx))(t)
			defer c.Close()
			if draft := must(c.Draft(ctx, "fix"))(t); draft != "half a thought" {
				t.Errorf("the draft is %q", draft)
			}

			// The keys and the roster take the account to a relay that has never seen it.
			must(m.Feed(ctx, s.run(m, "relay", "invite", "--data", s.RelayData()), "join", s.URL))(t)
			expect(`#.[name,role,online]`, `[["laptop","personal",true],["vm","cloud",false]]`, "machines")
			// The journal holds the one key that ends the freeze.
			expect(`[state,reason]`, `["given_back","forced"]`, "cancel", "docs", "--force")
			expect(`#(name=="docs").moving`, `false`, "ls", "--here")
		})
	}
}

func TestANewerFormatIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	for pattern, command := range map[string][]string{
		"link/keys.json":          {"moves"},
		"link/account.json":       {"moves"},
		"link/journal/4ae*.json":  {"moves"},
		"sessions/*c96/chat.json": {"send", "01a2d5cc-937e", "hello"},
	} {
		t.Run(pattern, func(t *testing.T) {
			s := newSite(t)
			m := s.storedMachine()
			path := must(filepath.Glob(filepath.Join(m.Home.Dir, pattern)))(t)[0]
			newer := s.edit(path, `"version":1`, `"version":99`)
			if _, err := m.Run(t.Context(), command...); err == nil ||
				!regexp.MustCompile(`has version 99 and this baton knows version \d+: upgrade baton`).MatchString(err.Error()) {
				t.Errorf("got %v", err)
			}
			m.Close()
			if now := must(os.ReadFile(path))(t); !bytes.Equal(now, newer) {
				t.Errorf("the file is now %s", now)
			}
		})
	}
}
