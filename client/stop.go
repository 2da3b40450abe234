package client

import (
	"context"
	"path/filepath"
)

// AwaitStop returns once a service that was told to stop has let go of the home.
func (h Home) AwaitStop(ctx context.Context, s Service) error {
	lock, err := lockWhenFree(ctx, filepath.Join(h.Dir, s.Name+".lock"))
	if err != nil {
		return err
	}
	return lock.Close()
}
