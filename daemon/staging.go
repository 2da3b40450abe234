package daemon

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/daemon/config"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// spareSpace is what an arrival must leave free on the disk.
const spareSpace = 64 << 20

// receiveStaged starts or updates a link's receive. It refuses now whatever
// finish would refuse later, while that costs the person nothing.
func (d *Daemon) receiveStaged(m bundle.Manifest, s protocol.Staging, h config.Harness, old *chat) (protocol.Receive, error) {
	if m.Session.Family != "" && m.Session.Family != h.Family {
		return protocol.Receive{}, protocol.RefusedHarness.Errorf(
			"harness %q runs %.80q on the source and %q here: give it the same family in both configurations",
			m.Session.Harness, m.Session.Family, h.Family,
		).With(protocol.ErrorData{Harness: m.Session.Harness})
	}
	if err := cmp.Or(m.Guard(h.Family), d.checkAgentSession(h, m.Session.AgentSessionID, m.SessionID)); err != nil {
		return protocol.Receive{}, err
	}
	if s.Name != "" {
		_, release, err := d.chats.reserve(m.SessionID, s.Name, "")
		if err != nil {
			return protocol.Receive{}, err
		}
		release()
	}
	in, unknown := d.receiveByID(m.TransferID)
	if unknown != nil {
		in = d.receiveAt(m.TransferID, receiveRecord{m, true})
	}
	defer in.lock()()
	if !in.ByLink || in.Manifest.SessionID != m.SessionID {
		return protocol.Receive{}, invalid("transferId %s is in use for another chat", m.TransferID)
	}
	if in.checkSpace(m) != nil {
		// The link's spool only saves time, so its room goes to the chat.
		if err := errors.Join(os.RemoveAll(filepath.Join(in.dir, protocol.SpoolDir)), in.checkSpace(m)); err != nil {
			return protocol.Receive{}, err
		}
	}
	in.Manifest = m
	if err := in.saveLocked(); err != nil {
		return protocol.Receive{}, err
	}
	if unknown != nil && old != nil {
		d.warn("cannot reuse the old copy of a returning chat", in.seedLocked(old, h))
	}
	return protocol.Receive{ReceiveID: in.id, SessionID: m.SessionID, Dir: in.dir}, in.cutLocked(s.Keep)
}

// checkAgentSession refuses a chat whose memory would replace another chat's.
func (d *Daemon) checkAgentSession(h config.Harness, agentSessionID, chatID string) error {
	if store, err := d.storeOf(h); store == nil || agentSessionID == "" {
		return err
	}
	if owner, ok := d.ownerOf(h.Family, agentSessionID, chatID); ok {
		return protocol.RefusedExists.Errorf("the agent's session of that chat belongs to the chat %s here: delete one of the two",
			owner.name)
	}
	return nil
}

func (in *receive) checkSpace(m bundle.Manifest) error {
	free, err := in.daemon.options.FreeSpace(in.daemon.options.Home)
	if err != nil {
		return err
	}
	need := int64(spareSpace)
	for _, f := range m.Files {
		need += f.Size
		if f.Path != bundle.LogFile {
			need += f.Size // copied into the agent's store
		}
		if f.Size > 1<<20 { // small files are not worth a look each
			need -= min(sizeOf(in.staged(f.Path)), f.Size)
		}
	}
	if need > free {
		return protocol.RefusedSpace.Errorf("the chat needs %d MB here, and %d MB are free: make room and move it again",
			need/1e6, free/1e6)
	}
	return nil
}

// seedLocked guesses the bundle from the copy that left. The link verifies it.
func (in *receive) seedLocked(old *chat, h config.Harness) error {
	d, m := in.daemon, in.Manifest
	left, err := old.leftUnder(in.transferID)
	if err != nil {
		return err
	}
	log, _ := bundle.Find(m.Files, bundle.LogFile)
	log.Local, log.Size = filepath.Join(old.dir, chatlog.File), min(left.Size, log.Size)
	in.folded = chatlog.LoadCheckpoint(filepath.Join(old.dir, leftDir), log.Size)
	var g errgroup.Group
	g.Go(func() error { return bundle.Copy(in.staged(bundle.LogFile), log) })
	store, err := d.storeOf(h)
	if store != nil && m.Session.AgentSessionID != "" {
		_, err = store.Seed(d.ctx, m.Session.AgentSessionID, d.path(asideDir, old.id), m.Origin, in.staged(""))
	}
	if err = errors.Join(err, g.Wait()); err != nil {
		in.folded = chatlog.State{}
	}
	return err
}

// cutLocked leaves only files of the manifest and, if keep is not nil, only as
// much of them as it lists.
func (in *receive) cutLocked(keep map[string]int64) error {
	root := in.staged("")
	return filepath.WalkDir(root, func(local string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := strings.TrimPrefix(local, root+"/")
		size, kept := keep[path]
		if _, listed := bundle.Find(in.Manifest.Files, path); !listed || keep != nil && !kept {
			size, err = -1, os.Remove(local)
		} else if keep == nil || size >= sizeOf(local) {
			return nil
		} else {
			err = os.Truncate(local, size)
		}
		in.headstart.Cut(local, size)
		delete(in.flushed, path)
		if path == bundle.LogFile && size < in.folded.Size {
			in.folded = chatlog.State{}
		}
		return err
	})
}

func (d *Daemon) stage(_ *call, p protocol.StageParams) (protocol.Empty, error) {
	in, err := d.receiveByID(p.ReceiveID)
	if err == nil {
		err = d.checkCarrier(in.transferID, p.Key)
	}
	if err != nil {
		return protocol.Empty{}, err
	}
	in.folding.Lock()
	defer in.folding.Unlock()
	if in.ended {
		return protocol.Empty{}, unknownReceive(in.id)
	}
	in.touch()
	var g errgroup.Group
	g.Go(func() error { return in.flush([]protocol.BundleFile{{Path: bundle.LogFile}}) })
	if s := in.Manifest.Session; p.Cwd != "" {
		g.Go(func() error {
			store, _ := d.storeFor(s.Harness, s.Family)
			// Finish meets any fault again, and reports it.
			_ = in.headstart.Advance(d.ctx, store, agentstore.Chat{ID: s.AgentSessionID, Cwd: p.Cwd}, in.Manifest.Origin, in.staged(""))
			return nil
		})
	}
	_, err = in.foldLog()
	return protocol.Empty{}, errors.Join(err, g.Wait())
}

// flush flushes the staged files that have grown. The caller holds folding.
func (in *receive) flush(files []protocol.BundleFile) error {
	var grown []string
	sizes := map[string]int64{}
	for _, f := range files {
		if size := sizeOf(in.staged(f.Path)); size != in.flushed[f.Path] {
			grown, sizes[f.Path] = append(grown, in.staged(f.Path)), size
		}
	}
	if err := syncWithParents(in.dir, grown); err != nil {
		return err
	}
	maps.Copy(in.flushed, sizes)
	return nil
}

// foldLog checks and folds the new lines of the staged log. The caller holds folding.
func (in *receive) foldLog() (torn int64, err error) {
	if in.ended {
		return 0, nil
	}
	torn, err = in.folded.CatchUp(in.staged(bundle.LogFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case errors.Is(err, chatlog.ErrDamaged):
		return 0, invalid("the bundle's log is unreadable %v", err)
	}
	return torn, err
}
