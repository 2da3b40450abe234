package durabletest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/durable"
)

// Pin holds a format to the bytes in testdata/formats/NAME.vN.json. Every version
// must still open, and the current one must lose nothing on its way through T.
// So a change that would strand stored data needs a new version, with a new file.
func Pin[T any](t *testing.T, f durable.Format[T]) {
	t.Helper()
	var stored []byte
	var v T
	for version := 1; version <= f.Version; version++ {
		var err error
		if stored, err = os.ReadFile(filepath.Join("testdata", "formats", fmt.Sprintf("%s.v%d.json", f.Name, version))); err == nil {
			v, err = f.Unmarshal(stored)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if again, err := f.Marshal(v); !bytes.Equal(again, stored) {
		t.Errorf("%s was stored as\n%sand is now\n%s%v", f.Name, stored, again, err)
	}

	next := f
	next.Version++
	newer, err := next.Marshal(v)
	if err == nil {
		_, err = f.Unmarshal(newer)
	}
	if want := fmt.Sprintf("%s has version %d", f.Name, next.Version); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("a newer version gave %v; want %q", err, want)
	}
}
