package terminal

import (
	"cmp"

	"baton/daemon/protocol"
)

// State says in a few words what a chat is doing, or where it went.
func State(chat protocol.Summary) string {
	switch {
	case chat.Fault != "":
		return "stopped by a fault"
	case movedAway(chat):
		return "moved to " + destination(chat)
	case chat.Moving:
		return "frozen: moving to " + destination(chat)
	case chat.Status == protocol.StatusWaiting:
		return "waiting for an answer"
	case chat.Setup != "":
		return "setting up"
	case chat.Move != nil:
		return OneLine(string(chat.Status)) + ", about to move to " + destination(chat)
	case chat.UI && chat.Status == protocol.StatusRunning:
		return "working in its own UI"
	case chat.UI:
		return "idle in its own UI"
	case chat.Status == protocol.StatusDisconnected:
		return "agent exited"
	}
	return OneLine(string(chat.Status))
}

func movedAway(chat protocol.Summary) bool {
	return len(chat.MovedTo) > 0 && string(chat.MovedTo) != "null"
}

// destination is where a chat went, or is going.
func destination(chat protocol.Summary) string {
	if chat.Move != nil && !movedAway(chat) {
		return placeName(chat.Move.To)
	}
	return placeName(protocol.PlaceOf(chat.MovedTo))
}

// placeName is the other end of a move, as a person would call it.
func placeName(p protocol.Place) string {
	return OneLine(cmp.Or(p.Machine, p.Socket, p.Cwd, "another machine"))
}

// QueueState is the word for prompts that wait.
func QueueState(held bool) string {
	if held {
		return "held"
	}
	return "queued"
}
