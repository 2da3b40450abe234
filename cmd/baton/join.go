package main

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/relayproto"
	"baton/client/trust"
)

func newJoinCommand(a *app) *cobra.Command {
	var p link.JoinParams
	var caFile, passwordFile string
	cmd := &cobra.Command{
		Use:   "join URL",
		Short: "Pair this machine, with a code from `baton invite` or `baton relay invite`",
		Long: `Pair this machine with the relay at URL. The code is read from the terminal or
from stdin, never from an argument, which other users could see.

A URL with no scheme means https://. One with a port falls back on http:// if the
relay answers that it speaks no TLS. For a relay behind basic authentication, put
USER@ before the host, and type the password when asked.`,
		Example: `  baton join https://relay.example.com
  baton join https://relay.example.com --name builder < code.txt
  baton join https://team@relay.example.com --password-file password.txt`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) (err error) {
			address, user := relayproto.SplitUser(args[0])
			if p.URL, err = relayproto.ParseURL(address); err != nil {
				return withExit(exitUsage, err)
			}
			if p.CA, err = readCA(caFile); err != nil {
				return err
			}
			if p.Password, err = a.password(ctx, user, passwordFile); err != nil {
				return err
			}
			if p.Code, err = a.readCode(ctx); err != nil {
				return err
			}
			if plain, bare := relayproto.PlainURL(address); bare && p.CA == "" && user == nil && relayproto.SpeaksNoTLS(ctx, p.URL) {
				a.sayf("%s speaks no TLS, so this machine reaches it over plain HTTP.", address)
				p.URL = plain
			}
			// The link may have been started with other settings than this command has.
			if proxy, _ := (relayproto.Relay{URL: p.URL}).ProxyURL(); proxy != nil {
				p.Proxy = proxy.String()
			}
			p.User, p.DefaultName = user.Username(), hostName()
			status, err := l.Join(ctx, p)
			if err != nil {
				return err
			}
			return a.result(status, func() {
				a.printf("Joined %s as the %s machine %s.", status.Relay, status.Role, status.Name)
				if status.Role == trust.Personal {
					suggestRecovery(ctx, a.voice, l)
				}
			})
		}),
	}
	cmd.Flags().StringVar(&p.Name, "name", "", "this machine's `NAME` (default: its host name, or \"cloud\" with a reusable code)")
	cmd.Flags().StringVar(&caFile, "ca-file", "", "also trust the authorities in this PEM `FILE`, from now on")
	cmd.Flags().StringVar(&passwordFile, "password-file", "", "read the password of the URL's user from this `FILE`")
	return cmd
}

// password finds that of a URL's user: in a file, in the URL, or by asking.
func (v voice) password(ctx context.Context, user *url.Userinfo, file string) (string, error) {
	switch password, inURL := user.Password(); {
	case user.Username() == "" && (file != "" || inURL):
		return "", usagef("a password needs a user: put USER@ before the host")
	case user.Username() == "":
		return "", nil
	case file != "":
		text, err := os.ReadFile(file)
		return strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"), err
	case inURL:
		v.sayf("Other users and your shell's history can see a password in the URL. Next time leave it out, and type it when asked.")
		return password, nil
	case !isTerminal(v.stdin):
		return "", usagef("there is no terminal to ask for the password of %q: give it with --password-file", user.Username())
	}
	return v.readHidden(ctx, "Password: ")
}

func readCA(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	if err == nil {
		// The line break keeps an empty file from passing for no file.
		text = append(bytes.TrimPrefix(text, []byte("\ufeff")), '\n')
		_, err = relayproto.NewClient(string(text))
	}
	return string(text), err
}

func hostName() string {
	host, _ := os.Hostname() // without one, the fallback below is used
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	host = strings.Trim(regexp.MustCompile(`[^a-z0-9_]+`).ReplaceAllString(host, "-"), "-_")
	if host == "" {
		return "machine"
	}
	return host[:min(len(host), 63)]
}
