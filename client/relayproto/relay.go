package relayproto

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"baton/client/trust"
)

// A Relay is a relay as a link reaches it.
type Relay struct {
	URL string // as [ParseURL] returns it
	CA  string // as [NewClient] takes it
}

func (r Relay) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header()
	client, err := NewClient(r.CA)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, r.failure(nil, err)
	}
	return response, nil
}

// NewClient returns the HTTP client with which a link reaches its relay. It
// honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY, and trusts the authorities in
// the PEM text ca, if there is any, besides the system's. It keeps no idle connection.
func NewClient(ca string) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{}}
	if ca != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("the CA file holds no certificate: it must have a block that starts with -----BEGIN CERTIFICATE-----")
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	// A login is signed for the address that was dialled, so a redirect cannot work.
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}, nil
}

// ParseURL returns a relay's URL in its one spelling. It takes ws and wss for
// http and https, and no scheme for https.
func ParseURL(typed string) (string, error) {
	typed = strings.TrimSpace(typed)
	full := typed
	if !strings.Contains(typed, "://") {
		full = "https://" + typed
	}
	u, err := url.Parse(full)
	if err == nil {
		u.Scheme = map[string]string{"http": "http", "ws": "http", "https": "https", "wss": "https"}[u.Scheme]
	}
	if err != nil || u.Scheme == "" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("%q is not a relay's URL: it looks like https://relay.example.com or http://192.0.2.7:7420", typed)
	}
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return strings.TrimRight(u.String(), "/"), nil
}

// PlainURL returns the http URL that a host and port with no scheme may also stand for.
func PlainURL(typed string) (plain string, ok bool) {
	typed = strings.TrimSpace(typed)
	u, err := url.Parse("http://" + typed)
	if err != nil || u.Port() == "" || u.Port() == "443" {
		return "", false
	}
	plain, err = ParseURL(u.String())
	return plain, err == nil
}

// SpeaksNoTLS reports whether the server at an https URL answers in plain HTTP.
// A certificate that is wrong, or no answer, is no reason to do without TLS.
func SpeaksNoTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := Relay{URL: address}.Time(ctx)
	return errors.Is(err, http.ErrSchemeMismatch)
}

// Join sends an application, and returns the answer unverified.
func (r Relay) Join(ctx context.Context, application trust.Application) (welcome trust.Welcome, err error) {
	body, err := json.Marshal(application)
	if err != nil {
		return welcome, err
	}
	response, err := r.do(ctx, http.MethodPost, JoinPath, body)
	if err != nil {
		return welcome, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.Header.Get(versionHeader) == "" {
		return welcome, r.failure(response, nil)
	}
	return welcome, json.NewDecoder(io.LimitReader(response.Body, MaxFrame)).Decode(&welcome)
}

// failure explains a request that got no answer, or a refusal.
func (r Relay) failure(response *http.Response, err error) error {
	switch {
	case response == nil:
		if cause, ok := errors.AsType[*url.Error](err); ok {
			err = cause.Err
		}
		next := "check the URL, and that `baton relay` runs there"
		if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
			next = "if it has an authority of its own, run `baton join` with --ca-file"
		}
		return fmt.Errorf("cannot reach the relay at %s (%w): %s", r.URL, err, next)
	case response.Header.Get("Location") != "":
		return fmt.Errorf("%s redirects to %q: join with the relay's own URL", r.URL, response.Header.Get("Location"))
	case response.Header.Get(versionHeader) == "":
		return fmt.Errorf("%s answered %q, and not as a relay does: check the URL, and that the relay behind it runs",
			r.URL, response.Status)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // whatever arrived says the most
	err = errors.New(strings.TrimSpace(string(text)))
	if seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")); seconds > 0 {
		return busyError{err, time.Duration(min(seconds, 60)) * time.Second}
	}
	return err
}

// A busyError is a refusal that says when to come back.
type busyError struct {
	error
	retry time.Duration
}

// Backoff returns the longest wait before dialling again after err, of which a link
// waits half or more. That is own, unless a busy relay has sent Retry-After.
func Backoff(err error, own time.Duration) time.Duration {
	if busy, ok := errors.AsType[busyError](err); ok {
		return 2 * busy.retry
	}
	return own
}

// Time returns the relay's clock, to the second.
func (r Relay) Time(ctx context.Context) (time.Time, error) {
	response, err := r.do(ctx, http.MethodGet, "/healthz", nil)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}
