package daemon

import (
	"cmp"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// leftDir, in a chat's folder, has the checkpoint of its log as that last left.
const leftDir = "left"

// noteLeavingLocked spares a chat that comes back the folding of what it left with.
func (c *chat) noteLeavingLocked() {
	dir := filepath.Join(c.dir, leftDir)
	if c.log.State.Frozen != nil && os.MkdirAll(dir, durable.DirMode) == nil {
		_ = c.log.State.Checkpoint(dir) // it only saves time
	}
}

// listForStandby lists the bundle of a chat that is not leaving yet. Each listing
// takes the place of the one before.
func (c *chat) listForStandby(transferID string) (protocol.Manifest, error) {
	defer c.daemon.lockChat(c.id)()
	c.mu.Lock()
	err := c.settledLocked()
	c.mu.Unlock()
	if err = cmp.Or(err, bundle.CheckID("transferId", transferID)); err != nil {
		return protocol.Manifest{}, err
	}
	dir := c.daemon.path(transfersDir, outbound+transferID, "standby")
	if err := os.RemoveAll(dir); err != nil {
		return protocol.Manifest{}, err
	}
	manifest, err := c.describe(dir, false)
	manifest.TransferID = transferID
	return manifest, cmp.Or(err, bundle.CheckLimits(manifest.Files))
}
