package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"baton/client"
	"baton/daemon/durable"
)

// stopTime is how long a process has to end in good order.
const stopTime = 15 * time.Second

// A Process is a relay, a daemon or a link. It can be started again after it has ended.
type Process struct {
	Args, Env []string
	Log       string // takes its output

	service *client.Service // nil for a relay
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts the process. For a daemon or a link, it waits until the socket is served.
func (p *Process) Start(ctx context.Context) error {
	if err := p.start(nil); err != nil || p.service == nil {
		return err
	}
	for exited := false; ; {
		if conn, err := p.service.Dial(ctx); err == nil {
			return conn.Close()
		} else if exited {
			return fmt.Errorf("the %s did not start: %s", p.service.Name, p.Output())
		}
		select {
		case <-p.exited:
			exited = true // another that was started on demand may serve the socket
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (p *Process) start(stdout *os.File) error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, durable.FileMode)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.Command(p.Args[0], p.Args[1:]...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", p.Env, log, log
	if stdout != nil {
		cmd.Stdout = stdout
	}
	// Ctrl-C reaches only the rig's owner, which ends the processes in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // what went wrong is in the log
	}()
	return nil
}

// PID is the id of the process that was started last.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is all that the process has logged.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log) // no log is no output
	return string(text)
}

// Stop ends the process in good order, or else by force.
func (p *Process) Stop() {
	if p.cmd == nil {
		return
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails if it has ended
	select {
	case <-p.exited:
	case <-time.After(stopTime):
		p.Kill()
	}
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails if it has ended
	<-p.exited
}
