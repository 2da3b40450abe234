package transfer

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// SaveBundle writes a copy of a chat's bundle into a folder.
func (s *Source) SaveBundle(c Chat, _ *chat.Call, p protocol.ExportParams) (none protocol.ExportResult, err error) {
	dest := cmp.Or(p.Dest, s.home.Path(home.BundlesDir))
	if !filepath.IsAbs(dest) {
		return none, protocol.Invalidf("dest must be an absolute path")
	}
	final := filepath.Join(dest, c.ID())
	if _, err := bundle.ReadSession(final); err != nil && home.Exists(final) {
		return none, protocol.Invalidf("%s exists and is not an earlier export: choose another dest", final)
	}
	defer s.home.LockChat(c.ID())()
	if err := checkKey(c.Standing().Frozen, ""); err != nil { // its queue may be running on the target
		return none, err
	}
	scratch, copied := s.home.Scratch(), filepath.Join(dest, ".export-"+home.RandomHex(4))
	defer os.RemoveAll(scratch)
	defer os.RemoveAll(copied)
	manifest, err := c.Describe(scratch, true)
	if err != nil {
		return none, err
	}
	files, err := bundle.CopyAll(copied, manifest.Files)
	if err == nil {
		err = durable.Ordered.SyncWithParents(copied, files)
	}
	if err == nil {
		err = os.RemoveAll(final)
	}
	if err != nil {
		return none, err
	}
	return protocol.ExportResult{Path: final}, durable.Rename(copied, final)
}

// LoadBundle makes a chat of the bundle in a folder, and returns its summary.
func (t *Target) LoadBundle(p protocol.ImportParams, person bool) (none protocol.Summary, err error) {
	if !home.IsFolder(p.Path) {
		return none, protocol.Invalidf("path must be the absolute path of a bundle's folder")
	}
	session, err := bundle.ReadSession(p.Path)
	if err != nil {
		return none, err
	}
	id := uuid.NewString()
	st := t.newStaging(id, stagingRecord{Manifest: bundle.Manifest{TransferID: id, SessionID: session.ID}})
	defer st.lock()()
	defer t.home.LockChat(session.ID)()
	if t.chats.Get(session.ID) != nil {
		return none, protocol.Invalidf("a chat with the id %s already exists here", session.ID)
	}
	var c Chat
	if err = st.saveLocked(); err == nil {
		err = bundle.JoinLog(p.Path, st.staged(bundle.LogFile))
	}
	if err == nil {
		c, err = st.importer(p.Path, protocol.FinishParams{Name: p.Name}, person).land()
	}
	if err == nil {
		return c.Summary(), nil
	}
	if o, tableErr := t.outcomes.get(inbound, id); tableErr == nil && !o.installs(st) {
		t.home.Warn("cannot remove a refused import", st.dropLocked())
	}
	return none, err
}
