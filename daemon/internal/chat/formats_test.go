package chat

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, draftFormat)
	durabletest.Pin(t, markFormat)
	durabletest.Pin(t, metaFormat)
	durabletest.Pin(t, relocationFormat)
}
