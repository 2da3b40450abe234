package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"baton/client/workspace/internal/blobs"
)

// carries runs a move, and checks the size of its capture and that a file has arrived.
func (m *move) carries(least, most int64, name, content string) folder {
	m.t.Helper()
	to := m.land()
	if n := m.bytes(); n < least || n > most {
		m.t.Fatalf("the capture has %d bytes; want %d to %d", n, least, most)
	}
	equal(m.t, name+" has arrived", to.read(name) == content, true)
	return to
}

const (
	largeSize = 2 << 20
	// anEdit is more than the chunks around one edit hold in these files.
	anEdit = 300 << 10
)

func TestALargeFileTravelsOnce(t *testing.T) {
	t.Parallel()
	p, data := newPair(t), noise(largeSize)
	p.src.write("data.bin", data)
	p.move().carries(largeSize, largeSize+10e3, "data.bin", data)
	p.back().carries(0, 10e3, "data.bin", data)

	data += "appended"
	p.src.write("data.bin", data)
	p.move().carries(1, anEdit, "data.bin", data)
	data = data[:1e6] + "inserted" + data[1e6:]
	p.dst.write("data.bin", data)
	p.back().carries(1, anEdit, "data.bin", data)

	must(t, os.Rename(p.src.path("data.bin"), p.src.path("renamed.bin")))
	p.move().carries(0, 10e3, "renamed.bin", data)
	equal(t, "the old name", p.dst.has("data.bin"), false)

	p.src.remove("renamed.bin") // as git clean does
	p.back().carries(largeSize, largeSize+10e3, "renamed.bin", data)
}

func TestALargeFileOfAPlainFolderTravelsOnce(t *testing.T) {
	t.Parallel()
	a, b, data := newMachine(t), newMachine(t), noise(largeSize)
	here := a.mkdir("notes").write("data.bin", data)
	there := newMove(a, here, b).including("*").carries(largeSize, largeSize+10e3, "data.bin", data)
	data = "prefix" + data
	newMove(b, there.write("data.bin", data), a).as("chat", here).carries(1, anEdit, "data.bin", data)
}

func TestLaterCapturesAddOnlyWhatALargeFileGained(t *testing.T) {
	t.Parallel()
	p, data := newPair(t), noise(largeSize)
	m := p.move().check().pass()
	stored := func() string { return folder{t, m.Staging}.read(largeFile) }
	p.src.write("z.log", data)
	m.pass()
	for range 2 {
		before := stored()
		data += "a line\n"
		p.src.write("z.log", data, "a.txt", data[len(data)-14:])
		m.pass()
		equal(t, "the file has only grown, by little", len(stored()) < len(before)+anEdit && stored()[:len(before)] == before, true)
	}
	m.finish()
	equal(t, "the log has arrived", p.dst.read("z.log") == data, true)
}

// withStock returns a checked move home whose large file has been appended to.
func withStock(t *testing.T) (p pair, back *move, data string) {
	p, data = newPair(t), noise(largeSize)
	p.src.write("data.bin", data)
	p.move().run()
	p.dst.write("data.bin", data+"more", "main.go", "package chat\n")
	return p, p.back().check().pass(), data + "more"
}

func TestAWorktreeGetsALargeFileFromTheStock(t *testing.T) {
	t.Parallel()
	p, back, data := withStock(t)
	before := p.src.write("main.go", "package mine\n").state()
	worktree := folder{t, back.finish().Dir}
	equal(t, "the worktree has the file", worktree != p.src && worktree.read("data.bin") == data, true)
	equal(t, "the checkout is as it was", p.src.state() == before, true)
}

func TestAStockThatChangesLosesNothing(t *testing.T) {
	t.Parallel()
	p, back, data := withStock(t)
	mine := "mine" + data[4:]
	before := p.src.write("data.bin", mine).state()
	equal(t, "stale", back.Stale(), true)
	if _, err := back.tryRestore(); !errors.Is(err, blobs.ErrNotInStock) {
		t.Fatalf("a restore without its stock gave %v", err)
	}
	back.undo()
	equal(t, "the checkout is as it was", p.src.state() == before, true)

	back.LastCopy = true
	mentions(t, back.check().restore().Notes, "large files are lost", "data.bin")
	equal(t, "the rest has arrived", p.src.read("main.go"), "package chat\n")
	back.undo()

	worktree := back.check().carries(largeSize, largeSize+10e3, "data.bin", data)
	equal(t, "the person's file stays", worktree != p.src && p.src.read("data.bin") == mine, true)
}

func TestBadPiecesAreRefused(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*blobs.Ref){
		"negative":  func(r *blobs.Ref) { r.Pieces[0].At = -1 },
		"shifted":   func(r *blobs.Ref) { r.Pieces[0].At++ },
		"enormous":  func(r *blobs.Ref) { r.Pieces[0].Size = 1 << 62 },
		"of itself": func(r *blobs.Ref) { r.Pieces[0].From = r.ID },
		"by key":    func(r *blobs.Ref) { r.Pieces[0].From = key(r.Pieces[0].From) },
	} {
		p, back, _ := withStock(t)
		before := p.src.state()
		s, err := baseLayer.load(back.Staging)
		must(t, err)
		spoil(&s.Large[0])
		must(t, snapshotFormat.Save(filepath.Join(back.Staging, "base.json"), s))
		if _, err := back.tryRestore(); err == nil {
			t.Fatalf("a piece that is %s was taken", name)
		}
		back.undo()
		equal(t, "the checkout is as it was", p.src.state() == before, true)
	}
}
