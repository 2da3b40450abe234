package relay

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"baton/client/relayproto"
	"baton/relay/store"
)

// Options configure a relay. Listen, Admin, Data, Limits and Log are required.
type Options struct {
	Listen, Admin string
	Data          string
	// PublicURL is where machines reach the relay. With it set, a login that was
	// signed for any other address is refused.
	PublicURL string
	// AdminTokenFile replaces the token that the relay makes for itself.
	AdminTokenFile string
	// TrustedProxies may name a request's client in X-Forwarded-For.
	TrustedProxies []netip.Prefix

	TLS    TLS
	NATS   store.NATS
	Wake   Wake
	Limits Limits

	// A relay that is told to stop stays unready for DrainDelay, so that a load
	// balancer notices. Then moves under way have DrainTime to end.
	DrainDelay, DrainTime time.Duration

	Version string
	Log     *slog.Logger
}

// TLS says where the public listener's certificate comes from: files, or ACME.
// With neither, it speaks plain HTTP.
type TLS struct {
	CertFile, KeyFile string

	ACME                     bool
	ACMEEmail, ACMEDirectory string
}

// Wake says whom to call when a move waits for a cloud machine that is offline.
type Wake struct {
	URL       string
	TokenFile string
}

// Limits bound what machines can ask of a relay.
type Limits struct {
	// Of one node.
	Connections int
	Handshakes  int   // connections that have not logged in yet
	BufferBytes int64 // of pages on their way, beyond the two that each move may always have

	// Of one client address, on one node.
	AddressHandshakes int
	JoinFailures      int // a minute

	// Of one account.
	Machines    int
	Codes       int // a day
	Moves       int // unsettled
	ParkedBytes int64
	CallRate    int   // logins and calls a second on one node, tunnels apart
	CallBytes   int64 // in its unanswered calls on one node

	// Of one connection.
	Calls int // unanswered

	// Of the store.
	StoreBytes int64 // parked by all accounts; the default is as much as fits
	ParkTime   time.Duration
}

// DefaultLimits suit a small server.
var DefaultLimits = Limits{
	Connections: 20_000, Handshakes: 1024, BufferBytes: 64 << 20,
	AddressHandshakes: 256, JoinFailures: 10,
	Machines: 100, Codes: 200, Moves: 256, ParkedBytes: 8 << 30, CallRate: 50, CallBytes: 64 << 20,
	Calls: 256, ParkTime: 7 * 24 * time.Hour,
}

// publicURL returns PublicURL in its one spelling. A host and port with no scheme
// means plain HTTP, unless the relay has a certificate.
func (o Options) publicURL() (string, error) {
	if plain, bare := relayproto.PlainURL(o.PublicURL); o.PublicURL == "" || bare && o.TLS == (TLS{}) {
		return plain, nil
	}
	return relayproto.ParseURL(o.PublicURL)
}

// Check finds options that are malformed, or that do not go together.
func (o Options) Check() error {
	public, err := o.publicURL()
	if err != nil {
		return fmt.Errorf("--public-url: %w", err)
	}
	wake, err := url.Parse(o.Wake.URL)
	switch t := o.TLS; {
	case (t.CertFile == "") != (t.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case t.ACME && t.CertFile != "":
		return errors.New("--acme and --tls-cert both give the relay a certificate: choose one")
	case t.ACME && !strings.HasPrefix(public, "https://"):
		return errors.New("--acme needs the name to certify: add --public-url https://NAME")
	case !t.ACME && t.ACMEEmail+t.ACMEDirectory != "":
		return errors.New("--acme-email and --acme-directory need --acme")
	case o.Wake.URL == "" && o.Wake.TokenFile != "":
		return errors.New("--wake-token-file needs --wake-url")
	case o.Wake.URL != "" && (err != nil || wake.Host == "" || wake.Scheme != "http" && wake.Scheme != "https"):
		return errors.New("--wake-url must start with http:// or https://")
	case o.Wake.URL != "" && wake.User != nil:
		return errors.New("--wake-url holds a secret, which other users can read in a command line: use --wake-token-file")
	case o.Limits.ParkTime < time.Second:
		return errors.New("--park-time must be at least 1s")
	}
	return o.NATS.Check()
}
