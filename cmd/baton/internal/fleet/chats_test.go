package fleet

import (
	"slices"
	"testing"

	"baton/daemon/protocol"
)

func TestOnceHidesOldCopiesAndNeverATwin(t *testing.T) {
	old := Chat{Summary: protocol.Summary{SessionID: "x", LastSeq: 9, MovedTo: protocol.Place{Machine: "b"}.JSON()}}
	on := func(machine string) Chat { return Chat{protocol.Summary{SessionID: "x", LastSeq: 5}, machine} }
	var machines []string
	for _, c := range Once([]Chat{old, on("b"), on("c")}, nil) {
		machines = append(machines, c.Machine)
	}
	if !slices.Equal(machines, []string{"b", "c"}) {
		t.Errorf("listed on %q", machines)
	}
}
