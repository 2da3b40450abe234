package workspace

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, heldFormat)
	durabletest.Pin(t, journalFormat)
	durabletest.Pin(t, snapshotFormat)
}
