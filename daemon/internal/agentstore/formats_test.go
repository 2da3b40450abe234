package agentstore

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, originFormat)
	durabletest.Pin(t, historyFormat)
	durabletest.Pin(t, sharedFormat)
	durabletest.Pin(t, deliveryFormat)
	durabletest.Pin(t, notesFormat)
}
