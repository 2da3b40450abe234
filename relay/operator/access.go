package operator

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/relay/store"
)

var accessFormat = durable.Format[access]{Name: "baton.relay.admin", Version: 2}

// access is what a relay leaves in its data folder, so whoever can read that folder may run it.
type access struct {
	Client
	Cluster bool `json:"cluster,omitempty"`
}

func accessFile(data string) string { return filepath.Join(data, "admin.json") }

// ErrNeverRan means that a folder is not the data folder of any relay.
var ErrNeverRan = errors.New("no relay has run with the data folder")

// minToken keeps a token that the operator chose from being guessed.
const minToken = 16

// ReadToken reads the file that --admin-token-file names.
func ReadToken(file string) (string, error) {
	const flag = "--admin-token-file"
	token, err := store.ReadSecret(file, flag)
	if err == nil && len(token) < minToken {
		err = fmt.Errorf("%s: the token has %d characters, and needs %d: make one with `openssl rand -hex 16`", flag, len(token), minToken)
	}
	return token, err
}

// SaveAccess leaves the admin address and token where [Local] finds them, and returns
// the token. Without a token file the relay makes its own, which lasts across restarts.
func SaveAccess(data, address, tokenFile string, cluster bool) (token string, err error) {
	c, err := accessFormat.Load(accessFile(data))
	switch {
	case tokenFile != "":
		c.Token, err = ReadToken(tokenFile)
	case errors.Is(err, os.ErrNotExist):
		c.Token, err = rand.Text(), nil
	}
	if err != nil {
		return "", err
	}
	c.Address, c.Cluster = address, cluster
	return c.Token, accessFormat.Save(accessFile(data), c)
}

// Local returns a client of the relay that has this data folder.
func Local(data string) (Client, error) {
	c, err := accessFormat.Load(accessFile(data))
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%w %s: start one with `baton relay`, pass its --data, or from another computer its --admin and --admin-token-file",
			ErrNeverRan, data)
	}
	return c.Client, err
}

// InCluster reports whether the relay that last had this data folder kept its store elsewhere.
func InCluster(data string) bool {
	c, _ := accessFormat.Load(accessFile(data)) // with no such file, it had none
	return c.Cluster
}
