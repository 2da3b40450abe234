package transfer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/home"
)

// Folders inside a staging that has landed.
const (
	readyDir    = "chat"     // becomes the chat's folder
	replacedDir = "replaced" // the copy that it replaces
)

// An installPlan is what is left to do once a move's outcome says that it has landed.
type installPlan struct {
	ReceiveID string          `json:"receiveId"`
	Harness   string          `json:"harness"`
	Family    string          `json:"family"`
	Plan      agentstore.Plan `json:"plan"`
}

// installs reports whether it was this staging that landed.
func (o outcome) installs(st *staging) bool { return o.Install != nil && o.Install.ReceiveID == st.id }

// install puts a landed chat in place. It may be repeated after a crash at any
// step, and does nothing once it has succeeded. So its steps need only keep their order.
func (st *staging) install(o outcome) error {
	ready := filepath.Join(st.dir, readyDir)
	if !home.Exists(ready) {
		return durable.SyncPath(st.home.Path(home.SessionsDir)) // an earlier try may have got no further than the rename
	}
	if !home.Exists(st.staged(bundle.LogFile)) { // or no further than that of the log
		if err := durable.SyncPath(ready); err != nil {
			return err
		}
	}
	if err := st.activate(o, ready); err != nil {
		return err
	}
	final := st.home.ChatDir(o.SessionID)
	for _, step := range [][2]string{
		{st.staged(bundle.LogFile), filepath.Join(ready, chatlog.File)},
		{final, filepath.Join(st.dir, replacedDir)},
		{ready, final},
	} {
		if !home.Exists(step[0]) {
			continue
		}
		if err := durable.Ordered.Rename(step[0], step[1]); err != nil {
			return err
		}
	}
	return nil
}

// activate shows the agent its memory. The chat has landed, and goes on even if that fails.
func (st *staging) activate(o outcome, ready string) error {
	p := o.Install
	if p.Plan.Empty() {
		return nil
	}
	store, failure := st.harnesses.StoreFor(p.Harness, p.Family)
	if store != nil {
		_ = os.Remove(sharedStoreMarker(st.home, st.transferID)) // most moves have none
		failure = st.headstart.Activate(context.WithoutCancel(st.home.Ctx), store, p.Plan, st.home.AsideDir(o.SessionID))
	}
	return chat.NoteMemory(ready, st.staged(bundle.LogFile), st.harnesses.WatchFor(p.Harness, p.Family, p.Plan.Chat), failure)
}

// publish installs a landed chat in a running daemon, and ends the staging.
func (st *staging) publish(o outcome) (Chat, error) {
	c, err := st.target.chats.Replace(o.SessionID, o.Name, func() error { return st.install(o) })
	if err != nil {
		return nil, fmt.Errorf("the move has landed, but the chat is not in place yet; finish again or restart the daemon: %w", err)
	}
	st.expected = expectation{} // an agent that was started ahead is now the chat's, and has the rest of its time
	st.home.Warn("cannot remove a finished receive", st.dropLocked())
	return c, nil
}
