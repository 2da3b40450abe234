package relay_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"
	"time"

	"baton/client/link"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay"
	rt "baton/relay/relaytest"
	"baton/relay/store"
	"baton/relay/store/natstest"
)

func TestACertificateIsReloadedAndALinkKeepsItsAuthority(t *testing.T) {
	t.Parallel()
	dir, old, renewed := t.TempDir(), rt.NewAuthority(t), rt.NewAuthority(t)
	cert, key := old.Issue(dir)
	site := rt.Start(t, func(o *relay.Options) { o.TLS = relay.TLS{CertFile: cert, KeyFile: key} })
	address := site.Nodes[0].URL()

	laptop := rt.NewMachine(t, "laptop")
	join := link.JoinParams{URL: address, Code: site.Code(), Name: "laptop"}
	matches(t, errorOf(laptop.Link.Join(t.Context(), join)), "unknown authority.*--ca-file")
	join.CA = old.PEM
	rt.Must(laptop.Link.Join(t.Context(), join))(t)
	laptop.Sleep()
	laptop.Wake()
	laptop.AwaitPeer(laptop, true)

	serves := func(a *rt.Authority) bool {
		return errorOf(relayproto.Relay{URL: address, CA: a.PEM}.Time(t.Context())) == nil
	}
	rt.Check(t, os.WriteFile(key, []byte("half written"), 0o600))
	for end := time.Now().Add(2 * relay.ReloadInterval); time.Now().Before(end); time.Sleep(relay.ReloadInterval / 4) {
		if !serves(old) {
			t.Fatal("the relay did not keep its certificate while the files were unusable")
		}
	}
	renewed.Issue(dir)
	rt.Eventually(t, "the new certificate is served", func() bool { return serves(renewed) })
	if !laptop.Status().Connected {
		t.Error("the reload ended a connection")
	}
}

func TestBehindAProxyUnderAPrefix(t *testing.T) {
	t.Parallel()
	for name, strip := range map[string]string{"stripped": "/tools/baton", "kept": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			front := httptest.NewUnstartedServer(nil)
			public := "http://" + front.Listener.Addr().String() + "/tools/baton"
			site := rt.Start(t, func(o *relay.Options) { o.PublicURL = public + "/" })
			backend := &url.URL{Scheme: "http", Host: site.Nodes[0].Address()}
			front.Config.Handler = http.StripPrefix(strip, &httputil.ReverseProxy{
				Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(backend) }, Transport: &http.Transport{DisableKeepAlives: true},
			})
			front.Start()
			t.Cleanup(front.Close)

			laptop, desktop := rt.NewMachine(t, "laptop"), rt.NewMachine(t, "desktop")
			rt.Must(laptop.Link.Join(t.Context(), link.JoinParams{URL: public, Code: site.Code(), Name: "laptop"}))(t)
			rt.Must(desktop.Link.Join(t.Context(), link.JoinParams{
				URL: public + "/", Code: laptop.Invite(trust.Personal), Name: "desktop",
			}))(t)
			laptop.Lands(laptop.Move(laptop.Chat("fix", 300<<10), desktop), desktop)
			if status, _ := rt.Get(t, public+"/readyz"); status != http.StatusOK {
				t.Errorf("/readyz answers %d", status)
			}
			matches(t, errorOf(site.Puppets(1)[0].Connect(t.Context(), relayproto.Relay{URL: backend.String()})), "this relay is "+public)
		})
	}
}

func TestNATSOverMutualTLS(t *testing.T) {
	t.Parallel()
	authority := rt.NewAuthority(t)
	cert, key := authority.Issue(t.TempDir())
	server := rt.Must(natstest.New(t.TempDir(), 1, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true }",
		cert, key, authority.File)))(t)
	rt.Check(t, server.Start())
	t.Cleanup(server.Stop)
	node := rt.Start(t, func(o *relay.Options) {
		o.NATS = store.NATS{URL: server.URL, CAFile: authority.File, CertFile: cert, KeyFile: key}
	}).Nodes[0]
	rt.Must(node.Operator().Invite(t.Context(), ""))(t)

	node.Stop()
	node.Options.NATS.CAFile = rt.NewAuthority(t).File
	matches(t, errorOf(relay.Open(t.Context(), node.Options)), "unknown authority")
}
