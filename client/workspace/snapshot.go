package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/history"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Limits on what one move carries.
const (
	maxSnapshotSize = 128 << 20
	maxCuts         = 1000
	maxIgnored      = 5000
	maxNested       = 250
	// MaxFiles is how many files a capture has at most.
	MaxFiles = 1 + 2*(3+maxNested)
)

// A snapshot is a checkout and the repositories inside it.
type snapshot struct {
	part
	Nested []part `json:"nested,omitempty"` // each after the one that holds it

	Series  string      `json:"series"`            // ties a tail to its base
	Partial bool        `json:"partial,omitempty"` // taken while the chat ran, so a tail must follow
	Blobs   []blobs.Ref `json:"blobs,omitempty"`
	Cut     history.Cut `json:"cut,omitzero"` // that the series has made in the outermost repository's history
	// Large is all that is in the largeFile, of this capture and of those before it in the series.
	Large []blobs.Ref `json:"large,omitempty"`
	Size  int64       `json:"size,omitempty"` // of the changed and untracked files
	// Stamps let a second capture skip a large file that has not changed.
	Stamps map[string]tree.Entry `json:"stamps,omitempty"`
}

// A part is one repository of a snapshot, or its plain folder.
type part struct {
	state.Named
	Descent state.Descent `json:"descent,omitempty"`
	Base    *state.Named  `json:"base,omitempty"` // a shared state that the target has not kept

	Upstream   git.Upstream `json:"upstream,omitzero"`
	Submodules []string     `json:"submodules,omitempty"` // the names of those in use
	Ignored    []tree.Path  `json:"ignored,omitempty"`    // there on the source, though a commit may have dropped them
	Modes      []mode       `json:"modes,omitempty"`
	LFS        []string     `json:"lfs,omitempty"` // objects among the blobs

	Commits []string      `json:"commits,omitempty"` // that the operation needs
	Shallow []string      `json:"shallow,omitempty"`
	Awaits  []history.Cut `json:"awaits,omitempty"` // among those
	Have    History       `json:"have,omitzero"`    // what its pack leaves out

	// The rest is for a nested repository.
	Path       tree.Path   `json:"path,omitempty"`
	Repository *Repository `json:"repository,omitempty"`
	Linked     bool        `json:"linked,omitempty"` // it is a worktree of the outermost one
}

// A mode is the permissions of a file or folder that has unusual ones.
type mode struct {
	Path tree.Path   `json:"path"`
	Perm fs.FileMode `json:"perm"`
}

var snapshotFormat = durable.Format[snapshot]{Name: "baton.workspace.snapshot", Version: 2}

func (s snapshot) parts() []part { return append([]part{s.part}, s.Nested...) }

// at returns the part at a path, which is blank if there is none.
func (s snapshot) at(p tree.Path) part {
	parts := s.parts()
	if i := slices.IndexFunc(parts, func(in part) bool { return in.Path == p }); i >= 0 {
		return parts[i]
	}
	return part{}
}

// inside returns the paths of the repositories under a part, as seen from it.
func (s snapshot) inside(outer tree.Path) (paths []tree.Path) {
	for _, p := range s.Nested {
		if rel, ok := tree.Within(filepath.Join("/", string(outer)), filepath.Join("/", string(p.Path))); ok && rel != "." {
			paths = append(paths, rel)
		}
	}
	return paths
}

// tips returns the commits whose history a part needs.
func (p part) tips() []string {
	tips := slices.Concat([]string{p.Head, p.Rebasing, p.Upstream.Commit}, p.Commits)
	return slices.DeleteFunc(tips, func(id string) bool { return id == "" })
}

// where places a nested part in a sentence.
func (p part) where() string {
	if p.Path == "" {
		return ""
	}
	return " in " + tree.Show(p.Path)
}

func (p part) modes() map[tree.Path]fs.FileMode {
	modes := make(map[tree.Path]fs.FileMode, len(p.Modes))
	for _, m := range p.Modes {
		modes[m.Path] = m.Perm & fs.ModePerm
	}
	return modes
}

func lfsBlob(oid string) string { return "lfs:" + oid }

// A layer is a snapshot with its packs and its blobs. The first capture writes
// the base; each later one replaces the tail.
type layer string

const (
	baseLayer layer = "base"
	tailLayer layer = "tail"
)

var layerOrder = []layer{baseLayer, tailLayer}

func (l layer) snapshot(dir string) string { return filepath.Join(dir, string(l)+".json") }
func (l layer) blobs(dir string) string    { return filepath.Join(dir, string(l)+".blobs") }

func (l layer) pack(dir string, nested tree.Path) string {
	if nested == "" {
		return filepath.Join(dir, string(l)+".pack")
	}
	return filepath.Join(dir, string(l)+"-"+key(nested)+".pack")
}

// largeFile holds the large blobs of all layers. It only grows, so that a standby gets each once.
const largeFile = "large.blobs"

var layerFile = regexp.MustCompile(`^(base|tail)(\.json|\.blobs|(-[0-9a-f]{12})?\.pack)$`)

// IsFile reports whether name is one of the files that a capture writes.
func IsFile(name string) bool { return name == largeFile || layerFile.MatchString(name) }

func (l layer) load(dir string) (snapshot, error) {
	if info, err := os.Stat(l.snapshot(dir)); err == nil && info.Size() > maxSnapshotSize {
		return snapshot{}, fmt.Errorf("the list of changed files is over %d MiB", maxSnapshotSize>>20)
	}
	return loadSnapshot(l.snapshot(dir))
}

// A shipment is the layers of a capture, as they lie in a folder.
type shipment struct {
	dir    string
	layers []snapshot // the base, and then its tail if it has one
	blobs  blobs.Reader
}

// openShipment checks nothing but that the files are there.
func openShipment(dir string) (*shipment, error) {
	s := &shipment{dir: dir}
	for i, l := range layerOrder {
		loaded, err := l.load(dir)
		if i > 0 && (errors.Is(err, fs.ErrNotExist) || err == nil && loaded.Series != s.last().Series) {
			break
		}
		if err == nil {
			err = s.blobs.Load(l.blobs(dir), loaded.Blobs)
		}
		if err != nil {
			s.close()
			return nil, err
		}
		s.layers = append(s.layers, loaded)
	}
	if err := s.blobs.Load(filepath.Join(dir, largeFile), s.last().Large); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *shipment) last() snapshot { return s.layers[len(s.layers)-1] }

// pack returns the file in which a layer has a part's objects, if it has any.
func (s *shipment) pack(i int, p part) (file string, exists bool) {
	file = layerOrder[i].pack(s.dir, p.Path)
	return file, s.dir != "" && tree.Exists(file)
}

func (s *shipment) close() { s.blobs.Close() }

// validate checks a snapshot from another machine. Repository is nil for a plain folder.
func (s snapshot) validate(repository *Repository) error {
	if s.Path != "" || len(s.Nested) > maxNested || repository == nil && len(s.Nested) > 0 {
		return errors.New("bad nested repositories")
	}
	for i, p := range s.Nested {
		if !p.Path.Valid() || p.Repository == nil || i > 0 && s.Nested[i-1].Path >= p.Path {
			return fmt.Errorf("bad nested repository %q", p.Path)
		}
		if err := errors.Join(p.Repository.validate(), p.validate(p.Repository)); err != nil {
			return fmt.Errorf("%q: %w", p.Path, err)
		}
	}
	return s.part.validate(repository)
}

func (p part) validate(repository *Repository) error {
	format := tree.SHA256
	if repository != nil {
		format = repository.Format
	}
	inGit := func(c state.Change) bool { return c.Index.Tracked() || c.Filter != "" }
	badCut := func(c history.Cut) bool {
		return len(c.ID) > 64 || len(c.Commits) > maxCuts || !format.ValidIDs(c.Commits...)
	}
	switch up := p.Upstream; {
	case (repository == nil) != (p.Position == git.Position{}):
		return errors.New("its folder has become or ceased to be a repository during the move")
	case repository == nil && (slices.ContainsFunc(p.Changes, inGit) || p.Operation.Name() != ""):
		return errors.New("a plain folder has an index")
	case !format.ValidIDs(p.tips()...) || !format.ValidIDs(p.Shallow...) || !tree.SHA256.ValidIDs(p.LFS...):
		return errors.New("bad commit id")
	case len(p.Awaits) > maxCommits || slices.ContainsFunc(p.Awaits, badCut):
		return errors.New("bad cut in the history")
	case up != git.Upstream{} && !up.Valid():
		return fmt.Errorf("bad upstream %q %q", up.Remote, up.Merge)
	case !p.Descent.Valid() || p.ID != state.ID{} && !p.Descent.Covers(p.ID):
		return errors.New("bad descent")
	case p.Base != nil:
		return errors.Join(p.Validate(format), p.Base.Validate(format))
	}
	return p.Validate(format)
}
