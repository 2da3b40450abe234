package corpus

import (
	"bytes"
	"os"
	"testing"

	"baton/daemon/daemontest"
)

func TestAChatRepeatsForItsSeedAndFolds(t *testing.T) {
	log := func(seed uint64) []byte {
		text, err := NewText(seed)
		if err != nil {
			t.Fatal(err)
		}
		chat, err := Write(t.TempDir(), Profile{Bytes: 100_000}, text, "scripted", "/")
		if err != nil {
			t.Fatal(err)
		}
		if turns, err := daemontest.CountTurns(chat.Log()); err != nil || turns == 0 {
			t.Fatalf("the log folds to %d turns: %v", turns, err)
		}
		data, _ := os.ReadFile(chat.Log())
		return data
	}
	if first := log(1); !bytes.Equal(first, log(1)) || bytes.Equal(first, log(2)) {
		t.Error("the bytes do not follow the seed")
	}
}
