package relaytest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates for one test.
type Authority struct {
	PEM  string
	File string // holds PEM

	t    testing.TB
	key  *ecdsa.PrivateKey
	root *x509.Certificate
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t, key: Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t), File: filepath.Join(t.TempDir(), "ca.pem")}
	a.root = &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	a.PEM = string(a.sign(a.root, a.key.Public()))
	Check(t, os.WriteFile(a.File, []byte(a.PEM), 0o600))
	return a
}

func (a *Authority) sign(c *x509.Certificate, key crypto.PublicKey) []byte {
	c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(90*24*time.Hour)
	return pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, c, a.root, key, a.key))(a.t),
	})
}

// Sign returns the PEM text of a certificate for 127.0.0.1 and any names.
func (a *Authority) Sign(key crypto.PublicKey, names ...string) []byte {
	return a.sign(&x509.Certificate{DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, key)
}

// Issue writes such a certificate and its key in dir, in place of any before.
func (a *Authority) Issue(dir string, names ...string) (certFile, keyFile string) {
	a.t.Helper()
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(a.t)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	Check(a.t, os.WriteFile(certFile, a.Sign(key.Public(), names...), 0o600))
	Check(a.t, os.WriteFile(keyFile,
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))(a.t)}), 0o600))
	return certFile, keyFile
}
