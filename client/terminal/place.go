package terminal

import (
	"cmp"

	"baton/daemon/protocol"
)

// placeName is the other end of a move, as a person would call it.
func placeName(p protocol.Place) string {
	return OneLine(cmp.Or(p.Machine, p.Socket, "another machine"))
}

// State says in a few words what a chat is doing, or where it went.
func State(chat protocol.Summary) string {
	var to protocol.Place
	if chat.Move != nil {
		to = chat.Move.To
	}
	switch {
	case movedAway(chat):
		return "moved to " + placeName(protocol.PlaceOf(chat.MovedTo))
	case chat.Moving:
		return "frozen: moving to " + placeName(to)
	case chat.Status == protocol.StatusWaiting:
		return "waiting for permission"
	case chat.Move != nil:
		return OneLine(string(chat.Status)) + ", about to move to " + placeName(to)
	case chat.Status == protocol.StatusDisconnected:
		return "agent exited"
	}
	return OneLine(string(chat.Status))
}

func movedAway(chat protocol.Summary) bool {
	return len(chat.MovedTo) > 0 && string(chat.MovedTo) != "null"
}
