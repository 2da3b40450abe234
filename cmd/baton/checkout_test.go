package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// checkoutParams is [scriptParams] with more tools on PATH, the condition
// [reftable] for a git that has that format, and one more command:
//
//	pause-at FILE   restart this machine with a git that stops once, when FILE has come to
//	                exist. It then writes $WORK/paused, and goes on when there is a $WORK/resume
func checkoutParams(dir string, tools ...string) testscript.Params {
	p := scriptParams(dir)
	p.Cmds["pause-at"] = cmdPauseAt
	p.Condition = func(name string) (bool, error) {
		if name != "reftable" {
			return false, fmt.Errorf("unknown condition %q", name)
		}
		usage, _ := exec.Command("git", "init", "-h").CombinedOutput() // it exits with 129
		return bytes.Contains(usage, []byte("ref-format")), nil
	}
	p.Setup = func(env *testscript.Env) error {
		if err := setUpScript(env); err != nil {
			return err
		}
		for _, name := range tools {
			path, err := exec.LookPath(name)
			if err != nil {
				return err
			}
			if err := os.Symlink(path, filepath.Join(env.Getenv("PATH"), name)); err != nil {
				return err
			}
		}
		return nil
	}
	return p
}

func cmdPauseAt(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 1 {
		ts.Fatalf("usage: pause-at FILE")
	}
	work, bin := ts.Getenv("WORK"), ts.MkAbs(".pausing")
	script := `#!/bin/sh
if [ -e '` + ts.MkAbs(args[0]) + `' ] && (set -C; echo paused >'` + work + `/paused') 2>/dev/null; then
	while [ -e '` + work + `/paused' ] && [ ! -e '` + work + `/resume' ]; do sleep 0.02; done
fi
exec '` + ts.Getenv("PATH") + `/git' "$@"
`
	ts.Check(errors.Join(os.Mkdir(bin, 0o700), os.WriteFile(filepath.Join(bin, "git"), []byte(script), 0o700)))
	ts.Check(ts.Exec("baton", "stop"))
	ts.Check(ts.Exec("sh", "-c", `PATH="$0:$PATH" baton machines`, bin))
}

func TestCheckoutScripts(t *testing.T) {
	testscript.Run(t, checkoutParams("testdata/checkout"))
}

// Root can read any file, so under root this test runs itself as nobody.
func TestUnprivilegedScripts(t *testing.T) {
	const scripts, nobody = "testdata/unprivileged", 65534
	if os.Getuid() != 0 {
		testscript.Run(t, checkoutParams(scripts, "mkfifo"))
		return
	}
	dir := t.TempDir()
	self, err := os.ReadFile(os.Args[0])
	if err = errors.Join(err,
		os.Chmod(filepath.Dir(dir), 0o755), os.Chown(dir, nobody, nobody),
		os.WriteFile(filepath.Join(dir, "test"), self, 0o755),
		os.CopyFS(filepath.Join(dir, scripts), os.DirFS(scripts)),
	); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "./test", "-test.run", "^"+t.Name()+"$")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
