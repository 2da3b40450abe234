package relayproto

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// failure explains a request that got no answer, or a refusal.
func (r Relay) failure(response *http.Response, err error) error {
	if response == nil {
		return r.unreachable(err, runtime.GOOS)
	}
	switch version, status := response.Header.Get(versionHeader), response.StatusCode; {
	case status == http.StatusProxyAuthRequired:
		return r.unreachable(proxyRefusal(status), runtime.GOOS)
	case status == http.StatusUnauthorized && r.User == "":
		return fmt.Errorf("%s asks for a password: run `baton join %s`, which asks you for it", r.URL, strings.Replace(r.URL, "://", "://USER@", 1))
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s refuses the password of %q: check both, and run `baton join` with them", r.URL, r.User)
	case response.Header.Get("Location") != "":
		return fmt.Errorf("%s redirects to %q: join with the relay's own URL", r.URL, response.Header.Get("Location"))
	case version == "":
		return fmt.Errorf("%s answered %q, and not as a relay does: check the URL, and that the relay behind it runs",
			r.URL, response.Status)
	case status == http.StatusUpgradeRequired && version == strconv.Itoa(Version):
		return fmt.Errorf("a proxy on the way to %s does not pass WebSockets on: have it use HTTP/1.1, and forward the Upgrade and Connection headers", r.URL)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // whatever arrived says the most
	err = errors.New(strings.TrimSpace(string(text)))
	if seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")); seconds > 0 {
		return busyError{err, time.Duration(min(seconds, 60)) * time.Second}
	}
	return err
}

// A proxyRefusal is the status with which a proxy declined to connect.
type proxyRefusal int

func (e proxyRefusal) Error() string { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }

// unreachable explains a request that did not get as far as the relay.
func (r Relay) unreachable(err error, goos string) error {
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	where := r.URL
	if proxy, _ := r.ProxyURL(); proxy != nil {
		where += " through the proxy " + proxy.Host
	}
	const settings = "in HTTPS_PROXY or HTTP_PROXY, and try again (once joined, after `baton stop`)"
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	dial, _ := errors.AsType[*net.OpError](err)
	next := "check the URL, and that `baton relay` runs there"
	switch {
	case unknown:
		next = "if it has an authority of its own, run `baton join` with --ca-file"
	case errors.Is(err, proxyRefusal(http.StatusProxyAuthRequired)):
		next = "correct the proxy's user and password " + settings
	case goos == "darwin" && errors.Is(err, syscall.EHOSTUNREACH):
		next = "if it is on your own network, macOS may be keeping baton from it: see Local Network under Privacy & Security in System Settings, " +
			"or unload the launchd agent, run `baton stop`, and let a command in Terminal start the link"
	case dial != nil && dial.Op == "proxyconnect":
		next = "check the proxy's address " + settings
	}
	return fmt.Errorf("cannot reach the relay at %s (%w): %s", where, err, next)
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
