package transfer

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, fixedFormat)
	durabletest.Pin(t, outcomeFormat)
	durabletest.Pin(t, stagingFormat)
}
