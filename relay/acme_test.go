package relay_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/acme"

	"baton/relay"
	rt "baton/relay/relaytest"
)

const acmeName = "relay.example.test"

// A directory is as much of RFC 8555 as one order with a TLS-ALPN challenge needs.
type directory struct {
	t         *testing.T
	authority *rt.Authority
	relay     func() string // where acmeName is

	mu     sync.Mutex
	status string // of the authorization
	chain  []byte
	issued int
}

func (d *directory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	answer := func(status int, location, body string) {
		w.Header().Set("Replay-Nonce", "nonce")
		w.Header().Set("Location", "http://"+r.Host+location)
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(body, "~", "http://"+r.Host))
	}
	order := func(status int, state string) {
		answer(status, "/order", `{"status":"`+state+`","authorizations":["~/authz"],"finalize":"~/finalize","certificate":"~/cert"}`)
	}
	const challenge = `{"type":"tls-alpn-01","url":"~/challenge","token":"token"}`
	switch r.URL.Path {
	case "/account":
		answer(http.StatusCreated, "/account", `{"status":"valid"}`)
	case "/new":
		d.status = "pending"
		order(http.StatusCreated, "pending")
	case "/authz":
		answer(http.StatusOK,
			"", `{"status":"`+d.status+`","identifier":{"type":"dns","value":"`+acmeName+`"},"challenges":[`+challenge+`]}`)
	case "/challenge":
		d.status = d.validate()
		answer(http.StatusOK, "", challenge)
	case "/order":
		order(http.StatusOK, "ready")
	case "/finalize":
		var signed struct{ Payload string }
		var payload struct{ CSR string }
		decode := func(text string) []byte { return rt.Must(base64.RawURLEncoding.DecodeString(text))(d.t) }
		rt.Check(d.t, json.NewDecoder(r.Body).Decode(&signed))
		rt.Check(d.t, json.Unmarshal(decode(signed.Payload), &payload))
		d.chain = d.authority.Sign(rt.Must(x509.ParseCertificateRequest(decode(payload.CSR)))(d.t).PublicKey, acmeName)
		d.issued++
		order(http.StatusOK, "valid")
	case "/cert":
		answer(http.StatusOK, "", string(d.chain))
	default:
		answer(http.StatusOK, "", `{"newNonce":"~/nonce","newAccount":"~/account","newOrder":"~/new"}`)
	}
}

func (d *directory) validate() string {
	// The challenge's certificate is self-signed by design.
	conn, err := tls.Dial("tcp", d.relay(), &tls.Config{
		ServerName: acmeName, NextProtos: []string{acme.ALPNProto}, InsecureSkipVerify: true,
	})
	if err != nil {
		return "invalid"
	}
	defer conn.Close()
	if state := conn.ConnectionState(); state.NegotiatedProtocol != acme.ALPNProto ||
		!slices.Contains(state.PeerCertificates[0].DNSNames, acmeName) {
		return "invalid"
	}
	return "valid"
}

func TestACertificateComesByACMEAndIsKept(t *testing.T) {
	t.Parallel()
	d := &directory{t: t, authority: rt.NewAuthority(t)}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	site := rt.Start(t, func(o *relay.Options) {
		o.PublicURL, o.TLS = "https://"+acmeName, relay.TLS{ACME: true, ACMEDirectory: server.URL}
	})
	d.relay = site.Proxy().Address

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(d.authority.PEM))
	handshake := func(name string) error {
		conn, err := tls.Dial("tcp", d.relay(), &tls.Config{ServerName: name, RootCAs: roots})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	rt.Check(t, handshake(acmeName))
	site.Nodes[0].Restart()
	rt.Check(t, handshake(acmeName))
	if handshake("other.example.test") == nil {
		t.Error("the relay has a certificate for another name")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.issued != 1 {
		t.Errorf("%d certificates were issued", d.issued)
	}
}
