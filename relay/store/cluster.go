package store

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
)

// A Cluster says how to reach NATS servers. Without a URL, a server runs in this process.
type Cluster struct {
	URL string // one or more, with commas between them
	// Replicas defaults to three, or to one on a server that is in no cluster.
	Replicas int

	CredentialsFile    string
	User, PasswordFile string
	TokenFile          string

	CAFile, CertFile, KeyFile string
}

// Check finds settings that do not go together.
func (c Cluster) Check() error {
	switch {
	case c.URL == "" && c != Cluster{}:
		return errors.New("the --nats-... flags need --nats")
	case strings.Contains(c.URL, "@"):
		return errors.New("--nats holds a secret, which other users can read in a command line: use --nats-user with --nats-password-file, or --nats-token-file")
	case (c.User == "") != (c.PasswordFile == ""):
		return errors.New("--nats-user and --nats-password-file go together")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("--nats-cert and --nats-key go together")
	}
	return nil
}

// options have every file read again at each connection, so that secrets can be rotated.
func (c Cluster) options() (options []nats.Option, err error) {
	secret := func(path, flag string) func() string {
		if _, unusable := ReadSecret(path, flag); unusable != nil {
			err = unusable
		}
		return func() string {
			text, _ := ReadSecret(path, flag) // without it the server refuses, which is logged
			return text
		}
	}
	if c.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.CredentialsFile))
	}
	if c.User != "" {
		password := secret(c.PasswordFile, "--nats-password-file")
		options = append(options, nats.UserInfoHandler(func() (string, string) { return c.User, password() }))
	}
	if c.TokenFile != "" {
		options = append(options, nats.TokenHandler(secret(c.TokenFile, "--nats-token-file")))
	}
	if c.CAFile != "" {
		options = append(options, nats.RootCAs(c.CAFile))
	}
	if c.CertFile != "" {
		options = append(options, nats.ClientCert(c.CertFile, c.KeyFile))
	}
	return options, err
}

// ReadSecret reads a file that holds one secret, as an editor or echo leaves it.
// Errors name the flag that gave the path.
func ReadSecret(path, flag string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s: %s must hold one line, the secret", flag, path)
	}
	return secret, nil
}
