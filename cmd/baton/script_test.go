package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"baton/client"
	"baton/cmd/internal/rig"
	"baton/daemon/unixsock"
)

// patience is how long a test waits for something that must happen.
const patience = time.Minute

// scriptedConfig has the built-in agent, with a store that moves as Claude Code's does.
const scriptedConfig = `{"harnesses": {"scripted": {"argv": ["baton", "scripted-agent"], "family": "claude"}}, "defaultHarness": "scripted"}`

// scriptTools are all that a script finds on PATH besides baton, so no real agent can be picked up.
var scriptTools = []string{"git", "sh", "cat", "sed", "sleep", "tr"}

// scriptParams runs the transcripts in dir. Each starts on the machine "a", and
// has these commands besides testscript's own:
//
//	machine NAME                  run what follows on that machine, made on first use: HOME is
//	                              $WORK/NAME, and $NAME_socket its daemon's socket
//	[!] json PATH VALUE           the last stdout has VALUE at the gjson PATH
//	capture VAR PATH              set VAR to the value at PATH in the last stdout
//	await PATH VALUE COMMAND...   repeat COMMAND until `json PATH VALUE` holds
//	await-match REGEXP COMMAND... repeat COMMAND until its stdout matches
//	exits CODE COMMAND...         run COMMAND, which must end with that exit code
//	halt daemon|link [-9]         end this machine's process with SIGTERM or SIGKILL, and wait
//	relay start|stop              run a relay at $RELAY and $RELAY_ADMIN, with its data in $RELAY_DATA
//	pair [-cloud] NAME            add that machine to the current one's account
//
// Every machine's link and daemon are stopped when the script ends.
func scriptParams(dir string) testscript.Params {
	return testscript.Params{
		Dir:                dir,
		Setup:              setUpScript,
		RequireUniqueNames: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"machine":     cmdMachine,
			"json":        cmdJSON,
			"capture":     cmdCapture,
			"await":       cmdAwait,
			"await-match": cmdAwaitMatch,
			"exits":       cmdExits,
			"halt":        cmdHalt,
			"relay":       cmdRelay,
			"pair":        cmdPair,
		},
	}
}

// machines are the homes of one script, by name.
type machines map[string]client.Home

type machinesKey struct{}

// linkTools makes a folder for PATH in dir.
func linkTools(dir string) (bin string, err error) {
	bin = filepath.Join(dir, ".bin")
	if err := os.Mkdir(bin, 0o700); err != nil {
		return "", err
	}
	for _, name := range append([]string{"baton"}, scriptTools...) {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", err
		}
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			return "", err
		}
	}
	return bin, nil
}

func setUpScript(env *testscript.Env) error {
	bin, err := linkTools(env.WorkDir)
	if err != nil {
		return err
	}
	env.Setenv("PATH", bin)
	env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		env.Setenv("GIT_"+role+"_NAME", "Test")
		env.Setenv("GIT_"+role+"_EMAIL", "test@example.com")
	}
	all := machines{}
	env.Values[machinesKey{}], env.Values[relayKey{}] = all, new(rig.Rig)
	env.Defer(func() {
		for _, home := range all {
			if err := errors.Join(halt(home.Link, syscall.SIGTERM), halt(home.Daemon, syscall.SIGTERM)); err != nil {
				env.T().Fatal(err)
			}
		}
	})
	return all.use("a", env.WorkDir, env.Setenv)
}

// use makes the named machine the current one. A config.json that the script brought is kept.
func (all machines) use(name, work string, setenv func(key, value string)) error {
	home, err := client.HomeAt(filepath.Join(work, name, ".baton"))
	if err != nil {
		return err
	}
	setenv("HOME", filepath.Dir(home.Dir))
	setenv(name+"_socket", home.Daemon.Socket)
	all[name] = home
	config := filepath.Join(home.Dir, "config.json")
	if _, err := os.Stat(config); err == nil {
		return nil
	}
	if err := os.MkdirAll(home.Dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(config, []byte(scriptedConfig), 0o600)
}

func cmdMachine(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 1 {
		ts.Fatalf("usage: machine NAME")
	}
	ts.Check(ts.Value(machinesKey{}).(machines).use(args[0], ts.Getenv("WORK"), ts.Setenv))
}

func stdoutField(ts *testscript.TestScript, path string) gjson.Result {
	stdout := ts.ReadFile("stdout")
	if !gjson.Valid(stdout) {
		ts.Fatalf("stdout is not JSON")
	}
	return gjson.Get(stdout, path)
}

func cmdJSON(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) != 2 {
		ts.Fatalf("usage: json PATH VALUE")
	}
	if got := stdoutField(ts, args[0]); (got.String() == args[1]) == neg {
		ts.Fatalf("%s is %q", args[0], got)
	}
}

func cmdCapture(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 2 {
		ts.Fatalf("usage: capture VAR PATH")
	}
	value := stdoutField(ts, args[1])
	if !value.Exists() {
		ts.Fatalf("stdout has no %s", args[1])
	}
	ts.Setenv(args[0], value.String())
}

func cmdAwait(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 3 {
		ts.Fatalf("usage: await PATH VALUE COMMAND...")
	}
	repeat(ts, args[2:], func(stdout string) bool { return gjson.Get(stdout, args[0]).String() == args[1] })
}

func cmdAwaitMatch(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: await-match REGEXP COMMAND...")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	repeat(ts, args[1:], pattern.MatchString)
}

func repeat(ts *testscript.TestScript, command []string, holds func(stdout string) bool) {
	if !eventually(func() bool { return ts.Exec(command[0], command[1:]...) == nil && holds(ts.ReadFile("stdout")) }) {
		ts.Fatalf("still not so after %v", patience)
	}
}

func eventually(holds func() bool) bool {
	pause := 2 * time.Millisecond
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); pause = min(2*pause, 250*time.Millisecond) {
		if holds() {
			return true
		}
		time.Sleep(pause)
	}
	return false
}

func cmdExits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits CODE COMMAND...")
	}
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("ended with %v, not with exit status %s", err, args[0])
	}
}

func cmdHalt(ts *testscript.TestScript, neg bool, args []string) {
	home := ts.Value(machinesKey{}).(machines)[filepath.Base(ts.Getenv("HOME"))]
	services := map[string]client.Service{"daemon": home.Daemon, "link": home.Link}
	name, forced := strings.CutSuffix(strings.Join(args, " "), " -9")
	service, ok := services[name]
	if neg || !ok {
		ts.Fatalf("usage: halt daemon|link [-9]")
	}
	signal := syscall.SIGTERM
	if forced {
		signal = syscall.SIGKILL
	}
	ts.Check(halt(service, signal))
}

// halt signals the process that serves a test's socket, if any, and waits for its end.
func halt(service client.Service, signal syscall.Signal) error {
	conn, err := service.Dial(context.Background())
	if errors.Is(err, client.ErrNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	pid, err := unixsock.PeerPID(conn.(*net.UnixConn))
	if err = errors.Join(err, conn.Close()); err != nil {
		return err
	}
	if syscall.Kill(pid, signal) == nil && !eventually(func() bool { return exited(pid) }) {
		return errors.Join(fmt.Errorf("the %s ignored %v", service.Name, signal), syscall.Kill(pid, syscall.SIGKILL))
	}
	return nil
}

// exited counts a zombie too: in a container, nothing may reap an orphan. Its
// sockets and locks are open until the last of its other threads has gone.
func exited(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return syscall.Kill(pid, 0) != nil ||
		bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}
