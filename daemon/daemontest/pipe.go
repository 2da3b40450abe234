package daemontest

import (
	"context"
	"errors"
	"io"
	"net"

	"baton/daemon/internal/agent"
)

// InProcess returns a [agent.Launcher] whose agents are calls of run, over a pipe.
func InProcess(run func(ctx context.Context, stdin io.Reader, stdout io.Writer, env []string) error) agent.Launcher {
	return func(c agent.Command) (agent.Process, error) {
		ours, theirs := net.Pipe()
		ctx, cancel := context.WithCancel(context.Background())
		p := &piped{ours, cancel, make(chan error, 1)}
		go func() { p.exit <- errors.Join(run(ctx, theirs, theirs, c.Env), theirs.Close()) }()
		return p, nil
	}
}

type piped struct {
	net.Conn
	cancel context.CancelFunc
	exit   chan error
}

func (p *piped) Stop() error {
	p.cancel()
	return <-p.exit
}
