package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"baton/relay"
)

const defaultAdmin = "127.0.0.1:7421"

// relayFlags are all that configures a relay.
type relayFlags struct {
	relay.Options
	logLevel  slog.Level
	logFormat string
}

func (f *relayFlags) define(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.Listen, "listen", ":7420", "the `ADDR` that machines connect to")
	flags.StringVar(&f.PublicURL, "public-url", "", "the `URL` at which machines reach the relay")
	flags.Func("trusted-proxies", "believe X-Forwarded-For from these addresses or `CIDRS`", f.addProxies)
	flags.StringVar(&f.Admin, "admin", defaultAdmin, "the `ADDR` of the metrics and the operator's API")
	flags.StringVar(&f.AdminTokenFile, "admin-token-file", "", "a `FILE` with the admin token (default: one made for this node)")
	defineDataFlag(flags, &f.Data)

	flags.StringVar(&f.TLS.CertFile, "tls-cert", "", "serve TLS with the chain in this PEM `FILE`, reloaded when it changes")
	flags.StringVar(&f.TLS.KeyFile, "tls-key", "", "the PEM `FILE` with that certificate's key")
	flags.BoolVar(&f.TLS.ACME, "acme", false, "get a certificate for --public-url by ACME, and accept the authority's terms")
	flags.StringVar(&f.TLS.ACMEEmail, "acme-email", "", "the `ADDRESS` at which the authority can reach you")
	flags.StringVar(&f.TLS.ACMEDirectory, "acme-directory", "", "the authority's directory `URL` (default: Let's Encrypt)")

	c := &f.NATS
	flags.StringVar(&c.URL, "nats", "", "keep all state in the NATS cluster at these `URLS` (default: in --data)")
	flags.Var((*countFlag)(&c.Replicas), "nats-replicas", "keep `N` copies (default: 3, or 1 on a single server)")
	flags.StringVar(&c.CredentialsFile, "nats-creds", "", "a NATS credentials `FILE`")
	flags.StringVar(&c.User, "nats-user", "", "the NATS user's `NAME`")
	flags.StringVar(&c.PasswordFile, "nats-password-file", "", "a `FILE` with that user's password")
	flags.StringVar(&c.TokenFile, "nats-token-file", "", "a `FILE` with a NATS token")
	flags.StringVar(&c.CAFile, "nats-ca", "", "require TLS to NATS, and trust the authorities in this PEM `FILE`")
	flags.StringVar(&c.CertFile, "nats-cert", "", "a PEM `FILE` with a client certificate for NATS")
	flags.StringVar(&c.KeyFile, "nats-key", "", "the PEM `FILE` with that certificate's key")

	flags.StringVar(&f.Wake.URL, "wake-url", "", "POST to this `URL` while a move or a command needs an offline cloud machine")
	flags.StringVar(&f.Wake.TokenFile, "wake-token-file", "", "a `FILE` with a bearer token for that URL")

	f.Limits = relay.DefaultLimits
	l := &f.Limits
	flags.Var((*countFlag)(&l.Connections), "max-connections", "at most `N` connections to this node")
	flags.Var((*countFlag)(&l.Handshakes), "max-handshakes", "at most `N` machines that are logging in or joining")
	flags.Var((*countFlag)(&l.AddressHandshakes), "max-address-handshakes", "at most `N` of those from one address")
	flags.Var((*countFlag)(&l.JoinFailures), "max-join-failures", "at most `N` failed joins a minute from one address")
	flags.Var((*countFlag)(&l.Machines), "max-machines", "at most `N` machines in an account")
	flags.Var((*countFlag)(&l.Codes), "max-codes", "at most `N` invitations a day from an account")
	flags.Var((*countFlag)(&l.Moves), "max-moves", "at most `N` moves under way in an account")
	flags.Var((*countFlag)(&l.CallRate), "max-call-rate", "serve `N` calls a second for an account")
	flags.Var((*countFlag)(&l.Calls), "max-calls", "at most `N` unanswered calls from one machine")
	flags.Var((*sizeFlag)(&l.CallBytes), "max-call-bytes", "at most this `SIZE` in the unanswered calls of an account")
	flags.Var((*sizeFlag)(&l.BufferBytes), "max-buffer-bytes", "lend moves at most this `SIZE` of memory for pages")
	flags.Var((*sizeFlag)(&l.ParkedBytes), "max-parked-bytes", "park at most this `SIZE` for an account")
	flags.Var((*sizeFlag)(&l.StoreBytes), "max-store-bytes", "park at most this `SIZE` for all accounts (default: what fits)")
	flags.DurationVar(&l.ParkTime, "park-time", l.ParkTime, "keep parked chats for this `TIME`")

	flags.DurationVar(&f.DrainDelay, "drain-delay", 0, "after SIGTERM, stay up and unready for this `TIME`")
	// The default ends within the 30 s that supervisors commonly allow.
	flags.DurationVar(&f.DrainTime, "drain-time", 20*time.Second, "then give moves under way this `TIME` to end")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL` up: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "", "log in this `FORMAT`: text or json (default: text, or json with --json)")
}

func defineDataFlag(flags *pflag.FlagSet, data *string) {
	flags.StringVar(data, "data", "", "the relay's data `DIR` (default: relay in BATON_HOME)")
}

// readVariables fills each flag that was not given from its variable, if that is not empty.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "BATON_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && !f.Changed && f.Name != "help" {
			if fault := f.Value.Set(value); fault != nil {
				err = usagef("%s=%s: %v", name, value, fault)
			}
		}
	})
	return err
}

func (f *relayFlags) logger(v voice) (*slog.Logger, error) {
	if format := strings.ToLower(f.logFormat); format == "json" || format == "text" {
		v.json = format == "json"
	} else if format != "" {
		return nil, usagef("--log-format is text or json, not %q", f.logFormat)
	}
	return v.logger(f.logLevel), nil
}

// A countFlag is for a whole number from 1 up.
type countFlag int

func (*countFlag) Type() string     { return "N" }
func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }

func (c *countFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New("give a whole number from 1 up")
	}
	*c = countFlag(n)
	return nil
}

// A sizeFlag is for a number of bytes, with or without a unit.
type sizeFlag int64

func (*sizeFlag) Type() string { return "SIZE" }

func (s *sizeFlag) String() string {
	if *s == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*s))
}

func (s *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || int64(n) < 1 {
		return errors.New("give a size such as 500MB or 8GiB")
	}
	*s = sizeFlag(n)
	return nil
}

// addProxies reads addresses and networks, with commas between them.
func (f *relayFlags) addProxies(text string) error {
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		network, err := netip.ParsePrefix(word)
		if address, single := netip.ParseAddr(word); single == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is neither an address nor a network such as 10.0.0.0/8", word)
		}
		f.TrustedProxies = append(f.TrustedProxies, network)
	}
	return nil
}
