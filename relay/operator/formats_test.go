package operator

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, accessFormat)
}
