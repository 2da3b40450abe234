package daemon

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

func (c *chat) export(_ *call, p protocol.ExportParams) (protocol.ExportResult, error) {
	d := c.daemon
	dest := cmp.Or(p.Dest, d.path(bundlesDir))
	if !filepath.IsAbs(dest) {
		return protocol.ExportResult{}, invalid("dest must be an absolute path")
	}
	final := filepath.Join(dest, c.id)
	if _, err := bundle.ReadSession(final); err != nil && exists(final) {
		return protocol.ExportResult{}, invalid("%s exists and is not an earlier export: choose another dest", final)
	}
	defer d.lockChat(c.id)()
	scratch, copied := d.path(trashDir, randomHex(8)), filepath.Join(dest, ".export-"+randomHex(4))
	defer os.RemoveAll(scratch)
	defer os.RemoveAll(copied)
	manifest, err := c.describe(scratch, true)
	var files []string
	for _, f := range manifest.Files {
		files = append(files, filepath.Join(copied, f.Path))
		if err == nil {
			err = bundle.Copy(filepath.Join(copied, f.Path), f)
		}
	}
	if err == nil {
		err = syncWithParents(copied, files)
	}
	if err == nil {
		err = cmp.Or(os.RemoveAll(final), durable.Rename(copied, final))
	}
	return protocol.ExportResult{Path: final}, err
}

func (d *Daemon) importChat(r *call, p protocol.ImportParams) (protocol.Summary, error) {
	if !isFolder(p.Path) {
		return protocol.Summary{}, invalid("path must be the absolute path of a bundle's folder")
	}
	session, err := bundle.ReadSession(p.Path)
	if err != nil {
		return protocol.Summary{}, err
	}
	id := uuid.NewString()
	in := d.receiveAt(id, receiveRecord{Manifest: bundle.Manifest{TransferID: id, SessionID: session.ID}})
	defer in.lock()()
	defer d.lockChat(session.ID)()
	if d.chats.get(session.ID) != nil {
		return protocol.Summary{}, invalid("a chat with the id %s already exists here", session.ID)
	}
	var c *chat
	if err = cmp.Or(in.saveLocked(), bundle.JoinLog(p.Path, in.staged(bundle.LogFile))); err == nil {
		c, err = (&arrival{
			receive: in, FinishParams: protocol.FinishParams{Name: p.Name}, source: p.Path, imported: true, person: r.client.isPerson(),
		}).land()
	}
	if err != nil {
		if o, tableErr := d.outcomes.get(inbound, id); tableErr == nil && !o.installs(in) {
			d.warn("cannot remove a refused import", in.dropLocked())
		}
		return protocol.Summary{}, err
	}
	c.introduce(protocol.KindImported, r.client)
	return c.summary(), nil
}
