package relay

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"baton/daemon/durable"
	"baton/relay/dashboard"
)

// An Operator is a client of a relay's admin listener. A relay leaves one in its
// data folder, so whoever can read that folder may use it.
type Operator struct {
	Address string `json:"address"`
	Token   string `json:"token"`
}

var accessFormat = durable.Format[Operator]{Name: "baton.relay.admin", Version: 1}

func accessFile(data string) string { return filepath.Join(data, "admin.json") }

// saveAccess records the admin address, and returns the token, which lasts across restarts.
func saveAccess(data, address string) (token string, err error) {
	o, err := accessFormat.Load(accessFile(data))
	if errors.Is(err, os.ErrNotExist) {
		o.Token = rand.Text()
	} else if err != nil {
		return "", err
	}
	o.Address = address
	return o.Token, accessFormat.Save(accessFile(data), o)
}

// OperatorOf returns the operator of the relay that has this data folder.
func OperatorOf(data string) (Operator, error) {
	o, err := accessFormat.Load(accessFile(data))
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("no relay has run with the data folder %s: start one with `baton relay`, or pass its --data", data)
	}
	return o, err
}

// Invite makes a code that opens one account.
func (o Operator) Invite(ctx context.Context) (invitation Invitation, err error) {
	err = o.call(ctx, http.MethodPost, invitePath, &invitation)
	return invitation, err
}

// Dashboard returns the link to the dashboard, once it is sure that the link works.
// The token is in the fragment, which a browser sends to no server.
func (o Operator) Dashboard(ctx context.Context) (string, error) {
	if err := o.call(ctx, http.MethodGet, dashboard.MachinesPath, new(dashboard.Machines)); err != nil {
		return "", err
	}
	return o.origin() + "/#token=" + viewToken(o.Token), nil
}

// origin takes the address as it was given to listen on, where no host means all.
func (o Operator) origin() string {
	host, port, err := net.SplitHostPort(o.Address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return "http://127.0.0.1:" + port
	}
	return "http://" + strings.TrimPrefix(o.Address, "http://")
}

func (o Operator) call(ctx context.Context, method, path string, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, o.origin()+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+o.Token)
	// No proxy, which would see the token.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("cannot reach the relay's admin listener (%w): start it with `baton relay`, or pass its --admin address", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(string(bytes.TrimSpace(body)))
	}
	return json.Unmarshal(body, result)
}
