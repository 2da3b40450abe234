package agentstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// sentFile, in a set-aside folder, lists the files that had a successor when they
// were put there. Any other, such as one that the agent's own CLI wrote to during
// the move, may hold turns that exist nowhere else, and is never cleared.
const sentFile = "sent.json"

type sent struct {
	ID    string     `json:"id"` // the agent's session
	Files []sentName `json:"files"`
}

// A sentName identifies a file whichever folder and number it has been given.
type sentName struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

var sentFormat = durable.Format[sent]{Name: "baton.agent-sent", Version: 1}

var copyNumber = regexp.MustCompile(`\.[0-9]+$`)

func nameOf(path string, size int64) sentName {
	return sentName{copyNumber.ReplaceAllString(filepath.Base(path), ""), size}
}

// NoteSent records that these exported files of the session id, just set aside,
// have a successor. They are themselves the successors of the files that the call
// before named, so those go. It may be repeated, and does nothing without an id.
func NoteSent(aside, id string, files []protocol.BundleFile) error {
	if _, err := os.Stat(aside); err != nil || id == "" {
		return unlessAbsent(err)
	}
	now := sent{ID: id}
	for _, f := range files {
		now.Files = append(now.Files, nameOf(f.Local, f.Size))
	}
	err := eachAside(aside, id, func(rel string, name sentName, wasSent bool) error {
		if newest := !olderCopy.MatchString(rel) && slices.Contains(now.Files, name); !wasSent || newest {
			return nil
		}
		return removeAside(aside, rel)
	})
	return errors.Join(err, sentFormat.SaveAt(durable.Ordered, filepath.Join(aside, sentFile), now))
}

// ClearSent removes the files in aside that have a successor in the session id,
// which the caller knows to be whole. It returns their size, and that of the rest.
func ClearSent(aside, id string, dryRun bool) (cleared, kept int64, err error) {
	err = eachAside(aside, id, func(rel string, name sentName, wasSent bool) error {
		if !wasSent {
			kept += name.Size
			return nil
		}
		if cleared += name.Size; dryRun {
			return nil
		}
		return removeAside(aside, rel)
	})
	if err == nil && kept == 0 && !dryRun {
		err = os.RemoveAll(aside)
	}
	return cleared, kept, err
}

// eachAside visits the agent's files in aside, and says which were sent as part of the session id.
func eachAside(aside, id string, visit func(rel string, name sentName, wasSent bool) error) error {
	record, err := sentFormat.Load(filepath.Join(aside, sentFile))
	if unlessAbsent(err) != nil {
		return err
	}
	return unlessAbsent(fs.WalkDir(os.DirFS(aside), ".", func(rel string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || rel == sentFile || rel == originFile {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		name := nameOf(rel, info.Size())
		return visit(rel, name, record.ID == id && slices.Contains(record.Files, name))
	}))
}

// removeAside removes a file, and the folders of an older copy that this empties.
func removeAside(aside, rel string) error {
	err := os.Remove(filepath.Join(aside, rel))
	for dir := filepath.Dir(rel); olderCopy.MatchString(dir) && os.Remove(filepath.Join(aside, dir)) == nil; {
		dir = filepath.Dir(dir)
	}
	return err
}
