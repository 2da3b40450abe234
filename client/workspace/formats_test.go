package workspace

import (
	"testing"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/history"
	"baton/client/workspace/internal/state"
	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, reservationFormat)
	durabletest.Pin(t, state.RecordFormat)
	durabletest.Pin(t, state.StateFormat)
	durabletest.Pin(t, blobs.VersionsFormat)
	durabletest.Pin(t, history.DebtFormat)
	durabletest.Pin(t, history.WantFormat)
	durabletest.Pin(t, heldFormat)
	durabletest.Pin(t, needsFormat)
	durabletest.Pin(t, journalFormat)
	durabletest.Pin(t, snapshotFormat)
}
