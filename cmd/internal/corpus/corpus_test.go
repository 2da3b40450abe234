package corpus

import (
	"bytes"
	"os"
	"testing"

	"baton/daemon/chatlog"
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
		var state chatlog.State
		if torn, err := state.CatchUp(chat.Log()); err != nil || torn > 0 || state.Turns == 0 || state.Turn != nil {
			t.Fatalf("the log folds to %d turns with %d bytes left over: %v", state.Turns, torn, err)
		}
		data, _ := os.ReadFile(chat.Log())
		return data
	}
	if first := log(1); !bytes.Equal(first, log(1)) || bytes.Equal(first, log(2)) {
		t.Error("the bytes do not follow the seed")
	}
}
