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
	"regexp"
	"strconv"
	"strings"
	"time"

	"baton/client/trust"
)

// A Relay is a relay as a link reaches it.
type Relay struct {
	URL string // as [ParseURL] returns it
	CA  string // as [NewClient] takes it
	// User and Password are for basic authentication in front of the relay.
	User, Password string
	// Proxy is the URL of the proxy to use. If it is empty, the environment says.
	Proxy string
}

func (r Relay) header() http.Header {
	request := http.Request{Header: http.Header{versionHeader: {strconv.Itoa(Version)}}}
	if r.User != "" {
		request.SetBasicAuth(r.User, r.Password)
	}
	return request.Header
}

// ProxyURL returns the proxy through which the relay is reached, or nil.
func (r Relay) ProxyURL() (*url.URL, error) {
	if r.Proxy != "" {
		return url.Parse(r.Proxy)
	}
	address, err := url.Parse(r.URL)
	if err != nil {
		return nil, err
	}
	return http.ProxyFromEnvironment(&http.Request{URL: address})
}

func (r Relay) client() (*http.Client, error) {
	client, err := NewClient(r.CA)
	if err != nil {
		return nil, err
	}
	transport := client.Transport.(*http.Transport)
	transport.Proxy = func(*http.Request) (*url.URL, error) { return r.ProxyURL() }
	transport.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
		if response.StatusCode != http.StatusOK {
			return proxyRefusal(response.StatusCode)
		}
		return nil
	}
	return client, nil
}

func (r Relay) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = r.header()
	client, err := r.client()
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
		if i := strings.LastIndex(typed, "@"); i >= 0 {
			typed = "..." + typed[i:] // what comes before may be a password
		}
		return "", fmt.Errorf("%q is not a relay's URL: it looks like https://relay.example.com or http://192.0.2.7:7420", typed)
	}
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return strings.TrimRight(u.String(), "/"), nil
}

// People paste a password as it is, so it runs to the last @. Only a port is not taken for its start.
var (
	withUser = regexp.MustCompile(`^(\w+://)?([^:/]*)(:.*)?@(.*)$`)
	withPath = regexp.MustCompile(`^(\w+://)?[^:/@]+(:\d+)?/`)
)

// SplitUser takes the user, and any password, out of a URL as it was typed.
func SplitUser(typed string) (rest string, user *url.Userinfo) {
	typed = strings.TrimSpace(typed)
	parts := withUser.FindStringSubmatch(typed)
	if parts == nil || withPath.MatchString(typed) {
		return typed, nil
	}
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	if password, given := strings.CutPrefix(parts[3], ":"); given {
		return parts[1] + parts[4], url.UserPassword(unescape(parts[2]), unescape(password))
	}
	return parts[1] + parts[4], url.User(unescape(parts[2]))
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

// Time returns the relay's clock, to the second.
func (r Relay) Time(ctx context.Context) (time.Time, error) {
	response, err := r.do(ctx, http.MethodGet, "/healthz", nil)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}
