package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"baton/client/workspace/internal/state"
)

func TestAChatThatWasParkedBeforeTheUpgradeReturnsToItsCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("unpushed", "commit").write("main.go", "edited")
	m := p.move().check().capture()

	// Version 1 kept no ledger, and its captures name no state.
	must(t, os.RemoveAll(p.a.records("ledgers")))
	files, err := filepath.Glob(filepath.Join(m.Staging, "*.json"))
	must(t, err)
	equal(t, "snapshots", len(files), 1)
	s, err := snapshotFormat.Load(files[0])
	must(t, err)
	s.ID, s.Descent, s.Line = state.ID{}, nil, ""
	must(t, snapshotFormat.Save(files[0], s))
	m.finish()

	p.dst.write("main.go", "edited again").git("commit", "--all", "--amend", "-m", "Amended")
	equal(t, "the folder", p.back().run().Dir, p.src.dir)
	equal(t, "home", p.src.state(), p.dst.state())
}
