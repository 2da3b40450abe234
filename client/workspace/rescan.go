package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A scanMark lets a later capture prove that git status would only repeat
// itself. That is the usual case, and the proof takes a third of the time.
type scanMark struct {
	Device uint64   `json:"device"`
	Since  int64    `json:"since"`            // the file system's own time just before the scan
	Inputs string   `json:"inputs"`           // stamps of what git status reads in .git
	Unsent []string `json:"unsent,omitempty"` // the scan's findings, for people
}

// markLifetime bounds how long a change to the person's global git settings
// can go unnoticed.
const markLifetime = 5 * time.Minute

func (p *packer) mark() (scanMark, error) {
	var st unix.Stat_t
	err := unix.Stat(p.dir, &st) // made a moment ago
	return scanMark{Device: device(&st), Since: st.Ctim.Nano(), Inputs: p.statusInputs()}, err
}

func (r *repo) statusInputs() string {
	return key(r.top + r.stampIndex() + stampFile(filepath.Join(r.common, "config")) + stampFile(filepath.Join(r.common, "info", "exclude")))
}

// sameStatus returns the status from which first was made, if nothing that it
// depends on has changed. In doubt it returns false.
func (r *repo) sameStatus(ctx context.Context, first snapshot) (status, bool) {
	mark := first.Scan
	if age := time.Since(time.Unix(0, mark.Since)); age < 0 || age > markLifetime || mark.Inputs != r.statusInputs() {
		return status{}, false
	}
	now, err := r.position(ctx)
	if err != nil || first.position != (position{now.Head, r.portableName(now.Branch)}) {
		return status{}, false
	}
	w := walk{top: r.top, mark: mark, ignored: pathSet(first.Ignored)}
	w.group.SetLimit(runtime.GOMAXPROCS(0))
	if err := w.folder("."); errors.Join(err, w.group.Wait()) != nil {
		return status{}, false
	}
	st := status{position: now, ignored: first.Ignored}
	for _, c := range first.Changes {
		st.edits = append(st.edits, edit{path: c.Path, index: c.Index, onDisk: c.Work.isBlob()})
	}
	return st, true
}

// A walk looks for a file or folder that has changed since a mark. It goes by
// the change time, which no program can set back.
type walk struct {
	top     string
	mark    scanMark
	ignored map[treePath]bool
	group   errgroup.Group
	stopped atomic.Bool
}

var errChanged = errors.New("changed")

func (w *walk) changed(st *unix.Stat_t) bool {
	return st.Ctim.Nano() >= w.mark.Since || device(st) != w.mark.Device // another disk, another clock
}

func (w *walk) folder(dir treePath) (err error) {
	defer func() { w.stopped.CompareAndSwap(false, err != nil) }()
	subfolders, err := w.list(dir)
	for _, sub := range subfolders {
		if err == nil && !w.stopped.Load() && !w.group.TryGo(func() error { return w.folder(sub) }) {
			err = w.folder(sub)
		}
	}
	return err
}

// list checks a folder and its entries, and returns its subfolders.
func (w *walk) list(dir treePath) (subfolders []treePath, err error) {
	fd, err := unix.Open(filepath.Join(w.top, string(dir)), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), string(dir))
	defer f.Close()
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || w.changed(&st) {
		return nil, errChanged
	}
	names, err := f.Readdirnames(0)
	prefix := strings.TrimPrefix(string(dir)+"/", "./")
	for _, name := range names {
		switch {
		case name == ".git" || w.ignored[treePath(prefix+name)]:
		case unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || w.changed(&st):
			return nil, errChanged
		case st.Mode&unix.S_IFMT == unix.S_IFDIR:
			subfolders = append(subfolders, treePath(prefix+name))
		}
	}
	return subfolders, err
}
