package relay

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"baton/daemon/durable"
	"baton/relay/dashboard"
	"baton/relay/store"
)

// An Operator is a client of a relay's admin listener. A relay leaves one in its
// data folder, so whoever can read that folder may use it.
type Operator struct {
	Address string `json:"address"`
	Token   string `json:"token"`
}

var operatorFormat = durable.Format[Operator]{Name: "baton.relay.admin", Version: 1}

func operatorFile(data string) string { return filepath.Join(data, "admin.json") }

// minToken keeps a token that the operator chose from being guessed.
const minToken = 16

// saveOperator leaves the admin address and token where [OperatorOf] finds them, and
// returns the token. One that the relay has made for itself lasts across restarts.
func saveOperator(o Options, address string) (token string, err error) {
	const flag = "--admin-token-file"
	operator, err := operatorFormat.Load(operatorFile(o.Data))
	switch {
	case o.AdminTokenFile != "":
		if operator.Token, err = store.ReadSecret(o.AdminTokenFile, flag); err == nil && len(operator.Token) < minToken {
			err = fmt.Errorf("%s: the token has %d characters, and needs %d: make one with `openssl rand -hex 16`",
				flag, len(operator.Token), minToken)
		}
	case errors.Is(err, os.ErrNotExist):
		operator.Token, err = rand.Text(), nil
	}
	if err != nil {
		return "", err
	}
	operator.Address = address
	return operator.Token, operatorFormat.Save(operatorFile(o.Data), operator)
}

// OperatorOf returns the operator of the relay that has this data folder.
func OperatorOf(data string) (Operator, error) {
	o, err := operatorFormat.Load(operatorFile(data))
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

// Accounts lists the accounts, oldest first.
func (o Operator) Accounts(ctx context.Context) (accounts []Account, err error) {
	err = o.call(ctx, http.MethodGet, accountsPath, &accounts)
	return accounts, err
}

// RemoveAccount deletes the account whose id starts with id, and ends its machines' connections.
func (o Operator) RemoveAccount(ctx context.Context, id string) (removed Account, err error) {
	err = o.call(ctx, http.MethodDelete, accountsPath+"?id="+url.QueryEscape(id), &removed)
	return removed, err
}

// Dashboard returns the link to the dashboard, once it is sure that the link works.
// The token is in the fragment, which a browser sends to no server.
func (o Operator) Dashboard(ctx context.Context) (string, error) {
	if err := o.call(ctx, http.MethodGet, dashboard.MachinesPath, new(dashboard.Machines)); err != nil {
		return "", err
	}
	return o.origin() + "/#token=" + viewToken(o.Token), nil
}

// origin is the URL of the admin listener. An address that means all interfaces becomes loopback.
func (o Operator) origin() string {
	return "http://" + dialable(strings.TrimPrefix(o.Address, "http://"))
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
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // whatever arrived says the most
		return errors.New(string(bytes.TrimSpace(text)))
	}
	return json.NewDecoder(response.Body).Decode(result)
}
