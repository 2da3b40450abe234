package main

import (
	"testing"

	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

func TestAwayDoesNotCallTheLidSafeBesideAUIThatShowsNothing(t *testing.T) {
	const safe = "It is safe to close the lid: no chat is at work here."
	const unsure = "Look before you close the lid: plan stayed, since its UI does not show whether it is at work."
	for family, want := range map[string]string{"claude": safe, "codex": safe, "gemini": unsure, "opencode": unsure} {
		var unseen []fleet.Chat
		if chat := (protocol.Summary{Name: "plan", Family: family, UI: true, Status: protocol.StatusIdle}); mayBeAtWork(chat) {
			unseen = append(unseen, fleet.Chat{Summary: chat})
		}
		if got := lidLine(nil, nil, unseen); got != want {
			t.Errorf("%s: %s", family, got)
		}
	}
}
