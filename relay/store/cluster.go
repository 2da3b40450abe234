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
	for _, file := range []string{c.CredentialsFile, c.PasswordFile, c.TokenFile} {
		if _, err := os.ReadFile(file); file != "" && err != nil {
			return nil, fmt.Errorf("cannot read the secret for NATS: %w", err)
		}
	}
	secret := func(file string) string {
		text, _ := os.ReadFile(file) // without it the server refuses, which is logged
		return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	}
	if c.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.CredentialsFile))
	}
	if c.User != "" {
		options = append(options, nats.UserInfoHandler(func() (string, string) { return c.User, secret(c.PasswordFile) }))
	}
	if c.TokenFile != "" {
		options = append(options, nats.TokenHandler(func() string { return secret(c.TokenFile) }))
	}
	if c.CAFile != "" {
		options = append(options, nats.RootCAs(c.CAFile))
	}
	if c.CertFile != "" {
		options = append(options, nats.ClientCert(c.CertFile, c.KeyFile))
	}
	return options, nil
}
