package workspace

import (
	"path/filepath"

	"baton/daemon/durable"
)

// departurePath is where the state in which a chat left a checkout is kept.
func departurePath(workspaces, chat, top string) string {
	return filepath.Join(workspaces, ".left", key(chat)+"-"+key(top)+".json")
}

// Remember records that the chat has left dir with the last capture in
// scratch, so that it may replace that work when it returns. Call it only once
// the chat has landed. With no capture it does nothing.
func (h Host) Remember(chat, dir, scratch string) error {
	layers, err := loadLayers(scratch)
	top := checkoutAbove(dir)
	if err != nil || top == "" {
		return ignoreMissing(err)
	}
	last := layers[len(layers)-1]
	path := departurePath(h.Workspaces, chat, top)
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return snapshotFormat.Save(path, snapshot{position: last.position, Changes: last.Changes})
}
