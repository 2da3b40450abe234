package main

import (
	"bytes"
	"context"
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
	var caFile string
	cmd := &cobra.Command{
		Use:   "join URL",
		Short: "Pair this machine, with a code from `baton invite` or `baton relay invite`",
		Long: `Pair this machine with the relay at URL. The code is read from the terminal or
from stdin, never from an argument, which other users could see.

A URL with no scheme means https://. One with a port falls back on http:// if the
relay answers that it speaks no TLS.`,
		Example: `  baton join https://relay.example.com
  baton join https://relay.example.com --name builder < code.txt`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) (err error) {
			if p.URL, err = relayproto.ParseURL(args[0]); err != nil {
				return withExit(exitUsage, err)
			}
			if p.CA, err = readCA(caFile); err != nil {
				return err
			}
			if p.Code, err = a.readCode(ctx); err != nil {
				return err
			}
			if plain, bare := relayproto.PlainURL(args[0]); bare && p.CA == "" && relayproto.SpeaksNoTLS(ctx, p.URL) {
				a.sayf("%s speaks no TLS, so this machine reaches it over plain HTTP.", args[0])
				p.URL = plain
			}
			p.DefaultName = hostName()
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
	return cmd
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
