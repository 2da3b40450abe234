package store

import (
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) {
	durabletest.Pin(t, accountFormat)
	durabletest.Pin(t, backupFormat)
	durabletest.Pin(t, codeFormat)
	durabletest.Pin(t, endedFormat)
	durabletest.Pin(t, invitesFormat)
	durabletest.Pin(t, lossFormat)
	durabletest.Pin(t, moveFormat)
	durabletest.Pin(t, pageFormat)
	durabletest.Pin(t, recordFormat)
	durabletest.Pin(t, secretFormat)
	durabletest.Pin(t, wakeFormat)
	durabletest.Pin(t, recordsFormat)
	durabletest.Pin(t, indexFormat)
	durabletest.Pin(t, tallyFormat)
	durabletest.Pin(t, sightingsFormat)
	durabletest.Pin(t, witnessFormat)
}
