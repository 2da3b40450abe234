package agentstore

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, originFormat)
	durabletest.Pin(t, notesFormat)
}
