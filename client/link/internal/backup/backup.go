// Package backup keeps the last whole copy of each chat that a cloud machine has
// sent to its standby here. The standby's own files will not do for that: a pass
// changes them in place and may break off, and they go with a move that fails.
//
// A backup is a folder with a record, which names its files. Saving the record
// replaces the backup in one step. A large file is a second name of the staged one,
// of which only the recorded length counts, so a turn's backup costs what the turn added.
package backup

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"baton/client/link/internal/pass"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

var recordFormat = durable.Format[Backup]{Name: "baton.link.backup", Version: 1}

const (
	recordFile = "backup.json"
	// large is the size from which a file is linked, and not copied.
	large = 256 << 10
)

// A Backup is a chat as it was at the end of a pass.
type Backup struct {
	Manifest  protocol.Manifest     `json:"manifest"` // without its files
	Workspace workspace.Description `json:"workspace"`
	Machine   string                `json:"machine"`  // that had the chat
	CopiedAt  int64                 `json:"copiedAt"` // by this machine's clock
	Files     map[string]File       `json:"files"`    // by their paths in a pass
	// Ended means that the chat has left that machine, or has been revived.
	Ended bool `json:"ended,omitempty"`
}

// A File is the first Size bytes of a file in the backup's folder.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func (b Backup) logSize() int64 { return b.Files[path.Join(protocol.BundleDir, protocol.LogFile)].Size }

// A Store has a machine's backups.
type Store struct {
	Dir string
	mu  wait.Mutex
}

// Folder returns where a chat's backup is.
func (s *Store) Folder(chat string) string { return filepath.Join(s.Dir, chat) }

// Chats lists the chats that have a folder.
func (s *Store) Chats() (chats []string) {
	folders, _ := os.ReadDir(s.Dir) // missing until the first backup
	for _, folder := range folders {
		chats = append(chats, folder.Name())
	}
	return chats
}

// Use calls f with a chat's backup, which stays as it is meanwhile. One that does not exist has no files.
func (s *Store) Use(chat string, f func(Backup) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := recordFormat.Load(filepath.Join(s.Folder(chat), recordFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return f(b)
}

// Save makes a backup of the files that a whole pass has left in staging, unless there is a newer one.
func (s *Store) Save(b Backup, staging string, plan pass.Plan) error {
	dir := s.Folder(b.Manifest.SessionID)
	return s.Use(b.Manifest.SessionID, func(old Backup) error {
		if err := durable.MkdirAll(dir); err != nil {
			return err
		}
		b.Files = make(map[string]File, len(plan))
		var changed []string
		for _, e := range plan {
			name, err := take(dir, filepath.Join(staging, e.Path), e.Size, old.Files[e.Path].Name)
			if err != nil {
				return err
			}
			if b.Files[e.Path] = (File{name, e.Size}); b.Files[e.Path] != old.Files[e.Path] {
				changed = append(changed, filepath.Join(dir, name))
			}
		}
		if b.logSize() < old.logSize() { // a relay has delivered an earlier pass again
			return nil
		}
		return commit(dir, b, changed)
	})
}

// take puts a staged file in dir, unflushed, unless the one called before will do.
func take(dir, staged string, size int64, before string) (name string, err error) {
	if size >= large {
		if before != "" && sameFile(staged, filepath.Join(dir, before)) {
			return before, nil
		}
		name = rand.Text()
		return name, os.Link(staged, filepath.Join(dir, name))
	}
	data, err := os.ReadFile(staged)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	if strings.HasPrefix(before, hex.EncodeToString(sum[:16])) {
		return before, nil
	}
	name = hex.EncodeToString(sum[:16]) + "-" + rand.Text()
	return name, os.WriteFile(filepath.Join(dir, name), data, durable.FileMode)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// commit flushes the changed files, saves the record, and removes what that does not name.
func commit(dir string, b Backup, changed []string) error {
	if err := durable.SyncAll(append(changed, dir)); err != nil {
		return err
	}
	if err := recordFormat.Save(filepath.Join(dir, recordFile), b); err != nil {
		return err
	}
	named := map[string]bool{recordFile: true}
	for _, f := range b.Files {
		named[f.Name] = true
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if !named[file.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

// Protect gives a backup its own copy of each staged file that a pass is about to cut into.
func (s *Store) Protect(chat, staging string, plan pass.Plan) error {
	dir := s.Folder(chat)
	return s.Use(chat, func(b Backup) error {
		var copies []string
		for _, e := range plan {
			f := b.Files[e.Path]
			if e.Keep >= f.Size || !sameFile(filepath.Join(staging, e.Path), filepath.Join(dir, f.Name)) {
				continue
			}
			own := File{rand.Text(), f.Size}
			b.Files[e.Path], copies = own, append(copies, filepath.Join(dir, own.Name))
			if err := copyFile(filepath.Join(dir, own.Name), filepath.Join(dir, f.Name), f.Size); err != nil {
				return err
			}
		}
		if copies == nil {
			return nil
		}
		return commit(dir, b, copies)
	})
}

func copyFile(to, from string, size int64) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, durable.FileMode)
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, in, size)
	return errors.Join(err, out.Close())
}

// Unpack copies a backup's workspace into work, and lists its bundle. It is called during [Store.Use].
func (s *Store) Unpack(b Backup, work string) (protocol.Manifest, error) {
	manifest := b.Manifest
	for name, f := range b.Files {
		local := filepath.Join(s.Folder(manifest.SessionID), f.Name)
		if folder, name, _ := strings.Cut(name, "/"); folder == protocol.BundleDir {
			manifest.Files = append(manifest.Files, protocol.BundleFile{Path: name, Size: f.Size, Local: local})
		} else if err := copyFile(filepath.Join(work, name), local, f.Size); err != nil {
			return manifest, err
		}
	}
	slices.SortFunc(manifest.Files, func(a, b protocol.BundleFile) int { return strings.Compare(a.Path, b.Path) })
	return manifest, nil
}

// End notes that a backup need not outlast the old copy of its chat.
func (s *Store) End(chat string) error {
	return s.Use(chat, func(b Backup) error {
		if b.Files == nil || b.Ended {
			return nil
		}
		b.Ended = true
		return recordFormat.Save(filepath.Join(s.Folder(chat), recordFile), b)
	})
}

// Remove deletes a chat's backup if needless says so.
func (s *Store) Remove(chat string, needless func(Backup) bool) error {
	return s.Use(chat, func(b Backup) error {
		if _, missing := os.Stat(s.Folder(chat)); missing != nil || !needless(b) {
			return nil
		}
		// The record goes first, so that a crash leaves no backup that lacks a file.
		if err := durable.RemoveAll(filepath.Join(s.Folder(chat), recordFile)); err != nil {
			return err
		}
		return os.RemoveAll(s.Folder(chat))
	})
}
