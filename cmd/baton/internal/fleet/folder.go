package fleet

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"baton/daemon/protocol"
)

// Folder returns the absolute path, on the daemon's machine, of a folder that the
// person named here. On another machine "~/" is its home, and a relative path is
// taken to lie in the same place under that home as it does under this one.
func (d Daemon) Folder(ctx context.Context, typed string) (string, error) {
	inHome := typed == "~" || strings.HasPrefix(typed, "~/")
	if d.Machine == "" && !inHome || filepath.IsAbs(typed) {
		return filepath.Abs(typed)
	}
	status, err := protocol.Status.Call(ctx, d, protocol.Empty{})
	if err != nil || inHome {
		return filepath.Join(status.UserHome, strings.TrimPrefix(typed, "~")), err
	}
	local, err := filepath.Abs(typed)
	home, noHome := os.UserHomeDir()
	if rest, outside := filepath.Rel(home, local); errors.Join(noHome, outside) == nil && filepath.IsLocal(rest) {
		return filepath.Join(status.UserHome, rest), err
	}
	return local, err
}
