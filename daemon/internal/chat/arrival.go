package chat

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// An Arrival is a chat from elsewhere whose folder is still to be written.
type Arrival struct {
	About     bundle.Chat
	Draft     string
	Log       *chatlog.State    // folded from the log that came with it
	Opening   []protocol.Record // the first to follow that log
	HoldQueue bool
	Setup     *protocol.Setup
}

// Write makes the chat's folder in dir, [durable.Cached], all but its log.
func (a Arrival) Write(dir string) error {
	m := meta{Chat: a.About, ArrivedAt: a.Log.LastSeq, Opening: a.Opening, Setup: a.Setup}
	if a.HoldQueue {
		m.holdOnOpening(a.Log.Queue)
	}
	if err := os.Mkdir(dir, durable.DirMode); err != nil {
		return err
	}
	var g errgroup.Group
	g.Go(func() error { return durable.Cached.SyncPath(filepath.Dir(dir)) })
	g.Go(func() error { return writeDraft(durable.Cached, dir, a.Draft) })
	g.Go(func() error { return metaFormat.SaveAt(durable.Cached, filepath.Join(dir, metaFile), m) })
	return errors.Join(a.Log.Checkpoint(dir), g.Wait())
}

func (m *meta) holdOnOpening(queue chatlog.Queue) {
	if len(queue) > 0 {
		m.Opening = append(m.Opening, holdRecord("", queue.IDs()), chatlog.Notice(HeldQueue, m.Name))
	}
}

// NoteMemory tells the folder that [Arrival.Write] made how the agent's memory went into
// its store, which w follows. If that failed, the chat goes on without, and the person is told.
func NoteMemory(dir, logFile string, w *agentstore.Watch, failure error) error {
	if w != nil { // so that the agent need not load the chat to find that the log has every turn
		now, _ := w.Mark() // what it could not see counts as new
		saveMark(dir, now)
	}
	if failure == nil {
		return nil
	}
	m, err := metaFormat.Load(filepath.Join(dir, metaFile))
	if err != nil {
		return err
	}
	if errors.Is(failure, agentstore.ErrPartial) {
		m.Opening = append(m.Opening, chatlog.Notice("On arrival, %v.", failure))
		return metaFormat.Save(filepath.Join(dir, metaFile), m)
	}
	m.AgentSessionID, m.Preamble = "", true
	m.Opening = append(m.Opening, chatlog.Notice(LostMemory, failure))
	var state chatlog.State
	if _, err := state.CatchUp(logFile); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	m.holdOnOpening(state.Queue)
	return metaFormat.Save(filepath.Join(dir, metaFile), m)
}
