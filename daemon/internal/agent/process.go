package agent

import (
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

	"baton/daemon/internal/proc"
)

// A Command says how to start an agent.
type Command struct {
	Argv   []string // Argv[0] is looked up in the PATH of Env
	Env    []string
	Dir    string
	Stderr io.Writer
	// Lock, if set, stays open until the agent's processes have been killed, even
	// if this process is killed first. Whoever takes the lock next is alone.
	Lock *os.File
	// Engine, if set, is an argument of the one child that writes the agent's records.
	// Once that has exited, what is left of the agent needs no time to end.
	Engine string
}

// A Process is a running agent, seen through its stdin and stdout.
type Process interface {
	io.ReadWriteCloser
	// Stop returns once the agent and its children are gone, with how it exited.
	// It is called once.
	Stop() error
}

// A Launcher starts agents.
type Launcher func(Command) (Process, error)

// An agent is asked to end three times, each less politely. It gets time after
// its input ends because agents write their last records then.
const (
	afterEOF  = 500 * time.Millisecond
	afterTerm = 2 * time.Second
	afterKill = 2 * time.Second

	poll = 2 * time.Millisecond
)

// watchdog kills a process group when its own input ends, which happens however
// the daemon dies. A parent-death signal would reach one process, on Linux only.
const watchdog = `trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$0"`

type process struct {
	stdin    io.WriteCloser
	stdout   *os.File
	group    int
	engine   string
	watchdog *exec.Cmd
	exited   chan struct{}
	exit     error
}

// Exec is the [Launcher] of real programs. Each gets a session and a process
// group of its own.
func Exec(c Command) (Process, error) {
	program, err := LookPath(c.Argv[0], c.Env)
	if err != nil {
		return nil, err
	}
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOut.Close()
	cmd := &exec.Cmd{
		Path: program, Args: c.Argv, Env: c.Env, Dir: c.Dir, Stdout: childOut, Stderr: c.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: afterEOF,
	}
	p := &process{stdout: stdout, engine: c.Engine, exited: make(chan struct{})}
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	p.group = cmd.Process.Pid
	go func() {
		p.exit = cmd.Wait()
		_ = stdout.SetReadDeadline(time.Now().Add(afterEOF)) // a child may hold the pipe open
		close(p.exited)
	}()
	if err := p.guard(c.Lock); err != nil {
		_ = p.Stop() // how it exits is of no interest
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *process) guard(lock *os.File) error {
	cmd := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", watchdog, strconv.Itoa(p.group)}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if _, err := cmd.StdinPipe(); err != nil { // cmd keeps it open until Wait
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.watchdog = cmd
	return nil
}

func (p *process) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *process) Write(b []byte) (int, error) { return p.stdin.Write(b) }
func (p *process) Close() error                { return errors.Join(p.stdin.Close(), p.stdout.Close()) }

func (p *process) Stop() error {
	if !p.hangUp() && !p.signal(syscall.SIGTERM, afterTerm) {
		p.signal(syscall.SIGKILL, afterKill) // what is left then is dead, and only waits to be reaped
	}
	<-p.exited
	if p.watchdog != nil {
		_ = p.watchdog.Process.Kill()
		_ = p.watchdog.Wait() // reports the kill
	}
	return p.exit
}

// hangUp ends the agent's input, and gives it time to write its last records.
func (p *process) hangUp() (gone bool) {
	var engines []proc.Info
	if p.engine != "" {
		engines = slices.DeleteFunc(proc.All(), func(t proc.Info) bool {
			return t.Group != p.group || !slices.Contains(proc.Args(t.PID), p.engine)
		})
	}
	_ = p.stdin.Close() // may be closed already
	if len(engines) == 0 {
		return p.gone(afterEOF)
	}
	runs := func(t proc.Info) bool { return proc.Runs(t.PID, "") }
	for deadline := time.Now().Add(afterEOF); slices.ContainsFunc(engines, runs) && time.Now().Before(deadline); {
		time.Sleep(poll)
	}
	return false
}

func (p *process) signal(sig syscall.Signal, wait time.Duration) (gone bool) {
	_ = syscall.Kill(-p.group, sig) // the group may have just ended
	return p.gone(wait)
}

// gone waits for the process group to be empty.
func (p *process) gone(wait time.Duration) bool {
	deadline := time.After(wait)
	select {
	case <-p.exited:
	case <-deadline:
		return false
	}
	for {
		if pid, _ := syscall.Wait4(-p.group, nil, syscall.WNOHANG, nil); pid > 0 {
			continue // an orphan that this process adopted
		}
		if syscall.Kill(-p.group, 0) != nil {
			return true
		}
		select {
		case <-time.After(poll):
		case <-deadline:
			return false
		}
	}
}

// Getenv returns the value of key that a child with this environment gets.
func Getenv(env []string, key string) (value string) {
	for _, entry := range env {
		if v, ok := strings.CutPrefix(entry, key+"="); ok {
			value = v
		}
	}
	return value
}

// LookPath finds a program in the PATH of env. It skips relative folders, so
// that a project's files never choose the agent.
func LookPath(name string, env []string) (string, error) {
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	for _, dir := range filepath.SplitList(Getenv(env, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%q is not in the daemon's PATH: install it, or give its full path in config.json", name)
}
