package client

import (
	"testing"

	"baton/daemon/protocol"
)

func TestAPlainDaemonsErrorsAreTyped(t *testing.T) {
	plain := func(code int, message, data string) error {
		return typed(&protocol.Error{Code: code, Message: message, Data: []byte(data)})
	}
	err := plain(protocol.CodeRefused, "transfer.offset: log has 5 bytes: not 0", `{"size":5}`)
	if kind, text := protocol.SplitRefusal(err); kind != protocol.RefusedOffset || text != "log has 5 bytes: not 0" || *protocol.Data(err).Size != 5 {
		t.Errorf("got %q, %q and %+v", kind, text, protocol.Data(err))
	}
	if missing, ok := AsNoChat(plain(protocol.CodeNotFound, `no session matches "fig"`, "")); !ok || missing.Error() != `no chat matches "fig"` {
		t.Errorf("got %v, %v", missing, ok)
	}
	for _, message := range []string{"Session not found: fig", "transfer.unknown: no such move"} {
		if IsNoChat(plain(protocol.CodeNotFound, message, "")) {
			t.Errorf("%q is taken for a missing chat", message)
		}
	}
}
