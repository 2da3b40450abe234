package store

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
)

// NATS says how to reach NATS servers. Without a URL, a server runs in this process.
type NATS struct {
	URL string // one or more, with commas between them
	// Replicas defaults to three, or to one on a server that is in no cluster.
	Replicas int

	CredentialsFile    string
	User, PasswordFile string
	TokenFile          string

	CAFile, CertFile, KeyFile string
}

// Check finds settings that do not go together.
func (n NATS) Check() error {
	switch {
	case n.URL == "" && n != NATS{}:
		return errors.New("the --nats-... flags need --nats")
	case strings.Contains(n.URL, "@"):
		return errors.New("--nats holds a secret, which other users can read in a command line: use --nats-user with --nats-password-file, or --nats-token-file")
	case (n.User == "") != (n.PasswordFile == ""):
		return errors.New("--nats-user and --nats-password-file go together")
	case (n.CertFile == "") != (n.KeyFile == ""):
		return errors.New("--nats-cert and --nats-key go together")
	}
	return nil
}

// options have every file read again at each connection, so that secrets can be rotated.
func (n NATS) options() (options []nats.Option, err error) {
	secret := func(path, flag string) func() string {
		if _, unusable := ReadSecret(path, flag); unusable != nil {
			err = unusable
		}
		return func() string {
			text, _ := ReadSecret(path, flag) // without it the server refuses, which is logged
			return text
		}
	}
	if n.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(n.CredentialsFile))
	}
	if n.User != "" {
		password := secret(n.PasswordFile, "--nats-password-file")
		options = append(options, nats.UserInfoHandler(func() (string, string) { return n.User, password() }))
	}
	if n.TokenFile != "" {
		options = append(options, nats.TokenHandler(secret(n.TokenFile, "--nats-token-file")))
	}
	if n.CAFile != "" {
		options = append(options, nats.RootCAs(n.CAFile))
	}
	if n.CertFile != "" {
		options = append(options, nats.ClientCert(n.CertFile, n.KeyFile))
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
