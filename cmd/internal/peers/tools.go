package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

// startSSH starts a server, and returns the client's configuration for the host "there".
func startSSH(ctx context.Context, p *Peer) (config string, err error) {
	port, err := p.port()
	if err != nil {
		return "", err
	}
	key, config, serverConfig := filepath.Join(p.home, "key"), filepath.Join(p.home, "ssh_config"), filepath.Join(p.home, "sshd_config")
	err = errors.Join(
		p.command(ctx, p.home, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run(),
		os.WriteFile(serverConfig, fmt.Appendf(nil, `ListenAddress %s:%s
HostKey %[3]s
AuthorizedKeysFile %[3]s.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
PermitUserRC no
SetEnv "HOME=%s" "PATH=%s"
`, serverHost, port, key, p.home, os.Getenv("PATH")), 0o600),
		os.WriteFile(config, fmt.Appendf(nil, `Hostname %s
Port %s
IdentityFile %[3]s
UserKnownHostsFile %[3]s.known
StrictHostKeyChecking accept-new
BatchMode yes
`, p.host(), port, key), 0o600))
	if err != nil {
		return "", err
	}
	return config, p.serve(ctx, "tcp", serverHost+":"+port, "sshd", "-D", "-e", "-f", serverConfig)
}

func startRsync(ctx context.Context, p *Peer) (copier, error) {
	config, err := startSSH(ctx, p)
	return func(ctx context.Context, m *meter.Meter, job Job) error {
		return m.Run(p.command(ctx, p.home,
			"rsync", "-az", "--compress-choice=zstd", "-e", "ssh -F "+config, job.From, "there:"+job.To))
	}, err
}

// startPipe opens the connection beforehand, as a link has.
func startPipe(ctx context.Context, p *Peer) (copier, error) {
	const pipe = `tar -C "$1" -cf - "$2" | zstd -q -3 -T0 --long=27 | ssh -F "$3" -S "$4" there "zstd -qd --long=27 | tar -C '$5' -xf -"`
	config, err := startSSH(ctx, p)
	socket := filepath.Join(p.home, "open")
	if err == nil {
		err = p.serve(ctx, "unix", socket, "ssh", "-F", config, "-c", "aes128-gcm@openssh.com", "-M", "-N", "-S", socket, "there")
	}
	return func(ctx context.Context, m *meter.Meter, job Job) error {
		return m.Run(p.command(ctx, p.home, "sh", "-c", pipe,
			"sh", filepath.Dir(job.From), filepath.Base(job.From), config, socket, job.To))
	}, err
}
