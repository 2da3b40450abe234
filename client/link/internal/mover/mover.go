// Package mover owns a machine's part in each move, as its source or its target.
// Nothing else in a link calls the daemon's transfer methods.
//
//	mover.go     the Mover, its recovery at start, and where its files are
//	orders.go    starting, hurrying and cancelling a move
//	ends.go      from a relay's call to a source or a target
//	source*.go   the source: who owns the chat; describing it; writing passes
//	target*.go   the target: whether the chat lands; reading passes; its folder
//	party.go     chats that leave together, and their checkout once
//	pulls.go     moves that this machine ordered from another
//	standby.go   moves that stop before the freeze
//	homeward.go  the standby that a cloud machine keeps at home, and its backup
//	revive.go    a new chat from the copy of one that left
//	reports.go   moves as the person sees them
//	needed.go    whether any move needs the machine
//	sweep.go     expiry, and the folders of moves that are over
//	entry.go, journal.go   what is stored of a move
//	seal.go      a move's keys
//
// Locks are taken in this order: Mover.reviveMu or standbyMu, source.sendMu, Mover.partyMu, the stateMu
// of a source or a target, the backups', Mover.recordMu, Mover.mu, the journal's.
package mover

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/link/internal/backup"
	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A Relay is the link's connection to its relay. A call dials if need be, and has a deadline.
type Relay interface {
	protocol.Caller
	// Connection returns the connection, and dials if there is none.
	Connection(context.Context) (*jsonrpc.Conn, error)
	// State returns the connection, or why there is none.
	State() (*jsonrpc.Conn, error)
}

// Options are all that a mover has of its link.
type Options struct {
	Home    client.Home
	Dir     string // the link's folder
	Log     *slog.Logger
	Account *account.Store
	Relay   Relay
	Daemon  protocol.Caller
	// Dial makes a further connection to the daemon.
	Dial func(context.Context) (*client.Client, error)
	// Host describes this machine's working trees.
	Host func(context.Context, protocol.Caller) (workspace.Host, error)
	// SyncRoster offers the relay a roster, and adopts the relay's.
	SyncRoster func(context.Context, trust.Roster) error
	// Landing hears of a chat just before it lands here, and GivenBack of a move from here
	// that has ended so. Either may hear of one move twice.
	Landing   func(Terms)
	GivenBack func(move.Report)
	// Left rings when a chat from here has landed.
	Left wait.Bell
}

// A Mover runs the moves of one machine.
type Mover struct {
	options Options
	log     *slog.Logger
	daemon  protocol.Caller
	key     string // by which the daemon knows its link

	// ctx ends when the link stops. A step that changes state runs under it, not
	// under the call that asked for it, so that a lost connection never cuts it short.
	ctx        context.Context
	background sync.WaitGroup
	journal    *journal
	backups    backup.Store

	refreshes chan struct{} // has an element for each standby that the relay is copying
	standbyMu wait.Mutex    // held while a standby is started
	reviveMu  wait.Mutex    // held while a chat is revived
	partyMu   wait.Mutex    // held while a move joins a lead, or a lead stops taking any
	recordMu  sync.Mutex    // orders the journal's writes for moves with another source

	mu        sync.Mutex
	sources   map[uuid.UUID]*source
	targets   map[uuid.UUID]*target
	concluded wait.Broadcast // a target has ended its move
}

// Open loads the journal. The mover works until ctx ends.
func Open(ctx context.Context, o Options) (m *Mover, err error) {
	m = &Mover{
		options: o, log: o.Log, daemon: o.Daemon, ctx: ctx, refreshes: make(chan struct{}, maxRefreshes),
		backups: backup.Store{Dir: filepath.Join(o.Dir, "backups")},
		sources: map[uuid.UUID]*source{}, targets: map[uuid.UUID]*target{},
	}
	if m.key, err = loadKey(filepath.Join(o.Home.Dir, protocol.LinkKeyFile)); err != nil {
		return nil, err
	}
	m.journal, err = loadJournal(filepath.Join(o.Dir, "journal"))
	return m, err
}

// loadKey makes the key if there is none.
func loadKey(path string) (string, error) {
	key, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text())
		err = durable.WriteFile(path, key)
	}
	return string(key), err
}

// Start completes what an earlier process had decided, and resumes the standbys.
// All else waits for the relay, which hears of each open move when the link connects.
func (m *Mover) Start() {
	_ = os.RemoveAll(filepath.Join(m.options.Dir, "hashes")) // a cache that earlier versions kept
	m.background.Go(func() {
		m.expire()
		m.endRemoved()
		for _, e := range m.journal.open(Entry.withdrawn) {
			_, _ = m.sourceOf(e.Move.ID).insist(e.Report.Reason, e.Report.Error, false)
		}
	})
	m.background.Go(m.keepTidy)
	for _, e := range m.journal.open(Entry.standsBy) {
		m.sourceOf(e.Move.ID).keep()
	}
}

// Close waits for the mover's work, once its context has ended, and closes its files.
func (m *Mover) Close() {
	m.background.Wait()
	for _, t := range m.targets {
		t.closeReceiver()
	}
}

func (m *Mover) account() account.Account { return m.options.Account.Get() }

// Each move has a folder in one of these.
const (
	sourcesDir = "departures" // for the capture of the workspace
	targetsDir = "arrivals"   // for the placement, and the state of the workspace's restore
)

func (m *Mover) sourceDir(id uuid.UUID) string {
	return filepath.Join(m.options.Dir, sourcesDir, id.String())
}
func (m *Mover) targetDir(id string) string { return filepath.Join(m.options.Dir, targetsDir, id) }
func (m *Mover) placementFile(id string) string {
	return filepath.Join(m.targetDir(id), "placement.json")
}
func (m *Mover) restoreDir(id string) string { return filepath.Join(m.targetDir(id), "restore") }

// outcome says how a move has ended on this machine's daemon, if it has.
func (m *Mover) outcome(id string) (protocol.Outcome, error) {
	return protocol.TransferOutcome.Call(m.ctx, m.daemon, protocol.OutcomeParams{TransferID: id})
}

// forget makes sure that a move never lands here, unless it has. Either answer is final (R5).
func (m *Mover) forget(id, chat string) (landed bool, _ error) {
	forgot, err := protocol.TransferForget.Call(m.ctx, m.daemon, protocol.ForgetParams{TransferID: id, SessionID: chat, Key: m.key})
	return forgot.Landed, err
}

// host returns this machine's working trees, with the power to end a move that blocks a checkout.
func (m *Mover) host() (workspace.Host, error) {
	host, err := m.options.Host(m.ctx, m.daemon)
	host.Landed = m.forget
	return host, err
}

// leaving returns the workspace's side of a move from this machine.
func (m *Mover) leaving(e Entry) (workspace.Departure, error) {
	host, err := m.host()
	target, _ := m.account().Roster.Ever(e.Move.Target)
	var historyFor string
	if source, _ := m.account().Roster.Ever(e.Move.Source); source.Role == trust.Personal && target.Role != trust.Personal {
		historyFor = e.Move.Target.String() // a cloud machine could not call its target afterwards
	}
	return workspace.Departure{
		HistoryFor: historyFor,
		Host:       host, Chat: e.Terms.SessionID, Dir: e.Folder, Scratch: m.sourceDir(e.Move.ID),
		Include: e.Terms.Include, ToCloud: target.Role != trust.Personal, NoWorkspace: e.Terms.NoWorkspace,
	}, err
}
