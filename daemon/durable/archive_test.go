package durable_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"baton/daemon/durable"
)

func TestArchive(t *testing.T) {
	format, want := durable.Format[int]{Name: "test.count", Version: 1}, map[string]int{"one": 1, "two": 2}
	path := filepath.Join(t.TempDir(), "archive")
	if got, err := durable.LoadArchive(format, path); len(got) != 0 || err != nil {
		t.Errorf("a missing archive gave %v, %v", got, err)
	}
	if err := durable.SaveArchive(format, path, want); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{path, "testdata/formats/test.count.archive.v1.json.gz"} {
		if got, err := durable.LoadArchive(format, path); !maps.Equal(got, want) {
			t.Errorf("%s gave %v, %v", path, got, err)
		}
	}
	if err := os.Truncate(path, 30); err != nil {
		t.Fatal(err)
	}
	if got, err := durable.LoadArchive(format, path); err == nil {
		t.Errorf("a damaged archive gave %v", got)
	}
}
