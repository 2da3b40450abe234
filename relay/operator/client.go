package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"baton/relay/store"
)

// dialTime bounds the wait for a host that drops packets.
const dialTime = 10 * time.Second

// A Client calls a relay's admin listener.
type Client struct {
	// Address is HOST:PORT for plain HTTP, or the URL of a proxy in front of the listener.
	Address string `json:"address"`
	Token   string `json:"token"`
}

// Invite makes a code that opens one account, which gets the label.
func (c Client) Invite(ctx context.Context, label string) (Invitation, error) {
	return call[Invitation](ctx, c, http.MethodPost, codesPath, labelled{label})
}

// Codes lists the codes that can still open an account, oldest first.
func (c Client) Codes(ctx context.Context) ([]Code, error) {
	return call[[]Code](ctx, c, http.MethodGet, codesPath, nil)
}

// RevokeCode voids an unused code.
func (c Client) RevokeCode(ctx context.Context, id string) (Code, error) {
	id, _, _ = strings.Cut(strings.TrimSpace(id), "-") // a whole code's secret stays out of URLs and logs
	return call[Code](ctx, c, http.MethodDelete, item(codesPath, id), nil)
}

// Accounts lists the accounts, oldest first.
func (c Client) Accounts(ctx context.Context) ([]Account, error) {
	return call[[]Account](ctx, c, http.MethodGet, accountsPath, nil)
}

// LabelAccount sets the label of the account whose id starts with id.
func (c Client) LabelAccount(ctx context.Context, id, label string) (Account, error) {
	return call[Account](ctx, c, http.MethodPatch, item(accountsPath, id), labelled{label})
}

// RemoveAccount closes the account whose id starts with id for good, and returns it as it was.
func (c Client) RemoveAccount(ctx context.Context, id string) (Account, error) {
	return call[Account](ctx, c, http.MethodDelete, item(accountsPath, id), nil)
}

// Machines lists the machines of all accounts.
func (c Client) Machines(ctx context.Context) ([]Machine, error) {
	return call[[]Machine](ctx, c, http.MethodGet, machinesPath, nil)
}

// BarMachine keeps the machine whose key starts with key from the relay for good.
func (c Client) BarMachine(ctx context.Context, key string) (Machine, error) {
	return call[Machine](ctx, c, http.MethodDelete, item(machinesPath, key), nil)
}

// Backup returns a backup of the relay, which it has checked.
func (c Client) Backup(ctx context.Context) (none store.Backup, err error) {
	answer, err := c.open(ctx, http.MethodGet, backupPath, nil)
	if err != nil {
		return none, err
	}
	defer answer.Close()
	return ReadBackup(answer)
}

// Restore has the relay do what the function [Restore] does.
func (c Client) Restore(ctx context.Context, backup *store.Backup) (Restored, error) {
	if backup == nil {
		return call[Restored](ctx, c, http.MethodPost, emptyPath, nil)
	}
	return send[Restored](ctx, c, http.MethodPost, restorePath, bytes.NewReader(backup.Packed))
}

// Dashboard returns the link to the dashboard, once it is sure that the token is right.
// The link's own token is in the fragment, which a browser sends to no server.
func (c Client) Dashboard(ctx context.Context) (string, error) {
	if _, err := c.Codes(ctx); err != nil {
		return "", err
	}
	return c.origin() + "/#token=" + ViewToken(c.Token), nil
}

func item(path, id string) string { return path + "/" + url.PathEscape(id) }

// Dialable turns an address that means all interfaces into loopback.
func Dialable(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return "127.0.0.1:" + port
	}
	return address
}

func (c Client) origin() string {
	scheme, rest, isURL := strings.Cut(strings.TrimRight(c.Address, "/"), "://")
	if !isURL {
		scheme, rest = "http", scheme
	}
	return scheme + "://" + Dialable(rest)
}

func call[T any](ctx context.Context, c Client, method, path string, params any) (result T, err error) {
	var body []byte
	if params != nil {
		body, _ = json.Marshal(params) // it has only plain fields
	}
	return send[T](ctx, c, method, path, bytes.NewReader(body))
}

func send[T any](ctx context.Context, c Client, method, path string, body io.Reader) (result T, err error) {
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return result, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&result)
	return result, err
}

func (c Client) open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.origin()+Root+path, body)
	if err != nil || request.URL.User != nil {
		return nil, errors.New("--admin takes HOST:PORT, or a URL with no password in it")
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: dialTime}).DialContext}
	if request.URL.Scheme == "https" { // otherwise a proxy would see the token
		transport.Proxy = http.ProxyFromEnvironment
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the relay's admin listener (%w): start it with `baton relay`, or pass its --admin address", err)
	}
	ours := response.Header.Get(apiHeader) != ""
	if ours && response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if !ours {
		return nil, fmt.Errorf("%s answered %q, and not as a relay's admin listener does: check --admin, and that the relay runs this version of baton",
			c.origin(), response.Status)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // whatever arrived says the most
	return nil, errors.New(string(bytes.TrimSpace(text)))
}
