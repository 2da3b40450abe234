package relay_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"baton/client/move"
	"baton/relay"
	rt "baton/relay/relaytest"
	"baton/relay/store"
	"baton/relay/store/natstest"
)

// natsAccount makes a NATS operator with one account, as nsc would. It returns the
// servers' settings, and the credentials file of a user of that account.
func natsAccount(t *testing.T) (settings, credentialsFile string) {
	newKey := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		key := rt.Must(nkeys.CreatePair(kind))(t)
		return key, rt.Must(key.PublicKey())(t)
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)

	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: 1 << 30, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	settings = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }\n",
		rt.Must(jwt.NewOperatorClaims(operatorID).Encode(operator))(t),
		systemID, rt.Must(jwt.NewAccountClaims(systemID).Encode(operator))(t),
		accountID, rt.Must(claims.Encode(operator))(t))

	credentials := rt.Must(jwt.FormatUserConfig(rt.Must(jwt.NewUserClaims(userID).Encode(account))(t), rt.Must(user.Seed())(t)))(t)
	credentialsFile = filepath.Join(t.TempDir(), "relay.creds")
	rt.Check(t, os.WriteFile(credentialsFile, credentials, 0o600))
	return settings, credentialsFile
}

func TestAClusterWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	settings, credentials := natsAccount(t)
	authority := rt.NewAuthority(t)
	cert, key := authority.Issue(t.TempDir())
	settings += fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 60 }", cert, key, authority.File)
	site := rt.StartOn(t, rt.Must(natstest.New(t.TempDir(), 3, settings))(t), 2, func(o *relay.Options) {
		o.NATS = store.NATS{CredentialsFile: credentials, CAFile: authority.File, CertFile: cert, KeyFile: key}
	})

	t.Log("a move is parked, and is delivered with one server gone")
	laptop, desktop := site.Pair()
	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	report := laptop.Await(laptop.Move(laptop.Chat("fix", 1<<20), desktop), move.Parked)
	site.NATS.Servers[0].Stop()
	desktop.Wake()
	laptop.Lands(report, desktop)

	t.Log("a node with a wrong file ends at once, and names the cause")
	_, strangers := natsAccount(t)
	for cause, spoil := range map[string]func(*store.NATS){
		"Authorization Violation": func(n *store.NATS) { n.CredentialsFile = strangers },
		"unknown authority":       func(n *store.NATS) { n.CAFile = rt.NewAuthority(t).File },
		"no nkey seed":            func(n *store.NATS) { n.CredentialsFile = cert },
	} {
		options := site.Nodes[0].Options
		options.Data, options.NATS.URL = t.TempDir(), site.NATS.Servers[1].URL
		spoil(&options.NATS)
		ctx, cancel := context.WithTimeout(t.Context(), rt.Patience)
		if _, err := relay.Open(ctx, options); err == nil || !found(err.Error(), cause) || ctx.Err() != nil {
			t.Errorf("want %q, got %v", cause, err)
		}
		cancel()
	}
}
