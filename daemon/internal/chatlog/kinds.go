package chatlog

import (
	"strings"

	"baton/daemon/protocol"
)

// Kinds of agent update that the daemon reads.
const (
	KindUserChunk  = "user_message_chunk"
	KindAgentChunk = "agent_message_chunk"
)

// Displayable reports whether updates of this kind are part of the conversation.
func Displayable(kind string) bool {
	switch kind {
	case KindUserChunk, KindAgentChunk, "agent_thought_chunk", "tool_call", "tool_call_update", "plan":
		return true
	}
	return false
}

// ReplaySuffix ends the kind of an update that repeats what the log has, and is not shown.
const ReplaySuffix = ".replay"

// IsUpdate reports whether the record is a session/update that the agent sent live.
func (e Entry) IsUpdate() bool {
	if e.Dir != protocol.DirIn || strings.HasSuffix(e.Kind, ReplaySuffix) {
		return false
	}
	return Displayable(e.Kind) || e.Msg("method").Str == protocol.NotifyUpdate
}

func (e Entry) inTranscript() bool {
	if e.Dir != protocol.DirMux {
		return e.Dir == protocol.DirIn && Displayable(e.Kind)
	}
	switch e.Kind {
	case protocol.KindUserMessage, protocol.KindTurnStarted, protocol.KindTurnResult,
		protocol.KindQueued, protocol.KindDequeued, protocol.KindQueueRemoved, protocol.KindQueueUpdated,
		protocol.KindQueueOrder, protocol.KindQueuePaused, protocol.KindQueueResumed,
		protocol.KindPermissionRequest, protocol.KindPermissionAuto, protocol.KindPermissionDecision,
		protocol.KindOffer, protocol.KindOfferDecision,
		protocol.KindForked, protocol.KindImported, protocol.KindNotice:
		return true
	}
	return false
}

// Passes reports whether any of kinds matches the record. No kinds pass everything.
func (e Entry) Passes(kinds protocol.Kinds) bool {
	for _, kind := range kinds {
		switch {
		case kind == protocol.KindsAll, kind == e.Kind,
			kind == protocol.KindsMux && e.Dir == protocol.DirMux,
			kind == protocol.KindsWire && e.Dir != protocol.DirMux && !e.IsUpdate(),
			kind == protocol.KindsTranscript && e.inTranscript():
			return true
		}
	}
	return len(kinds) == 0
}
