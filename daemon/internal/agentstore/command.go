package agentstore

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"baton/daemon/internal/agent"
)

// agentCommand returns a command that runs an agent's own program in dir. When
// ctx ends, so do the processes that the program started.
func agentCommand(ctx context.Context, argv, env []string, dir string, args ...string) (*exec.Cmd, error) {
	if len(argv) == 0 {
		return nil, errors.New("the chat's harness has no command")
	}
	program, err := agent.LookPath(argv[0], env)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, slices.Concat(argv[1:], args)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(slices.Clone(env), "PWD="+dir), 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, nil
}
