package daemon

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// A receive is a bundle on its way in.
type receive struct {
	daemon     *Daemon
	id         string
	transferID string
	dir        string

	// folding guards what is known of the staged files. It is taken before mu, so
	// that pages can be written while earlier ones are folded.
	folding   sync.Mutex
	folded    chatlog.State
	flushed   map[string]int64 // bytes, by path
	headstart agentstore.Headstart

	mu sync.Mutex
	// Changing these takes both mutexes.
	receiveRecord
	ended bool
}

type receiveRecord struct {
	Manifest bundle.Manifest `json:"manifest"`
	ByLink   bool            `json:"byLink"`
}

const receiveFile = "receive.json"

var receiveFormat = durable.Format[receiveRecord]{Name: "baton.receive", Version: 1}

func (d *Daemon) receiveAt(id string, record receiveRecord) *receive {
	return &receive{
		daemon: d, id: id, transferID: record.Manifest.TransferID, dir: d.path(transfersDir, inbound+id),
		receiveRecord: record, flushed: map[string]int64{},
		headstart: agentstore.Headstart{Dir: d.path(transfersDir, inbound+id, "memory")},
	}
}

func (in *receive) staged(path string) string { return filepath.Join(in.dir, protocol.BundleDir, path) }

// lock takes both mutexes.
func (in *receive) lock() (unlock func()) {
	in.folding.Lock()
	in.mu.Lock()
	return func() { in.mu.Unlock(); in.folding.Unlock() }
}

func (d *Daemon) receiveByID(id string) (*receive, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if in := d.receives[id]; in != nil {
		return in, nil
	}
	return nil, unknownReceive(id)
}

func unknownReceive(id string) error {
	return unknownMove("no receive %.140q is under way here; if its finish was sent, the move may have landed", id)
}

// saveLocked makes the receive outlive a restart.
func (in *receive) saveLocked() error {
	d := in.daemon
	if err := durable.MkdirAll(in.dir); err != nil {
		return err
	}
	for _, dir := range []string{protocol.BundleDir, protocol.LinkDir} {
		if err := os.MkdirAll(filepath.Join(in.dir, dir), durable.DirMode); err != nil {
			return err
		}
	}
	if err := receiveFormat.Save(filepath.Join(in.dir, receiveFile), in.receiveRecord); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.receives[in.id] = in
	return nil
}

func (in *receive) dropLocked() error {
	d := in.daemon
	in.ended = true
	d.mu.Lock()
	delete(d.receives, in.id)
	d.mu.Unlock()
	return d.discard(in.dir)
}

// touch keeps the sweep away.
func (in *receive) touch() { _ = os.Chtimes(in.dir, time.Time{}, time.Now()) }

// expire drops a receive that has been idle for too long, unless it has landed
// and still waits to be put in place.
func (in *receive) expire(idle time.Duration) {
	d := in.daemon
	defer d.lockArrival(in.transferID)()
	defer in.lock()()
	if o, err := d.outcomes.get(inbound, in.transferID); err == nil && !o.installs(in) && !in.ended &&
		(!in.ByLink || idle > sweepLinkAfter) {
		d.warn("cannot remove an old receive", in.dropLocked())
	}
}

// dropReceives ends every receive of a move but the one that has landed.
func (d *Daemon) dropReceives(transferID string, o outcome) (err error) {
	d.mu.Lock()
	receives := slices.Collect(maps.Values(d.receives))
	d.mu.Unlock()
	for _, in := range receives {
		if in.transferID == transferID && !o.installs(in) {
			unlock := in.lock()
			err = errors.Join(err, in.dropLocked())
			unlock()
		}
	}
	return err
}

// recoverReceives takes up the receives of an earlier run, and puts in place
// those that had landed (R4).
func (d *Daemon) recoverReceives() error {
	entries, err := os.ReadDir(d.path(transfersDir))
	for _, e := range entries {
		id, ok := strings.CutPrefix(e.Name(), inbound)
		if !ok {
			continue
		}
		record, err := receiveFormat.Load(d.path(transfersDir, e.Name(), receiveFile))
		if err != nil {
			d.warn("ignoring a receive", err)
			continue
		}
		in := d.receiveAt(id, record)
		o, err := d.outcomes.get(inbound, in.transferID)
		if o.installs(in) {
			if err = d.strikeOff(o.SessionID); err == nil {
				err = in.install(o)
			}
		}
		if err != nil {
			return err
		}
		d.receives[id] = in
		if o.State != protocol.OutcomeNone {
			d.warn("cannot remove an old receive", in.dropLocked())
		}
	}
	return err
}

func (d *Daemon) receive(_ *call, p protocol.ReceiveParams) (protocol.Receive, error) {
	m, err := bundle.ParseManifest(p.Manifest)
	if err != nil {
		return protocol.Receive{}, err
	}
	d.sweep()
	defer d.lockArrival(m.TransferID)()
	if p.Staging != nil {
		err = d.checkLinkKey(p.Staging.Key)
	} else {
		err = d.checkCarrier(m.TransferID, "")
	}
	if err != nil {
		return protocol.Receive{}, err
	}
	if err := d.mayArrive(m.TransferID); err != nil {
		return protocol.Receive{}, err
	}
	old := d.chats.get(m.SessionID)
	if _, err := old.leftUnder(m.TransferID); err != nil {
		return protocol.Receive{}, err
	}
	_, h, err := d.harnessFor(m.Session.Harness)
	if err != nil {
		return protocol.Receive{}, protocol.RefusedHarness.Errorf("%v", err).With(protocol.ErrorData{Harness: m.Session.Harness})
	}
	if p.Staging != nil {
		return d.receiveStaged(m, *p.Staging, h, old)
	}
	in := d.receiveAt(uuid.NewString(), receiveRecord{Manifest: m})
	defer in.lock()()
	return protocol.Receive{ReceiveID: in.id, SessionID: m.SessionID}, in.saveLocked()
}

// checkCarrier keeps all but the link from a move that the link is receiving.
func (d *Daemon) checkCarrier(transferID, key string) error {
	if in, _ := d.receiveByID(transferID); key == "" && (in == nil || !in.ByLink) {
		return nil
	}
	return d.checkLinkKey(key)
}

func (d *Daemon) checkLinkKey(key string) error {
	want, err := os.ReadFile(d.path(protocol.LinkKeyFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if key == "" || hashKey(key) != hashKey(string(want)) {
		return protocol.RefusedKey.Errorf("only this machine's link may do that to a move that it receives: see `baton moves`")
	}
	return nil
}

// mayArrive refuses a move that has ended here.
func (d *Daemon) mayArrive(transferID string) error {
	o, err := d.outcomes.get(inbound, transferID)
	switch o.State {
	case protocol.OutcomeForgotten:
		return protocol.RefusedForgotten.Errorf("this daemon has promised never to land move %s: start a new move", transferID)
	case protocol.OutcomeLanded:
		return protocol.RefusedExists.Errorf("move %s has landed here already", transferID)
	}
	return err
}

// leftUnder returns the move under which this copy of a chat left or is leaving,
// and refuses the arrival of another copy if there is none. With no copy, both are nil.
func (c *chat) leftUnder(arriving string) (*chatlog.Departure, error) {
	if c == nil {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	left := cmp.Or(c.log.State.Frozen, c.log.State.Left)
	if left == nil || left.TransferID == arriving || c.fault != nil {
		return nil, protocol.RefusedExists.Errorf("this daemon has that chat already, as %s", c.meta.Name)
	}
	return left, nil
}

// harnessFor returns the harness that an arriving chat names, if it can start here.
func (d *Daemon) harnessFor(name string) (cfg *config.Config, h config.Harness, err error) {
	if cfg, err = d.config(); err == nil {
		h, err = cfg.Harness(name)
	}
	if err == nil && d.options.Launch == nil {
		_, err = agent.LookPath(h.Argv[0], d.agentEnv(h))
	}
	return cfg, h, err
}

func (d *Daemon) write(_ *call, p protocol.WriteParams) (result protocol.WriteResult, err error) {
	in, err := d.receiveByID(p.ReceiveID)
	if err = cmp.Or(err, bundle.CheckPath(p.Path)); err != nil {
		return result, err
	}
	if err := d.checkCarrier(in.transferID, p.Key); err != nil {
		return result, err
	}
	if result.Next, err = in.append(p); err == nil && p.Path == bundle.LogFile {
		d.tasks.Go(func() {
			if in.folding.TryLock() {
				defer in.folding.Unlock()
				_, _ = in.foldLog() // finish meets any fault again, and reports it
			}
		})
	}
	return result, err
}

func (in *receive) append(p protocol.WriteParams) (next int64, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	file, listed := bundle.Find(in.Manifest.Files, p.Path)
	size := sizeOf(in.staged(p.Path))
	next = size + int64(len(p.Data))
	switch {
	case in.ended:
		return 0, unknownReceive(in.id)
	case !listed:
		return 0, protocol.RefusedPath.Errorf("the manifest does not list %q", p.Path)
	case len(p.Data) > protocol.MaxPage:
		return 0, protocol.RefusedSize.Errorf("the page has %d bytes, and the limit is %d", len(p.Data), protocol.MaxPage)
	case p.Offset != size:
		return 0, protocol.RefusedOffset.Errorf("%q has %d bytes, not %d", p.Path, size, p.Offset).With(protocol.ErrorData{Size: &size})
	case next > file.Size:
		return 0, protocol.RefusedSize.Errorf("%q would have %d bytes, and the manifest lists %d", p.Path, next, file.Size)
	}
	f, err := bundle.Create(in.staged(p.Path), os.O_APPEND)
	if err != nil {
		return 0, err
	}
	in.touch()
	_, err = f.Write(p.Data)
	return next, errors.Join(err, f.Close())
}

// sizeOf returns 0 for a file that is missing.
func sizeOf(path string) int64 {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

func (d *Daemon) forget(_ *call, p protocol.ForgetParams) (protocol.ForgetResult, error) {
	defer d.lockArrival(p.TransferID)() // excludes finish (R5)
	if err := d.checkCarrier(p.TransferID, p.Key); err != nil {
		return protocol.ForgetResult{}, err
	}
	o, err := d.outcomes.get(inbound, p.TransferID)
	if err == nil && o.State == protocol.OutcomeNone {
		o.State, o.SessionID = protocol.OutcomeForgotten, p.SessionID
		err = d.outcomes.put(inbound, p.TransferID, o)
	}
	if err == nil && o.Landing != nil {
		err = d.completeLanding(o)
	}
	if err != nil {
		return protocol.ForgetResult{}, err
	}
	d.warn("cannot remove a forgotten receive", d.dropReceives(p.TransferID, o))
	landed := o.State == protocol.OutcomeLanded && (p.Key == "" || !o.ByClient)
	return protocol.ForgetResult{TransferID: p.TransferID, Landed: landed}, nil
}
