package relay

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/unixsock"
	"baton/relay/operator"
	"baton/relay/store"
)

// lockData makes the data folder, and keeps other processes from it until the file is closed.
func lockData(data string) (*os.File, error) {
	if err := durable.MkdirAll(data); err != nil {
		return nil, err
	}
	return unixsock.Lock(filepath.Join(data, "lock"))
}

// storeIn places the store's files in a data folder.
func storeIn(data string, o store.Options) store.Options {
	o.Dir, o.Witness = filepath.Join(data, "store"), filepath.Join(data, "witness.json")
	return o
}

// ErrAskRelay means that only the running relay can write to a data folder's store.
var ErrAskRelay = errors.New("the store is the running relay's")

// RestoreStopped is [operator.Restore] for the embedded store of a relay that does not run.
func RestoreStopped(ctx context.Context, data string, backup *store.Backup) (none operator.Restored, err error) {
	// A service could not open the files that another user, such as root, leaves in its folder.
	if info, err := os.Stat(data); err == nil && !unixsock.OwnedByUser(info) || operator.InCluster(data) {
		return none, ErrAskRelay
	}
	lock, err := lockData(data)
	if errors.Is(err, unixsock.ErrRunning) {
		return none, ErrAskRelay
	} else if err != nil {
		return none, err
	}
	defer lock.Close()
	s, err := store.Open(ctx, storeIn(data, store.Options{Log: slog.New(slog.DiscardHandler)}))
	if err != nil {
		return none, err
	}
	defer s.Close()
	return operator.Restore(ctx, s, backup)
}
