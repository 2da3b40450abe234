package link

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, accountFormat)
	durabletest.Pin(t, entryFormat)
	durabletest.Pin(t, keysFormat)
	durabletest.Pin(t, placementFormat)
}
