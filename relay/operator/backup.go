package operator

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"baton/relay/store"
)

// maxBackup is more than a store's history and the accounts of a large relay, packed.
const maxBackup = 1 << 30

// ReadBackup reads a backup to its end, and checks it.
func ReadBackup(from io.Reader) (store.Backup, error) {
	packed, err := io.ReadAll(io.LimitReader(from, maxBackup+1))
	if err != nil {
		return store.Backup{}, fmt.Errorf("cannot read the backup: %w", err)
	} else if len(packed) > maxBackup {
		return store.Backup{}, fmt.Errorf("a backup may have %d bytes, and this has more", maxBackup)
	}
	return store.OpenBackup(packed)
}

func (s Server) backup(w http.ResponseWriter, request *http.Request) {
	empty, err := s.Store.Accounts.Empty(request.Context())
	if empty { // as after its whole disk was replaced, when a timer would overwrite the backup that is needed
		err = mistakef(http.StatusConflict, "the relay has never had an account, so there is nothing to back up")
	}
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/gzip")
	if err := s.Store.Backup(request.Context(), w); err != nil {
		s.Log.Warn("a backup broke off", "error", err)
		panic(http.ErrAbortHandler) // the status has been sent
	}
	s.record(request, "backup made")
}

func (s Server) restore(ctx context.Context, request *http.Request) (none Restored, err error) {
	backup, err := ReadBackup(request.Body)
	if err != nil {
		return none, mistake{err, http.StatusBadRequest}
	}
	restored, err := Restore(ctx, s.Store, &backup)
	if err != nil {
		return none, err
	}
	s.record(request, "backup restored", "made", restored.Made, "accounts", len(restored.Accounts))
	for _, a := range restored.Accounts {
		s.record(request, "account restored", "account", a.ID, "label", a.Label)
	}
	return restored, nil
}

func (s Server) acceptLoss(ctx context.Context, request *http.Request) (Restored, error) {
	restored, err := Restore(ctx, s.Store, nil)
	if err == nil {
		s.record(request, "store accepted without a backup")
	}
	return restored, err
}

// Restore restores a backup. With none, it has a store that lost its accounts go on without them.
func Restore(ctx context.Context, to *store.Store, backup *store.Backup) (Restored, error) {
	restored := Restored{Accounts: []Account{}}
	switch {
	case backup == nil && !to.Lost():
		return restored, mistakef(http.StatusConflict, "the store has not lost its accounts, and stays as it is")
	case backup == nil:
		return restored, to.EndLoss(ctx)
	}
	added, err := to.Restore(ctx, *backup)
	for _, a := range added {
		restored.Accounts = append(restored.Accounts, accountOf(a))
	}
	restored.Made = backup.Made
	return restored, err
}
