package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/daemon/durable"
)

// Limits on what one move carries.
const (
	maxChanges      = 200_000
	maxSnapshotSize = 128 << 20
	maxIgnored      = 500
)

// The modes that git gives to paths.
const (
	modeFile    = "100644"
	modeExec    = "100755"
	modeSymlink = "120000"
	modeGitlink = "160000"
)

// An entry is what a commit, an index or the disk holds at a path. The zero
// entry is nothing.
type entry struct {
	Mode string `json:"mode"`
	ID   string `json:"id"`
}

func (e entry) isBlob() bool    { return e.isRegular() || e.Mode == modeSymlink }
func (e entry) isRegular() bool { return e.Mode == modeFile || e.Mode == modeExec }

// A staged is an entry of the index.
type staged struct {
	entry
	Intent bool `json:"intent,omitempty"` // added with git add -N
}

// A change is a path at which the index or the working tree differs from HEAD.
type change struct {
	Path    treePath `json:"path"`
	Index   staged   `json:"index,omitzero"`
	Work    entry    `json:"work,omitzero"`     // the bytes on disk, with no conversion
	Private bool     `json:"private,omitempty"` // only the owner may read it
	Stamp   string   `json:"stamp,omitempty"`   // lets a second capture skip a large file
}

// A position is where HEAD stands.
type position struct {
	Head   string `json:"head,omitempty"`   // "" before the first commit
	Branch string `json:"branch,omitempty"` // "" when detached
}

// An upstream is the branch that a branch follows.
type upstream struct {
	Remote string `json:"remote"`
	Merge  string `json:"merge"`
	Commit string `json:"commit,omitempty"` // sent only to a target that has nothing
}

// A snapshot is the whole state of a checkout, as its difference from HEAD, so
// that its size does not depend on the repository's.
type snapshot struct {
	position
	Upstream upstream   `json:"upstream,omitzero"`
	Changes  []change   `json:"changes,omitempty"`
	Ignored  []treePath `json:"ignored,omitempty"` // there on the source, so not to be deleted
	Shallow  []string   `json:"shallow,omitempty"`

	Series  string   `json:"series"`            // ties a tail to its base
	Pack    string   `json:"pack,omitempty"`    // the checksum that ends the pack; "" if there is none
	Have    Have     `json:"have,omitzero"`     // what the pack leaves out
	Partial bool     `json:"partial,omitempty"` // edits to tracked files are left to a tail
	Unsent  []string `json:"unsent,omitempty"`  // the base's findings in the index, for people
}

var snapshotFormat = durable.Format[snapshot]{Name: "baton.workspace.snapshot", Version: 1}

// A layer is a snapshot and the pack of its objects. The first capture writes
// the base; each later one replaces the tail.
type layer string

const (
	base layer = "base"
	tail layer = "tail"
)

func (l layer) pack(dir string) string     { return filepath.Join(dir, string(l)+".pack") }
func (l layer) snapshot(dir string) string { return filepath.Join(dir, string(l)+".json") }

// IsFile reports whether name is one of the files that [Host.Capture] writes.
func IsFile(name string) bool {
	return slices.Contains([]string{base.pack(""), base.snapshot(""), tail.pack(""), tail.snapshot("")}, name)
}

func (l layer) load(dir string) (snapshot, error) {
	if info, err := os.Stat(l.snapshot(dir)); err == nil && info.Size() > maxSnapshotSize {
		return snapshot{}, fmt.Errorf("the list of changed files is over %d MiB", maxSnapshotSize>>20)
	}
	return snapshotFormat.Load(l.snapshot(dir))
}

// loadLayers returns the base in dir, and then its tail if it has one.
func loadLayers(dir string) ([]snapshot, error) {
	first, err := base.load(dir)
	if err != nil {
		return nil, err
	}
	second, err := tail.load(dir)
	if err != nil || second.Series != first.Series {
		return []snapshot{first}, ignoreMissing(err)
	}
	return []snapshot{first, second}, nil
}

func (s snapshot) byPath() map[treePath]change {
	changes := make(map[treePath]change, len(s.Changes))
	for _, c := range s.Changes {
		changes[c.Path] = c
	}
	return changes
}

// validate checks a snapshot from another machine.
func (s snapshot) validate(f objectFormat) error {
	optionalID := func(id string) bool { return id == "" || f.validIDs(id) }
	switch up := s.Upstream; {
	case !optionalID(s.Head) || !optionalID(up.Commit) || !f.validIDs(s.Shallow...) || s.position == position{}:
		return errors.New("bad commit id")
	case s.Branch != "" && !validRefName(s.Branch):
		return fmt.Errorf("bad branch name %q", s.Branch)
	case up != upstream{} && !up.valid():
		return fmt.Errorf("bad upstream %q %q", up.Remote, up.Merge)
	case len(s.Changes) > maxChanges:
		return errors.New("too many changed files")
	}
	for i, c := range s.Changes {
		indexOK := c.Index == staged{} || (c.Index.isBlob() || c.Index.Mode == modeGitlink) && f.validIDs(c.Index.ID)
		workOK := c.Work == entry{} || c.Work.isBlob() && f.validIDs(c.Work.ID)
		if !c.Path.valid() || !indexOK || !workOK || i > 0 && s.Changes[i-1].Path >= c.Path {
			return fmt.Errorf("bad entry for %q", c.Path)
		}
	}
	return nil
}

func (u upstream) valid() bool {
	return (u.Remote == "." || validRefName(u.Remote)) && strings.HasPrefix(u.Merge, "refs/") && validRefName(u.Merge)
}

// badRefName holds the rules of git check-ref-format --branch.
var badRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-./]|[./]$|^(HEAD)?$`)

func validRefName(name string) bool { return !badRefName.MatchString(name) }
