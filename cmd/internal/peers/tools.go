package peers

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/cmd/internal/meter"
)

// together runs the two ends of a transfer, and stops both if either fails.
func together(ctx context.Context, m *meter.Meter, ends ...func(context.Context) *exec.Cmd) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, end := range ends {
		g.Go(func() error { return m.Run(end(ctx)) })
	}
	return g.Wait()
}

// A lookout calls seen whenever a write holds its word.
type lookout struct {
	word string
	seen func()
}

func (l lookout) Write(p []byte) (int, error) {
	if strings.Contains(string(p), l.word) {
		l.seen()
	}
	return len(p), nil
}

func startCroc(ctx context.Context, p *Peer) (copier, error) {
	// croc gives up on a receiver that is in the room before its sender, so the
	// receiver starts a moment after the sender has shown the code.
	const headStart = 20 * time.Millisecond
	ports := make([]string, 5)
	for i := range ports {
		var err error
		if ports[i], err = p.port(); err != nil {
			return nil, err
		}
	}
	err := p.serve(ctx, "tcp", serverHost+":"+ports[0], "croc", "relay", "--host", serverHost, "--ports", strings.Join(ports, ","))
	return func(ctx context.Context, m *meter.Meter, job Job) error {
		code, shown := rand.Text(), make(chan struct{})
		croc := func(ctx context.Context, dir string, args ...string) *exec.Cmd {
			common := []string{"--yes", "--ignore-stdin", "--disable-clipboard", "--relay", p.host() + ":" + ports[0]}
			if !p.shaped {
				common = append(common, "--no-compress") // faster where the line is no limit
			}
			cmd := p.command(ctx, dir, "croc", append(common, args...)...)
			cmd.Env = append(cmd.Env, "CROC_SECRET="+code)
			return cmd
		}
		return together(ctx, m, func(ctx context.Context) *exec.Cmd {
			// It asks for files one at a time, unless they are zipped.
			cmd := croc(ctx, p.home, "send", "--no-local", fmt.Sprint("--zip=", job.ManyFiles), job.From)
			cmd.Stderr = lookout{code, sync.OnceFunc(func() { close(shown) })}
			return cmd
		}, func(ctx context.Context) *exec.Cmd {
			select {
			case <-shown:
				time.Sleep(headStart)
			case <-ctx.Done():
			}
			return croc(ctx, job.To)
		})
	}, err
}

func startWormhole(ctx context.Context, p *Peer) (copier, error) {
	var ports []string
	for _, server := range []string{"wormhole-mailbox", "transitrelay"} {
		port, err := p.port()
		if err == nil {
			err = p.serve(ctx, "tcp", serverHost+":"+port, "twist3", server, "--port=tcp:"+port+":interface="+serverHost)
		}
		ports = append(ports, port)
		if err != nil {
			return nil, err
		}
	}
	runs := 0
	return func(ctx context.Context, m *meter.Meter, job Job) error {
		runs++
		code := fmt.Sprint(runs, "-", rand.Text())
		wormhole := func(verb string, args ...string) func(context.Context) *exec.Cmd {
			return func(ctx context.Context) *exec.Cmd {
				return p.command(ctx, job.To, "wormhole", append([]string{
					"--relay-url", "ws://" + p.host() + ":" + ports[0] + "/v1", "--transit-helper", "tcp:" + p.host() + ":" + ports[1],
					verb, "--no-listen", "--hide-progress",
				}, args...)...)
			}
		}
		return together(ctx, m, wormhole("send", "--code", code, job.From), wormhole("receive", "--accept-file", code))
	}, nil
}
