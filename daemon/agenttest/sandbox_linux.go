package agenttest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// What the outer process tells the sandbox's first one.
const (
	scratchVar = "AGENTTEST_SCRATCH"
	hideVar    = "AGENTTEST_HIDE"
	gitVar     = "AGENTTEST_GIT"
)

func sandbox() (int, error) {
	if os.Getpid() == 1 && os.Args[0] == initName {
		return runInit()
	}
	return launch()
}

// launch starts the sandbox's first process and waits for it.
func launch() (int, error) {
	agents, err := filepath.Abs(os.Getenv(agentsVar))
	if err == nil {
		agents, err = filepath.EvalSymlinks(agents)
	}
	if _, missing := os.Stat(filepath.Join(agents, "node/bin/node")); err != nil || missing != nil || os.Getenv(agentsVar) == "" {
		return 0, fmt.Errorf("%s=%q is not a folder of installed agents.\n%s", agentsVar, os.Getenv(agentsVar), installHint)
	}
	git, err := exec.LookPath("git")
	if err != nil {
		return 0, err
	}
	homes := []string{os.Getenv("HOME")}
	if u, err := user.Current(); err == nil {
		homes = append(homes, u.HomeDir)
	}
	scratch, err := os.MkdirTemp("", "agenttest-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)

	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = initName
	cmd.Env = []string{
		agentsVar + "=" + agents, scratchVar + "=" + scratch, gitVar + "=" + git, hideVar + "=" + strings.Join(homes, ":"),
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot make namespaces (run as root, or allow unprivileged user namespaces): %w", err)
	}
	forwardSignals(cmd.Process)
	_ = cmd.Wait() // the status says it all
	return cmd.ProcessState.ExitCode(), nil
}

// forwardSignals lets an interrupt, or the SIGQUIT of a timeout, reach the tests.
func forwardSignals(to *os.Process) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	go func() {
		for s := range signals {
			_ = to.Signal(s) // it may have exited
		}
	}()
}

// runInit furnishes the namespaces, runs the tests, and meanwhile reaps the
// daemons that they leave behind, which would otherwise look alive for good.
func runInit() (int, error) {
	exe, err := os.Executable()
	if err != nil {
		return 0, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	agents := os.Getenv(agentsVar)
	if err := errors.Join(RaiseLoopback(), mountAll(filepath.Dir(exe), dir, agents)); err != nil {
		return 0, fmt.Errorf("setting up the sandbox: %w", err)
	}
	if err := errors.Join(os.MkdirAll(sandboxHome, 0o700), fillBin(agents)); err != nil {
		return 0, err
	}
	tests, err := os.StartProcess(exe, append([]string{exe}, os.Args[1:]...), &os.ProcAttr{
		Dir:   dir,
		Env:   []string{agentsVar + "=" + agents, "HOME=" + sandboxHome, "PATH=" + sandboxBin, "LANG=C.UTF-8"},
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
	})
	if err != nil {
		return 0, err
	}
	forwardSignals(tests)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == tests.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// RaiseLoopback brings up the loopback interface of the calling thread's network.
func RaiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

// mountAll hides the homes and /tmp, except for the folders in keep.
func mountAll(keep ...string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount private", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return os.NewSyscallError("mount /proc", err)
	}
	// An open folder can be mounted again after its path is covered.
	sources, targets := append([]string{os.Getenv(scratchVar)}, keep...), append([]string{"/tmp"}, keep...)
	for i, dir := range sources {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer f.Close()
		sources[i] = fmt.Sprintf("/proc/self/fd/%d", f.Fd())
	}
	for _, home := range filepath.SplitList(os.Getenv(hideVar)) {
		if home == "" || home == "/" {
			continue
		}
		if err := unix.Mount("tmpfs", home, "tmpfs", 0, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return os.NewSyscallError("mount over "+home, err)
		}
	}
	for i, target := range targets {
		if _, err := os.Stat(target); i > 0 && err == nil {
			continue // never hidden
		}
		if err := os.MkdirAll(target, 0o700); err != nil {
			return err
		}
		if err := unix.Mount(sources[i], target, "", unix.MS_BIND, ""); err != nil {
			return os.NewSyscallError("mount "+target, err)
		}
	}
	return nil
}

var agentProgram = regexp.MustCompile(`^(claude|codex|gemini|opencode|acpx)`)

// fillBin links the system's programs into one folder, less any agent that this
// machine has installed, so that no search of PATH can find one.
func fillBin(agents string) error {
	if err := os.MkdirAll(sandboxBin, 0o700); err != nil {
		return err
	}
	system, err := filepath.Glob("/usr/bin/*")
	if err != nil {
		return err
	}
	for _, program := range append([]string{
		filepath.Join(agents, "node/bin/node"), filepath.Join(agents, "node/bin/npm"), os.Getenv(gitVar), "/bin/sh", "/bin/bash",
	}, system...) {
		name := filepath.Base(program)
		if agentProgram.MatchString(name) {
			continue
		}
		if err := os.Symlink(program, filepath.Join(sandboxBin, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
