package chat

import (
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// The messages of the records that only the daemon writes and no client of ours
// decodes. The others are in package protocol.
type (
	created struct {
		Harness string `json:"harness"`
	}
	statusChanged struct {
		Status protocol.SessionStatus `json:"status"`
	}
	policyChanged struct {
		Policy protocol.Policy `json:"policy"`
	}
	renamed struct {
		From string `json:"from"`
		To   string `json:"to"`
	}
	resumeLevel struct {
		Level string `json:"level"`
	}
	resumeFailed struct {
		Error string `json:"error"`
	}
	forkChild struct {
		ChildID string `json:"childId"`
	}
	forked struct {
		ParentID string `json:"parentId"`
		ForkSeq  int64  `json:"forkSeq"`
	}
	turnStarted struct {
		Prompt   string `json:"prompt"`
		Client   string `json:"client"`
		PromptID string `json:"promptId"`
		TurnID   string `json:"turnId"`
	}
	turnEnded struct {
		StopReason string `json:"stopReason,omitempty"`
		Error      string `json:"error,omitempty"`
		Code       int    `json:"code,omitempty"`
		TurnID     string `json:"turnId"`
		TurnSeq    int64  `json:"turnSeq"`
	}
	turnCut struct {
		TurnID     string `json:"turnId"`
		TransferID string `json:"transferId"`
	}
)

func statusRecord(status protocol.SessionStatus) protocol.Record {
	return chatlog.Mux(protocol.KindStatus, statusChanged{status})
}

func holdRecord(turnID string, promptIDs []string) protocol.Record {
	return chatlog.Mux(protocol.KindQueuePaused, protocol.QueuePaused{TurnID: turnID, Held: promptIDs})
}

func resumed(level string) protocol.Record {
	return chatlog.Mux(protocol.KindResumed, resumeLevel{level})
}

func userMessage(p protocol.PromptRecord) protocol.Record {
	p.Prompt, p.Position, p.Control = nil, 0, ""
	return chatlog.Mux(protocol.KindUserMessage, p)
}
