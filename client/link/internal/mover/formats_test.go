package mover

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, entryFormat)
	durabletest.Pin(t, placementFormat)
}
