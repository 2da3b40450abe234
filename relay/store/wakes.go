package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"baton/client/trust"
	"baton/daemon/durable"
)

var wakeFormat = durable.Format[Wake]{Name: "baton.relay.wake", Version: 1}

// A Wake paces the calls that start one machine, across all nodes.
type Wake struct {
	Calls int       `json:"calls,omitempty"`
	Next  time.Time `json:"next,omitzero"`
	// Failed is when the latest call failed, if it did.
	Failed time.Time `json:"failed,omitzero"`
}

// Wakes are kept for a day, by the machine's name: one that boots on an empty disk has a new key.
type Wakes struct{ table table[Wake] }

func wakeKey(account trust.Hash, machine string) string {
	return fmt.Sprintf("by.%s.wake.%x", account, strings.ToLower(machine))
}

// Update changes a machine's record, which starts empty. It may call change more than once.
func (s Wakes) Update(ctx context.Context, account trust.Hash, machine string, change func(*Wake)) error {
	return s.table.upsert(ctx, wakeKey(account, machine), Wake{}, func(w *Wake) error {
		change(w)
		return nil
	})
}

// Reset empties a machine's record, if it has one.
func (s Wakes) Reset(ctx context.Context, account trust.Hash, machine string) error {
	_, _, err := s.table.update(ctx, wakeKey(account, machine), func(w *Wake) error {
		*w = Wake{}
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
