package bundle

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

var plainID = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// CheckID refuses an id that could not name a file of its own.
func CheckID(member, id string) error {
	if !plainID.MatchString(id) {
		return protocol.Invalidf("%s must be 1 to 128 letters, digits, '-', '_' or '.', not %.140q",
			member, id)
	}
	return nil
}

// CheckPath refuses a path that could lead out of a bundle.
func CheckPath(p string) error {
	if !fs.ValidPath(p) || p == "." || len(p) > 2048 || strings.ContainsRune(p, 0) {
		return protocol.Invalidf("a path in a bundle must be relative and have no \"..\", unlike %.200q", p)
	}
	return nil
}

// CheckLimits refuses a bundle that is too large to move.
func CheckLimits(files []protocol.BundleFile) error {
	if len(files) > protocol.MaxBundleFiles {
		return protocol.RefusedSize.Errorf("the chat has %d files, and a move carries at most %d", len(files), protocol.MaxBundleFiles)
	}
	var size int64
	for _, f := range files {
		size += min(f.Size, math.MaxInt64-size)
	}
	if size > protocol.MaxBundleBytes {
		return protocol.RefusedSize.Errorf("the chat has %d bytes (%.1f GiB), and a move carries at most %d GiB",
			size, float64(size)/(1<<30), protocol.MaxBundleBytes>>30).
			With(protocol.ErrorData{Size: &size})
	}
	return nil
}

// A Manifest is the part of a [protocol.Manifest] that a target reads. It is
// lenient about the rest, which other daemons may shape differently.
type Manifest struct {
	Schema     string                `json:"schema"`
	TransferID string                `json:"transferId"`
	SessionID  string                `json:"sessionId"`
	Epoch      int64                 `json:"epoch"`
	Files      []protocol.BundleFile `json:"files"` // sorted by path
	Origin     agentstore.Origin     `json:"origin"`
	Warnings   []string              `json:"warnings"`
	Session    struct {
		Harness        string `json:"harness"`
		Family         string `json:"family"`
		AgentSessionID string `json:"agentSessionId"`
	} `json:"session"`
}

// ParseManifest decodes and checks a manifest from another daemon.
func ParseManifest(raw []byte) (m Manifest, err error) {
	err = json.Unmarshal(raw, &m)
	if m.Schema != protocol.TransferSchema {
		return m, protocol.RefusedSchema.Errorf("the manifest's schema is %.80q, and this daemon knows %q: upgrade the older of the two",
			m.Schema, protocol.TransferSchema)
	}
	if err != nil {
		return m, protocol.Invalidf("the manifest is unusable: %v", err)
	}
	if err := cmp.Or(CheckID("transferId", m.TransferID), CheckID("sessionId", m.SessionID)); err != nil {
		return m, err
	}
	Sort(m.Files)
	for i, f := range m.Files {
		if err := CheckPath(f.Path); err != nil {
			return m, err
		}
		newFolder := i == 0 || path.Dir(m.Files[i-1].Path) != path.Dir(f.Path)
		if f.Size < 0 || i > 0 && m.Files[i-1].Path == f.Path || newFolder && underFile(m.Files, f.Path) {
			return m, protocol.Invalidf(
				"the manifest lists %.200q twice, inside another file, or with a negative size", f.Path)
		}
		m.Files[i].Local = ""
	}
	return m, CheckLimits(m.Files)
}

func underFile(files []protocol.BundleFile, p string) bool {
	for p = path.Dir(p); p != "."; p = path.Dir(p) {
		if _, found := Find(files, p); found {
			return true
		}
	}
	return false
}

// Guard refuses every file that a chat of this family of agent cannot have.
func (m Manifest) Guard(family string) error {
	return wait.Each(len(m.Files), func(i int) error {
		p := m.Files[i].Path
		if p != SessionFile && p != contentsFile && p != LogFile && !agentstore.Owns(family, m.Session.AgentSessionID, p) {
			return protocol.RefusedPath.Errorf("%.200q is not one of this chat's own files", p)
		}
		return nil
	})
}

// Sort orders files by path.
func Sort(files []protocol.BundleFile) {
	slices.SortFunc(files, func(a, b protocol.BundleFile) int { return strings.Compare(a.Path, b.Path) })
}

// Find looks a path up in sorted files.
func Find(files []protocol.BundleFile, p string) (protocol.BundleFile, bool) {
	i, found := slices.BinarySearchFunc(files, p, func(f protocol.BundleFile, p string) int { return strings.Compare(f.Path, p) })
	if !found {
		return protocol.BundleFile{}, false
	}
	return files[i], true
}
