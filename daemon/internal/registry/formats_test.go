package registry

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, catalogFormat)
	durabletest.Pin(t, forwardsFormat)
}
