package agentstore

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"baton/daemon/durable"
)

// A sharedDir is a folder of an agent's that a chat shares with others: the
// project's memory, or the plans. Its files stay when the chat leaves, and an
// arriving file replaces one here only if it descends from it. So the folder
// keeps the history of each file that has travelled, in historyFile.
type sharedDir struct {
	Path string `json:"path"`
	// Swept means that the agent clears out old files, so a missing one was not deleted on purpose.
	Swept bool `json:"swept,omitempty"`
}

// historyFile goes with its folder, so a folder that is gone states no deletions.
const historyFile = ".baton-history.json"

var historyFormat = durable.Format[map[string]history]{Name: "baton.agent-file-history", Version: 1}

// A history lists the versions that a file has had, on any machine.
type history struct {
	Versions []string `json:"versions"`      // the current one last
	Sum      string   `json:"sum,omitempty"` // of the current text; empty for a deleted file
}

// A sharedFile is a file of a [sharedDir] on its way to another machine.
type sharedFile struct {
	history
	Text []byte `json:"text,omitempty"`
}

const (
	maxVersions = 256
	maxShared   = 16 << 20 // bytes of text from one folder, which is read into memory
)

func sumOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

func (h history) current() string {
	if len(h.Versions) == 0 {
		return ""
	}
	return h.Versions[len(h.Versions)-1]
}

func (h history) descendsFrom(other history) bool {
	return slices.Contains(h.Versions, other.current())
}

// changedTo returns the history once the file has that sum. A version is named
// after its parent too, so that undoing an edit is a change like any other.
func (h history) changedTo(sum string) history {
	if sum == h.Sum {
		return h
	}
	return h.followedBy(history{[]string{sumOf([]byte(h.current() + "/" + sum))}, sum})
}

func (h history) followedBy(next history) history {
	older := slices.DeleteFunc(slices.Clone(h.Versions), func(v string) bool { return slices.Contains(next.Versions, v) })
	versions := slices.Concat(older, next.Versions)
	return history{versions[max(len(versions)-maxVersions, 0):], next.Sum}
}

// conflictName is where an arriving file goes if the one here has changed too.
func conflictName(name string, f sharedFile) string {
	ext := path.Ext(name)
	return strings.TrimSuffix(name, ext) + ".arrived-" + f.Sum[:8] + ext
}

var conflictCopy = regexp.MustCompile(`\.arrived-[0-9a-f]{8}(\.|$)`)

// isShared reports whether a file of that name travels. Hidden ones are the
// agent's locks and bookkeeping.
func isShared(name string) bool {
	return validPath(name) && !isHidden(name) && !conflictCopy.MatchString(name)
}

func isHidden(name string) bool { return strings.Contains("/"+name, "/.") }

// update runs change on the folder's histories, alone, and saves them if they changed.
func (d sharedDir) update(change func(map[string]history) error) error {
	dir, err := os.Open(d.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	before, err := d.histories()
	if err != nil {
		return err
	}
	after := maps.Clone(before)
	err = change(after)
	if !maps.EqualFunc(before, after, func(a, b history) bool { return slices.Equal(a.Versions, b.Versions) }) {
		err = errors.Join(err, historyFormat.SaveAt(durable.Ordered, filepath.Join(d.Path, historyFile), after))
	}
	return err
}

func (d sharedDir) histories() (map[string]history, error) {
	histories, err := historyFormat.Load(filepath.Join(d.Path, historyFile))
	if histories == nil {
		histories = map[string]history{}
	}
	return histories, unlessAbsent(err)
}

// read returns a file as it is now, given its history so far.
func (d sharedDir) read(name string, h history) (sharedFile, error) {
	file := filepath.Join(d.Path, name)
	info, err := os.Lstat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.Swept:
		return sharedFile{}, nil
	case errors.Is(err, fs.ErrNotExist):
		return sharedFile{history: h.changedTo("")}, nil
	case err != nil:
		return sharedFile{}, err
	case !info.Mode().IsRegular():
		return sharedFile{}, errors.New("it is not a plain file")
	case info.Size() > maxShared:
		return sharedFile{}, errSharedSize
	}
	text, err := os.ReadFile(file)
	return sharedFile{h.changedTo(sumOf(text)), text}, err
}

var errSharedSize = fmt.Errorf("a move carries at most %d MiB of that folder", maxShared>>20)

// collect returns the wanted files and deletions, and names what stays behind.
func (d sharedDir) collect(wanted func(name string) bool) (files map[string]sharedFile, left []string) {
	files = map[string]sharedFile{}
	leave := func(name string, why error) {
		left = append(left, fmt.Sprintf("%q: %v", filepath.Join(d.Path, name), why))
	}
	err := d.update(func(histories map[string]history) error {
		names := slices.Collect(maps.Keys(histories))
		err := fs.WalkDir(os.DirFS(d.Path), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case absent(err):
			case err != nil:
				leave(name, err)
			case !entry.IsDir():
				names = append(names, name)
			case name != "." && isHidden(name):
				return fs.SkipDir
			}
			return nil
		})
		slices.Sort(names)
		size := 0
		for _, name := range slices.Compact(names) {
			if !isShared(name) || !wanted(name) {
				continue
			}
			switch f, err := d.read(name, histories[name]); {
			case err != nil:
				leave(name, err)
			case size+len(f.Text) > maxShared:
				leave(name, errSharedSize)
			case len(f.Versions) > 0:
				files[name], histories[name], size = f, f.history, size+len(f.Text)
			}
		}
		return err
	})
	if unlessAbsent(err) != nil {
		leave(".", err)
		return nil, left
	}
	return files, left
}

// A verdict is what becomes of an arriving file.
type verdict int

const (
	keepOurs   verdict = iota
	agree              // the texts are equal, and only the histories join
	takeTheirs         // which may be a deletion
	keepBoth
)

// judge compares an arriving file with the one here, and returns that one's history.
func (d sharedDir) judge(name string, theirs sharedFile, known map[string]history) (verdict, history) {
	ours, err := d.read(name, known[name])
	switch {
	case err == nil && ours.descendsFrom(theirs.history):
		return keepOurs, ours.history
	case err == nil && ours.Sum == theirs.Sum:
		return agree, ours.history
	case err == nil && (ours.Sum == "" || theirs.descendsFrom(ours.history)):
		return takeTheirs, ours.history
	case theirs.Sum == "": // an edit outweighs a deletion
		return keepOurs, ours.history
	case known[conflictName(name, theirs)].Sum == theirs.Sum: // the person has had this text already
		return keepOurs, ours.history
	}
	return keepBoth, ours.history
}

// preview returns the arriving files that would change the folder, and those
// of them that conflict.
func (d sharedDir) preview(files map[string]sharedFile) (changes, conflicts []string, err error) {
	histories, err := d.histories()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch v, _ := d.judge(name, files[name], histories); v {
		case takeTheirs:
			changes = append(changes, name)
		case keepBoth:
			changes, conflicts = append(changes, name), append(conflicts, name)
		case keepOurs, agree:
		}
	}
	return changes, conflicts, err
}

// merge takes in arriving files. It may be repeated.
func (d sharedDir) merge(files map[string]sharedFile) error {
	if len(files) == 0 {
		return nil
	}
	if err := durable.Cached.MkdirAll(d.Path); err != nil {
		return err
	}
	return d.update(func(histories map[string]history) (failure error) {
		for name, theirs := range files {
			var err error
			v, ours := d.judge(name, theirs, histories)
			switch {
			case v == keepBoth:
				beside := conflictName(name, theirs)
				if err = writeFile(filepath.Join(d.Path, beside), theirs.Text); err == nil {
					histories[beside] = theirs.history
				}
			case v == takeTheirs && theirs.Sum == "":
				err = durable.Cached.RemoveAll(filepath.Join(d.Path, name))
			case v == takeTheirs:
				err = writeFile(filepath.Join(d.Path, name), theirs.Text)
			}
			if err == nil && (v == agree || v == takeTheirs) {
				ours = ours.followedBy(theirs.history)
			}
			if len(ours.Versions) > 0 {
				histories[name] = ours
			}
			failure = cmp.Or(failure, err)
		}
		return failure
	})
}

func writeFile(file string, text []byte) error {
	if err := durable.Cached.MkdirAll(filepath.Dir(file)); err != nil {
		return err
	}
	return durable.Cached.WriteFile(file, text)
}
