package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

// FuzzSnapshot checks that a snapshot which passes names nothing outside the checkout
// or in a .git, and that it reads back as it was written.
func FuzzSnapshot(f *testing.F) {
	pinned, err := filepath.Glob("testdata/formats/baton.workspace.snapshot.*")
	must(f, err)
	for _, file := range pinned {
		data, err := os.ReadFile(file)
		must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := snapshotFormat.Unmarshal(data)
		if err != nil || s.validate(&Repository{Format: tree.SHA1}) != nil {
			return
		}
		for _, p := range s.parts() {
			paths := slices.Clone(p.Unknown)
			for _, c := range p.Changes {
				paths = append(paths, c.Path)
			}
			for _, file := range p.Operation.Files {
				paths = append(paths, file.Path)
			}
			for _, path := range paths {
				abs := strings.ToLower(filepath.Join("/top", string(p.Path), string(path)))
				equal(t, abs+" is a path of the checkout", strings.HasPrefix(abs, "/top/") && !strings.Contains(abs+"/", "/.git/"), true)
			}
			p.Operation.HeadNameFile(p.Position)
			s.inside(p.Path)
		}
		written, err := snapshotFormat.Marshal(s)
		must(t, err)
		again, err := snapshotFormat.Unmarshal(written)
		must(t, err)
		same := func(a, b part) bool {
			return a.Path == b.Path && state.SamePlace(a.State, b.State) && slices.Equal(a.Changes, b.Changes) && slices.Equal(a.Unknown, b.Unknown)
		}
		equal(t, "it reads back the same", slices.EqualFunc(again.parts(), s.parts(), same), true)
	})
}
