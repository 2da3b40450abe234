package daemontest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
)

// LogFile is the name of a chat's log in the chat's folder.
const LogFile = chatlog.File

// WriteSession writes the file that describes a chat into the bundle in dir.
func WriteSession(dir, id, name, harness, cwd, agentSessionID string, createdAt int64) error {
	data, err := json.Marshal(bundle.Session{Schema: bundle.SessionSchema, Chat: bundle.Chat{
		ID: id, Name: name, Harness: harness, Cwd: cwd, AgentSessionID: agentSessionID, CreatedAt: createdAt,
	}})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, bundle.SessionFile), append(data, '\n'), durable.FileMode)
}

// CountTurns reads a log as a daemon does. It fails if the log ends within a line or a turn.
func CountTurns(log string) (int64, error) {
	var state chatlog.State
	torn, err := state.CatchUp(log)
	if err == nil && (torn > 0 || state.Turn != nil) {
		err = fmt.Errorf("the log ends with %d bytes left over, and the open turn %v", torn, state.Turn)
	}
	return state.Turns, err
}
