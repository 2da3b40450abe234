package daemon

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, catalogFormat)
	durabletest.Pin(t, draftFormat)
	durabletest.Pin(t, fixedFormat)
	durabletest.Pin(t, forwardsFormat)
	durabletest.Pin(t, markFormat)
	durabletest.Pin(t, metaFormat)
	durabletest.Pin(t, outcomeFormat)
	durabletest.Pin(t, receiveFormat)
	durabletest.Pin(t, relocationFormat)
}
