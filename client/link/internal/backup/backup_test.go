package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"baton/client/link/internal/pass"
	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
)

func TestStoredFormats(t *testing.T) { durabletest.Pin(t, recordFormat) }

const logPath, memoryPath, workPath = "bundle/" + protocol.LogFile, "bundle/memory", "link/tail.blobs"

func TestABackupIsTheLastWholePass(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, staging := &Store{Dir: t.TempDir()}, t.TempDir()
	b := Backup{Manifest: protocol.Manifest{SessionID: "chat"}}
	type files = map[string][]byte
	// apply changes the staged files in place, as a pass does.
	apply := func(next files) (plan pass.Plan) {
		for name, data := range next {
			e := pass.Entry{Path: name, Size: int64(len(data))}
			if old, _ := os.ReadFile(filepath.Join(staging, name)); bytes.HasPrefix(data, old) {
				e.Keep = int64(len(old))
			}
			plan = append(plan, e)
		}
		check(store.Protect("chat", staging, plan))
		for name, data := range next {
			check(os.MkdirAll(filepath.Dir(filepath.Join(staging, name)), 0o700))
			check(os.WriteFile(filepath.Join(staging, name), data, 0o600))
		}
		return plan
	}
	expect := func(when string, want files) {
		t.Helper()
		check(store.Use("chat", func(b Backup) error {
			work := t.TempDir()
			manifest, err := store.Unpack(b, work)
			got := files{}
			got[workPath], _ = os.ReadFile(filepath.Join(work, filepath.Base(workPath)))
			for _, f := range manifest.Files {
				data, _ := os.ReadFile(f.Local)
				got["bundle/"+f.Path] = data[:min(int64(len(data)), f.Size)]
			}
			for name := range want {
				if !bytes.Equal(got[name], want[name]) {
					t.Errorf("%s, %s is not as it was sent", when, name)
				}
			}
			return err
		}))
	}
	text := func(letter byte, size int) []byte { return bytes.Repeat([]byte{letter}, size) }

	first := files{logPath: text('a', large), memoryPath: text('b', large), workPath: text('c', 10)}
	check(store.Save(b, staging, apply(first)))
	second := files{logPath: text('a', 2*large), memoryPath: text('x', large), workPath: text('y', 10)}
	plan := apply(second)
	expect("during a pass", first)
	check(store.Save(b, staging, plan))
	expect("after it", second)
	if kept, _ := os.ReadDir(store.Folder("chat")); len(kept) != len(second)+1 {
		t.Errorf("the folder has %d files", len(kept))
	}
	check(store.Use("chat", func(b Backup) error {
		if !sameFile(filepath.Join(staging, logPath), filepath.Join(store.Folder("chat"), b.Files[logPath].Name)) {
			t.Error("the log was copied")
		}
		return nil
	}))
	check(store.Save(b, staging, apply(first)))
	expect("after an earlier pass has come again", second)
	check(os.RemoveAll(staging))
	expect("without the standby", second)
}
