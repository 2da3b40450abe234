package relayproto

import (
	"bytes"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"baton/client/move"
)

func TestParseURL(t *testing.T) {
	for typed, want := range map[string]string{
		"https://Relay.Example.com:443/baton/": "https://relay.example.com/baton",
		" relay.example.com\n":                 "https://relay.example.com",
		"relay.example.com:8443":               "https://relay.example.com:8443",
		"WS://[::1]:7420":                      "http://[::1]:7420",
		"wss://relay.example.com:8443":         "https://relay.example.com:8443",
		"ftp://relay.example.com":              "",
		"https://user:word@relay.example.com":  "",
		"https://":                             "",
		"not a url":                            "",
	} {
		if got, err := ParseURL(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseURL(%q) = %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestSplitUser(t *testing.T) {
	for typed, want := range map[string][3]string{
		"https://team@relay.test/baton":      {"https://relay.test/baton", "team", ""},
		"team:a@b/c#d?%@relay.test:7420":     {"relay.test:7420", "team", "a@b/c#d?%"},
		"http://me%40work:a%20b@[::1]:7420":  {"http://[::1]:7420", "me@work", "a b"},
		"https://me@work:word@relay.test":    {"https://relay.test", "me@work", "word"},
		"https://relay.test:8443/@team/path": {"https://relay.test:8443/@team/path", "", ""},
		"https://relay.test":                 {"https://relay.test", "", ""},
	} {
		rest, user := SplitUser(typed)
		password, _ := user.Password()
		if got := [3]string{rest, user.Username(), password}; got != want {
			t.Errorf("%s splits into %q", typed, got)
		}
	}
}

func TestOnlyABareHostAndPortMayMeanPlainHTTP(t *testing.T) {
	for typed, want := range map[string]string{
		"192.0.2.7:7420/baton":           "http://192.0.2.7:7420/baton",
		"[::1]:7420":                     "http://[::1]:7420",
		"relay.example.com":              "",
		"relay.example.com:443":          "",
		"https://relay.example.com:7420": "",
	} {
		if got, ok := PlainURL(typed); got != want || ok != (want != "") {
			t.Errorf("PlainURL(%q) = %q, %t; want %q", typed, got, ok, want)
		}
	}
}

func TestAnUnknownCertificateIsNoReasonToDoWithoutTLS(t *testing.T) {
	secure, plain := httptest.NewTLSServer(nil), httptest.NewServer(nil)
	defer secure.Close()
	defer plain.Close()
	for server, want := range map[*httptest.Server]bool{secure: false, plain: true} {
		if got := SpeaksNoTLS(t.Context(), "https://"+server.Listener.Addr().String()); got != want {
			t.Errorf("%s speaks no TLS: %t", server.URL, got)
		}
	}
}

func TestOnlyAReasonAndSealedTextLeaveALink(t *testing.T) {
	refusal := &move.Refusal{Reason: move.ReasonFolder, Text: "no /home/secret", Sealed: []byte("sealed")}
	for _, err := range []error{refusal, fmt.Errorf("in /home/secret: %w", refusal), errors.New("open /home/secret")} {
		sent := toWire(err)
		if text := fmt.Sprintf("%s %#v", sent, sent); strings.Contains(text, "secret") {
			t.Errorf("%v left as %s", err, text)
		}
		got, refused := errors.AsType[*move.Refusal](fromWire(sent))
		if refused != errors.Is(err, refusal) ||
			refused && (got.Reason != refusal.Reason || got.Text != "" || !bytes.Equal(got.Sealed, refusal.Sealed)) {
			t.Errorf("%v arrived as %#v", err, got)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02{}page"))
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if frame, err := SplitFrame(data); err == nil && !bytes.Equal(JoinFrame(frame), data) {
			t.Fatalf("%q splits into %q", data, frame)
		}
	})
}
