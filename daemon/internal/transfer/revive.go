package transfer

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// revivalDir, in a staging, holds the bundle that a revival lands.
const revivalDir = "revival"

// Revive lands a copy of a chat that has left, as a new chat. The original and its old copy stay as they are.
func (t *Target) Revive(p protocol.ReviveParams) (none protocol.Summary, err error) {
	if p.Key == "" {
		return none, errNotTheLink
	}
	defer t.lockMove(p.ReceiveID)()
	if err := cmp.Or(t.admit(p.ReceiveID, p.Key), bundle.CheckID("sessionId", p.SessionID), t.mayArrive(p.ReceiveID)); err != nil {
		return none, err
	}
	st := t.newStaging(p.ReceiveID, stagingRecord{Manifest: bundle.Manifest{TransferID: p.ReceiveID, SessionID: p.SessionID}, ByLink: true})
	defer st.lock()()
	if err := st.saveLocked(); err != nil { // the link's forget removes it
		return none, err
	}
	im := st.importer(filepath.Join(st.dir, revivalDir), p.FinishParams, true)
	if err := im.revive(p); err != nil {
		return none, err
	}
	defer t.home.LockChat(p.SessionID)()
	c, err := im.land()
	if err != nil {
		return none, err
	}
	return c.Summary(), nil
}

// A remnant is what there is of a chat that has left.
type remnant struct {
	session bundle.Session
	log     protocol.BundleFile
	memory  agentstore.Export
}

// revive writes the importer's bundle: the remnant of a chat, under new ids.
func (im *importer) revive(p protocol.ReviveParams) (err error) {
	defer im.home.LockChat(p.Revival.SessionID)()
	defer im.home.LockAside(p.Revival.SessionID)()
	old := im.target.chats.Get(p.Revival.SessionID)
	if old != nil {
		im.known = new(old.Standing().About)
	}
	if err := os.Mkdir(im.source, durable.DirMode); err != nil {
		return err
	}
	var r remnant
	if p.Backup != nil {
		r, err = im.readBackup(*p.Backup)
	} else {
		r, err = im.readOldCopy(old)
	}
	if err != nil {
		return err
	}
	s, m := r.session, &im.staging.record.Manifest
	_, h, err := im.harnesses.Runnable(s.Harness)
	if err != nil {
		return protocol.RefusedHarness.Errorf("%v", err)
	}
	if store, _ := im.harnesses.StoreOf(h); store == nil { // the agent's session is the original's
		s.AgentSessionID = ""
	} else if s.AgentSessionID, err = agentstore.Reissue(h.Family, s.AgentSessionID, r.memory.Files, im.source); err != nil {
		return err
	}
	s.ID, s.Name, s.CreatedAt, s.Epoch, s.Revived = p.SessionID, s.Name+"-revived", time.Now().UnixMilli(), 0, &p.Revival
	m.Session.Harness, m.Session.AgentSessionID, m.Origin, im.reviving = s.Harness, s.AgentSessionID, r.memory.Origin, true
	return errors.Join(
		os.WriteFile(filepath.Join(im.source, bundle.SessionFile), rawjson.Must(s), durable.FileMode),
		bundle.Copy(im.staging.staged(bundle.LogFile), r.log),
	)
}

func (im *importer) readBackup(backup protocol.Manifest) (r remnant, err error) {
	m, err := bundle.ParseManifest(rawjson.Must(backup))
	if err != nil {
		return r, err
	}
	session, _ := bundle.Find(backup.Files, bundle.SessionFile)
	if err := bundle.Copy(filepath.Join(im.source, bundle.SessionFile), session); err != nil {
		return r, err
	}
	r.log, _ = bundle.Find(backup.Files, bundle.LogFile)
	r.memory = agentstore.Export{Files: backup.Files, Origin: m.Origin}
	r.session, err = bundle.ReadSession(im.source)
	return r, err
}

func (im *importer) readOldCopy(old Chat) (r remnant, err error) {
	if old == nil || old.Standing().Left == nil {
		return r, protocol.Invalidf("this machine has no copy of that chat any more")
	}
	s := old.Standing()
	r.session = bundle.Session{Schema: bundle.SessionSchema, Chat: s.About}
	r.log = protocol.BundleFile{Local: filepath.Join(im.home.ChatDir(old.ID()), chatlog.File), Size: s.Left.Size}
	store, err := im.harnesses.StoreFor(s.About.Harness, s.About.Family)
	if store == nil || s.About.AgentSessionID == "" {
		return r, err
	}
	r.memory, err = agentstore.ExportAside(im.home.Ctx, store, s.About.Memory(), im.home.AsideDir(old.ID()))
	if err == nil && len(r.memory.Files) == 0 { // it may not have been set aside
		r.memory, _, err = im.harnesses.ExportMemory(s.About, im.source, false)
	}
	return r, err
}
