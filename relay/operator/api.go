// Package operator owns the API through which a relay is run: both of its ends.
//
//	api.go       its paths and messages
//	server.go    serves it, with accounts.go, codes.go and backup.go, and logs each act
//	client.go    calls it
//	tokens.go    who may call it; access.go leaves the token where the relay's own machine finds it
package operator

import (
	"strings"
	"time"

	"baton/client/trust"
)

// Root is where the admin listener serves the API.
const Root = "/api/v1"

const (
	accountsPath = "/accounts"
	machinesPath = "/machines"
	codesPath    = "/codes"
	backupPath   = "/backup"
	restorePath  = "/restore"
	emptyPath    = "/restore/empty"
)

// shortID is how much of an account's id or a machine's key is shown, and enough to name it.
const shortID = 8

// ShortID shortens an account's id or a machine's key.
func ShortID(id string) string {
	id = withoutDashes(id)
	return id[:min(len(id), shortID)]
}

// withoutDashes drops the dashes that would make an id look like a flag.
func withoutDashes(id string) string { return strings.TrimLeft(strings.TrimSpace(id), "-") }

// An Account is one person's machines.
type Account struct {
	ID          string    `json:"id"`
	Label       string    `json:"label"`
	Opened      time.Time `json:"opened"`
	Machines    []Machine `json:"machines"`
	Moves       int       `json:"moves"` // under way
	ParkedBytes int64     `json:"parkedBytes"`
}

// A Machine is a member of an [Account], whose id and label it repeats.
type Machine struct {
	Name     string     `json:"name"`
	Role     trust.Role `json:"role"`
	Key      string     `json:"key"`
	Code     string     `json:"code,omitempty"` // the id of the reusable code that added it
	Account  string     `json:"account"`
	Label    string     `json:"label"`
	Version  string     `json:"version"` // empty if it has not said
	Online   bool       `json:"online"`
	LastSeen time.Time  `json:"lastSeen,omitzero"`
	Barred   bool       `json:"barred"`
}

// An Invitation is a new code. Nothing shows its secret again.
type Invitation struct {
	Code  string `json:"code"`
	URL   string `json:"url"`
	ID    string `json:"id"`
	Label string `json:"label"`
}

// A Code can open one account, which gets its label.
type Code struct {
	ID      string    `json:"id"`
	Label   string    `json:"label"`
	Expires time.Time `json:"expires,omitzero"`
}

// Restored says what a restore has brought back.
type Restored struct {
	Made     time.Time `json:"made,omitzero"` // the backup, if there was one
	Accounts []Account `json:"accounts"`
}

// labelled is the body of a request that takes a label.
type labelled struct {
	Label string `json:"label"`
}
