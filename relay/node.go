package relay

import (
	"context"
	"log/slog"

	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/cluster"
	"baton/relay/store"
)

// A node is what all parts of a relay share. It does not change once [Open] has returned.
type node struct {
	options Options
	url     string
	log     *slog.Logger
	store   *store.Store
	router  *cluster.Router
	metrics *metrics
	budget  *pageBudget
	moving  activity
	// ctx is for work that must outlast a connection. It ends just after the last one.
	ctx context.Context
}

// account names an account in a log line.
func (n *node) account(id trust.Hash) slog.Attr { return n.store.Accounts.Attr(id) }

// refuse counts a refusal, and returns it as the answer to a call.
func (n *node) refuse(why refusal, format string, args ...any) error {
	n.metrics.refused(why)
	return protocol.Errorf(protocol.CodeRefused, format, args...)
}

func (n *node) checkMachines(count int) error {
	if limit := n.options.Limits.Machines; count > limit {
		return n.refuse(refusedMachines,
			"the account would have %d machines, and the relay's limit is %d: remove one with `baton machines remove`", count, limit)
	}
	return nil
}
