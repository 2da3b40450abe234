package peers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/cmd/internal/meter"
)

// startSSH starts a server, and returns the client's configuration for the host "there".
func startSSH(ctx context.Context, p *Peer) (config string, err error) {
	port, err := p.port()
	if err != nil {
		return "", err
	}
	key, serverConfig := filepath.Join(p.home, "key"), filepath.Join(p.home, "sshd_config")
	config = filepath.Join(p.home, "ssh_config")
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

func startClone(ctx context.Context, p *Peer) (copier, error) {
	config, err := startSSH(ctx, p)
	return func(ctx context.Context, m *meter.Meter, job Job) error {
		return m.Run(p.command(ctx, job.To, "git", "-c", "core.sshCommand=ssh -F "+config, "clone", "--quiet", "--depth=1", "there:"+job.From))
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
