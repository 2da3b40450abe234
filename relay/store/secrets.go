package store

import (
	"context"
	"encoding/hex"

	"baton/daemon/durable"
)

var secretFormat = durable.Format[[]byte]{Name: "baton.relay.secret", Version: 1}

// Secrets are the relay's own keys and certificates, which all nodes share.
type Secrets struct{ table table[[]byte] }

// secretKey spells any name in the few characters that a key may have.
func secretKey(name string) string { return hex.EncodeToString([]byte(name)) }

// Get returns a secret.
func (s Secrets) Get(ctx context.Context, name string) ([]byte, error) {
	return s.table.get(ctx, secretKey(name))
}

// Put stores a secret.
func (s Secrets) Put(ctx context.Context, name string, data []byte) error {
	return s.table.upsert(ctx, secretKey(name), data, func(stored *[]byte) error {
		*stored = data
		return nil
	})
}

// Delete deletes a secret.
func (s Secrets) Delete(ctx context.Context, name string) error {
	return s.table.delete(ctx, secretKey(name))
}
