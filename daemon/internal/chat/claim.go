package chat

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// A Claim keeps a chat's queue from starting, because the chat is about to leave. It
// lasts until all its users have released it. Once it has frozen the chat, it lasts
// until [Claim.Thaw] or [Claim.Leave], also across restarts.
type Claim struct {
	ID string // the move's
	To protocol.Place

	chat  *Chat
	life  context.Context // its cause is an [EndedError]
	end   context.CancelCauseFunc
	users int // guarded by the chat's mutex
}

func (c *Chat) newClaim(id string, to protocol.Place) *Claim {
	life, end := context.WithCancelCause(context.Background())
	return &Claim{ID: id, To: to, chat: c, life: life, end: end}
}

// A Standing says where a chat stands with moves.
type Standing struct {
	About        bundle.Chat
	Claim        *Claim
	Frozen, Left *chatlog.Departure
	Fault        error // why it has stalled, or cannot be read
	Unsettled    error // why it takes no change: it is frozen, stalled or gone
}

// Standing returns the chat's standing now.
func (c *Chat) Standing() Standing {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Standing{c.meta.Chat, c.claim, c.log.State.Frozen, c.log.State.Left, c.fault, c.settledLocked()}
}

// Describe lists the chat's bundle, and writes its small files into dir. Only a
// final listing may run the agent's own exporter.
func (c *Chat) Describe(dir string, final bool) (manifest protocol.Manifest, err error) {
	if err := c.Memory.followAgent(); err != nil {
		return manifest, fmt.Errorf("cannot tell where the agent works: %w", err)
	}
	c.mu.Lock()
	err = c.log.Flush() // so the listed bytes never change
	m, state, summary := c.meta, c.log.State, c.summaryLocked()
	draft, draftErr := readDraft(c.dir)
	c.mu.Unlock()
	if err = cmp.Or(err, draftErr); err == nil {
		err = os.MkdirAll(dir, durable.DirMode)
	}
	if err != nil {
		return manifest, err
	}
	if state.Frozen != nil {
		state.Size = state.Frozen.Size
	}
	m.Epoch++
	manifest = protocol.Manifest{Schema: protocol.TransferSchema, SessionID: c.id, Epoch: m.Epoch, Session: summary}

	var scratch string
	if final {
		scratch = dir
	}
	memory, warnings, err := c.harnesses.ExportMemory(m.Chat, scratch, state.Answered)
	if err != nil {
		return manifest, fmt.Errorf("cannot read the agent's memory of the chat: %w", err)
	}
	manifest.Origin, manifest.Warnings, manifest.LeftBehind = rawjson.Must(memory.Origin), warnings, memory.LeftBehind
	manifest.Files, err = bundle.Describe(dir, m.Chat, summary, draft, memory)
	manifest.Files = append(manifest.Files, protocol.BundleFile{
		Path: bundle.LogFile, Size: state.Size, Local: c.log.Path(), AppendOnly: true,
	})
	bundle.Sort(manifest.Files)
	return manifest, err
}

// Claim starts or joins the claim with this id. The caller has locked the chat, and must release the claim.
func (c *Chat) Claim(id string, to protocol.Place) (*Claim, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch left := c.log.State.Left; {
	case left != nil && !c.gone:
		return nil, protocol.RefusedClosed.Errorf("chat %s has already moved to %s", c.meta.Name, placeName(protocol.PlaceOf(left.To))).
			With(protocol.ErrorData{MovedTo: left.To})
	case c.claim == nil:
		if err := c.settledLocked(); err != nil {
			return nil, err
		}
		c.claim = c.newClaim(id, to)
		c.Readers.announceLocked("move", c.log.State.LastSeq)
	case c.claim.ID != id:
		return nil, cmp.Or(c.settledLocked(), movingError(c.meta.Name, c.claim.ID, c.claim.To, true))
	}
	c.claim.users++
	return c.claim, nil
}

// Release undoes one [Chat.Claim].
func (cm *Claim) Release() {
	cm.chat.mu.Lock()
	defer cm.chat.mu.Unlock()
	cm.users--
	if cm.users == 0 && cm.chat.log.State.Frozen == nil {
		cm.endLocked()
	}
}

// KeepFor makes the claim, which the caller has joined, last until ctx ends.
func (cm *Claim) KeepFor(ctx context.Context) {
	cm.chat.mu.Lock()
	defer cm.chat.mu.Unlock()
	cm.users++
	cm.chat.home.Tasks.Go(func() {
		select {
		case <-ctx.Done():
			cm.Release()
		case <-cm.Done():
		}
	})
}

// Done is closed when the claim ends.
func (cm *Claim) Done() <-chan struct{} { return cm.life.Done() }

// Err is nil until then.
func (cm *Claim) Err() error { return context.Cause(cm.life) }

// EndedError says that a move is over.
func EndedError(transferID string) error {
	return protocol.RefusedClosed.Errorf("move %s has ended, and never begins again", transferID)
}

// endLocked lets the queue run again, if the chat is still here. It may be repeated.
func (cm *Claim) endLocked() {
	c := cm.chat
	if c.claim != cm {
		return
	}
	c.claim = nil
	cm.end(EndedError(cm.ID))
	if c.listed {
		c.Readers.announceLocked("move", c.log.State.LastSeq)
		c.Queue.advanceLocked()
	}
}

// AwaitTurn returns once no turn runs and no UI has the chat, which it waits for or brings
// about as p asks. With force it also returns if a cancelled turn does not end in time.
func (cm *Claim) AwaitTurn(ctx context.Context, p protocol.BeginParams, force bool) error {
	if err := cm.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(cm.life, cancel)()
	c, when := cm.chat, urgencyOf(p)
	err := c.turns.await(ctx, when, cm.ID, force)
	if loan := c.currentLoan(); loan != nil && err == nil {
		err = loan.end(ctx, &protocol.Leaving{TransferID: cm.ID, To: cm.To}, when)
	}
	if err != nil {
		return cmp.Or(cm.Err(), err)
	}
	return nil
}

func urgencyOf(p protocol.BeginParams) Urgency {
	switch {
	case p.Interrupt && p.Continue:
		return InterruptAndContinue
	case p.Interrupt:
		return Interrupt
	case p.AfterTurn:
		return AfterTurn
	}
	return IfIdle
}

// StopAgent ends the agent with its commands, and refuses if another program has the chat open.
func (cm *Claim) StopAgent() error {
	cm.chat.Runner.stop()
	if cm.chat.currentLoan() != nil {
		return lentError(cm.chat.About().Name)
	}
	return cm.chat.Memory.checkAlone()
}

// Freeze makes the chat refuse every change. The caller has locked the chat. It may be repeated.
func (cm *Claim) Freeze(keyHash string) error {
	if err := cm.StopAgent(); err != nil {
		return err
	}
	c := cm.chat
	defer c.Runner.stop() // one that a change of setting started meanwhile
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.turns.endOrphanedLocked(); err != nil || c.log.State.Frozen != nil {
		return err
	}
	err := c.commitLocked(chatlog.Mux(protocol.KindTransferOut, protocol.TransferRecord{TransferID: cm.ID, To: cm.To.JSON(), KeyHash: keyHash}))
	if dir := LeftDir(c.dir); c.log.State.Frozen != nil && os.MkdirAll(dir, durable.DirMode) == nil {
		_ = c.log.State.Checkpoint(dir) // it only saves time
	}
	return err
}

// LeftDir returns where a chat's folder has the checkpoint of its log as that last left. It
// spares a chat that comes back the folding of what it left with.
func LeftDir(dir string) string { return filepath.Join(dir, "left") }

// Thaw ends the claim of a move that was aborted.
func (cm *Claim) Thaw(record protocol.TransferRecord) error {
	c := cm.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log.State.Frozen != nil {
		if err := c.commitLocked(chatlog.Mux(protocol.KindTransferAborted, record)); err != nil {
			return err
		}
	}
	cm.endLocked()
	return nil
}

// Leave ends the claim of a move that was committed, and that sent these files. It sets
// the agent's memory aside, unless the target may be using that very store.
func (cm *Claim) Leave(record protocol.TransferRecord, sent []protocol.BundleFile, sharedStore bool) error {
	c := cm.chat
	if err := writeDraft(durable.Ordered, c.dir, ""); err != nil {
		return err
	}
	records := []protocol.Record{chatlog.Mux(protocol.KindTransferred, record)}
	if !sharedStore {
		if err := c.Memory.leave(sent); err != nil {
			records = append(records, chatlog.Notice("The agent's own copy of this chat is still on this machine, and is now out of date: %v", err))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if queue := slices.Clone(c.log.State.Queue); c.log.State.Frozen != nil {
		if err := c.commitLocked(records...); err != nil {
			return err
		}
		c.Queue.withdrawAllLocked(queue)
		c.home.Warn("cannot close a chat's log", c.log.Rest())
	}
	cm.endLocked()
	return nil
}
