package daemon

import (
	"cmp"
	"os"

	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

func unknownMove(format string, args ...any) *protocol.Error {
	err := protocol.RefusedUnknown.Errorf(format, args...)
	err.Code = protocol.CodeNotFound
	return err
}

func (d *Daemon) departure(transferID string) *departure {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.departures[transferID]
}

func (d *Daemon) read(r *call, p protocol.ReadParams) (page protocol.ReadResult, err error) {
	if err := cmp.Or(bundle.CheckPath(p.Path), r.awaitRoom()); err != nil {
		return page, err
	}
	dep := d.departure(p.TransferID)
	if dep == nil || dep.fixed.Load() == nil {
		return page, unknownMove("no move %.140q is under way here", p.TransferID)
	}
	file, found := bundle.Find(dep.fixed.Load().Manifest.Files, p.Path)
	if !found {
		return page, protocol.RefusedRead.Errorf("the bundle has no file %q", p.Path)
	}
	offset := min(max(p.Offset, 0), file.Size)
	limit := min(max(*cmp.Or(p.Limit, new(int64(protocol.DefaultPage))), 1), protocol.MaxPage)
	page.Next = min(offset+limit, file.Size)
	page.Data, page.EOF = make([]byte, page.Next-offset), page.Next == file.Size
	f, err := os.Open(file.Local)
	if err == nil {
		defer f.Close()
		_, err = f.ReadAt(page.Data, offset)
	}
	if err != nil {
		return page, protocol.RefusedRead.Errorf("cannot read %q: %v", p.Path, err)
	}
	dep.lease.renew(p.Path, page.EOF)
	return page, nil
}
