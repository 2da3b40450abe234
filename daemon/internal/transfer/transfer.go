package transfer

import (
	"os"
	"strings"
	"time"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A Chat is what a move may do with a chat. To make it leave takes a [chat.Claim].
type Chat interface {
	ID() string
	Standing() chat.Standing
	Summary() protocol.Summary
	Describe(dir string, final bool) (protocol.Manifest, error)
	Claim(transferID string, to protocol.Place) (*chat.Claim, error)
	Advance()
}

// Chats are the chats of a daemon.
type Chats interface {
	// Get returns the chat with this id, or nil.
	Get(id string) Chat
	Resolve(key string) (Chat, error)
	Reserve(id, requested, suggestion string) (name string, release func(), err error)
	OwnerOf(family, agentSessionID, except string) (name string, ok bool)
	Replace(id, name string, install func() error) (Chat, error)
	StrikeOff(id string) error
}

// Options configure the transfers of a daemon. All are required.
type Options struct {
	Home      *home.Home
	Harnesses *harness.Set
	Chats     Chats
	Lease     time.Duration // how long a plain client may be silent
	FreeSpace func(dir string) (int64, error)
}

// Transfers are the moves of one daemon.
type Transfers struct {
	Source *Source
	Target *Target

	home     *home.Home
	outcomes *outcomes
}

// New returns transfers that know nothing until [Target.Recover] and [Source.Resume].
func New(o Options) *Transfers {
	table := &outcomes{home: o.Home, dir: o.Home.Path(home.OutcomesDir), written: wait.NewBell()}
	s := &Source{home: o.Home, chats: o.Chats, outcomes: table, lease: o.Lease, exports: map[string]*export{}}
	t := &Target{
		home: o.Home, harnesses: o.Harnesses, chats: o.Chats, outcomes: table, source: s, freeSpace: o.FreeSpace,
		stagings: map[string]*staging{},
	}
	return &Transfers{s, t, o.Home, table}
}

// Outcome says how a move ended here, if it has.
func (ts *Transfers) Outcome(p protocol.OutcomeParams) (protocol.Outcome, error) {
	defer ts.Target.lockMove(p.TransferID)() // "landed" only once the chat is there
	o, err := ts.outcomes.get(outbound, p.TransferID)
	if err == nil && o.State == protocol.OutcomeNone {
		o, err = ts.outcomes.get(inbound, p.TransferID)
	}
	return o.Outcome, err
}

// KeepTidy expires abandoned moves and archives outcomes, until the daemon stops.
func (ts *Transfers) KeepTidy() {
	due := time.NewTicker(time.Hour)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			ts.Expire()
		case <-ts.outcomes.written:
		case <-ts.home.Ctx.Done():
		}
		if !wait.For(ts.home.Ctx, home.TrashDelay) {
			return
		}
		ts.home.Warn("cannot compact the outcomes", ts.outcomes.compact())
	}
}

// Expire drops the folders of abandoned moves.
func (ts *Transfers) Expire() {
	entries, err := os.ReadDir(ts.home.Path(home.TransfersDir))
	ts.home.Warn("cannot list old moves", err)
	for _, e := range entries {
		info, err := e.Info()
		if err != nil || time.Since(info.ModTime()) < clientMaxIdle {
			continue
		}
		receiveID, in := strings.CutPrefix(e.Name(), inbound)
		if st, _ := ts.Target.staging(receiveID); in && st != nil {
			st.expire(time.Since(info.ModTime()))
		} else if ts.Source.export(strings.TrimPrefix(e.Name(), outbound)) == nil {
			ts.home.Warn("cannot remove an old move", ts.home.Discard(ts.home.Path(home.TransfersDir, e.Name())))
		}
	}
}

// Names in the folders of moves and of outcomes start with the direction of the move.
const (
	outbound = "out-"
	inbound  = "in-"
)

func unknownMove(format string, args ...any) *protocol.Error {
	err := protocol.RefusedUnknown.Errorf(format, args...)
	err.Code = protocol.CodeNotFound
	return err
}
