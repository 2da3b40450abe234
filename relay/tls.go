package relay

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"
	"golang.org/x/time/rate"

	"baton/relay/store"
)

// reloadInterval is how often, at most, a handshake has the certificate's files read.
const reloadInterval = time.Second

// tlsConfig returns nil for a relay that speaks plain HTTP. It offers no HTTP/2,
// over which a connection cannot become a WebSocket.
func tlsConfig(n *node) (*tls.Config, error) {
	switch o := n.options.TLS; {
	case o.CertFile != "":
		files := &certificateFiles{TLS: o, log: n.log, warn: rate.Sometimes{Interval: time.Minute}}
		if err := files.load(); err != nil {
			return nil, fmt.Errorf("cannot use --tls-cert and --tls-key: %w", err)
		}
		return &tls.Config{GetCertificate: files.certificate, NextProtos: []string{"http/1.1"}}, nil
	case o.ACME:
		return acmeConfig(n), nil
	}
	return nil, nil
}

// certificateFiles serves the certificate in two files, as they are now.
type certificateFiles struct {
	TLS
	log  *slog.Logger
	warn rate.Sometimes

	mu      sync.Mutex
	checked time.Time
	current *tls.Certificate
}

func (f *certificateFiles) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checked) > reloadInterval {
		// A renewal writes one file after the other.
		if err := f.load(); err != nil {
			f.warn.Do(func() { f.log.Warn("the certificate's files are unusable, so the old one stays", "error", err) })
		}
	}
	return f.current, nil
}

func (f *certificateFiles) load() error {
	f.checked = time.Now()
	pair, err := tls.LoadX509KeyPair(f.CertFile, f.KeyFile)
	if err == nil && (f.current == nil || !slices.EqualFunc(pair.Certificate, f.current.Certificate, bytes.Equal)) {
		f.current = &pair
		f.log.Info("certificate loaded", "names", pair.Leaf.DNSNames, "expires", pair.Leaf.NotAfter)
	}
	return err
}

// acmeConfig gets the certificate at the first handshake, by the TLS-ALPN challenge.
func acmeConfig(n *node) *tls.Config {
	public, _ := url.Parse(n.options.PublicURL) // Options.Check has
	manager := &autocert.Manager{
		Prompt: autocert.AcceptTOS, HostPolicy: autocert.HostWhitelist(public.Hostname()), Cache: acmeCache{n.store.Secrets},
		Email: n.options.TLS.ACMEEmail, Client: &acme.Client{DirectoryURL: n.options.TLS.ACMEDirectory, UserAgent: "baton"},
	}
	return &tls.Config{NextProtos: []string{"http/1.1", acme.ALPNProto}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := manager.GetCertificate(hello)
		if err != nil && hello.ServerName == public.Hostname() {
			n.log.Error("cannot get a certificate: the authority must reach this relay on port 443",
				"name", hello.ServerName, "error", err)
		}
		return certificate, err
	}}
}

// acmeCache is in the store, so that all nodes have one certificate, and any can answer a challenge.
type acmeCache struct{ store.Secrets }

func (c acmeCache) Get(ctx context.Context, name string) ([]byte, error) {
	data, err := c.Secrets.Get(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		err = autocert.ErrCacheMiss
	}
	return data, err
}
