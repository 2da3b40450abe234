package account

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, accountFormat)
	durabletest.Pin(t, keysFormat)
}
