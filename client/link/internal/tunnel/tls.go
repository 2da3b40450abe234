package tunnel

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"baton/client/trust"
)

const handshakeTime = 10 * time.Second

var errImpostor = errors.New("the other end does not hold that machine's key")

// handshake secures a tunnel, as its client or its server. It closes raw if that fails.
func handshake(
	ctx context.Context, side func(net.Conn, *tls.Config) *tls.Conn,
	raw net.Conn, self ed25519.PrivateKey, peer trust.Key, services []string,
) (*tls.Conn, error) {
	// The certificate only carries the key. The roster is what vouches for it.
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, self.Public(), self)
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn := side(raw, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             services,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: self}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // in favour of the pin below
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !ed25519.PublicKey(peer[:]).Equal(state.PeerCertificates[0].PublicKey) {
				return errImpostor
			}
			return nil
		},
		// Small first records suit TCP's slow start, and here would each be a segment.
		DynamicRecordSizingDisabled: true,
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}
