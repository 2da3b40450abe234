package durable_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/daemon/durable"
)

func TestSaveLeavesOnePrivateFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	if err := durable.MkdirAll(dir); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "count.json")
	format := durable.Format[int]{Name: "count", Version: 1}
	if _, err := format.Load(path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("Load of a missing file: %v", err)
	}
	for _, n := range []int{1, 2} {
		if err := format.Save(path, n); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := format.Load(path); got != 2 || err != nil {
		t.Errorf("Load = %d, %v; want 2", got, err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != 1 {
		t.Fatalf("folder holds %v, %v; want one file", entries, err)
	}
	if info, _ := entries[0].Info(); info.Mode().Perm() != durable.FileMode {
		t.Errorf("mode = %v", info.Mode())
	}
}

func TestFormatRefusesWhatItDoesNotKnow(t *testing.T) {
	format := durable.Format[int]{Name: "count", Version: 1}
	for data, want := range map[string]string{
		`{"format":"count","version":2,"data":{}}`: "count has version 2",
		`{"format":"other","version":1,"data":1}`:  `found "other"`,
		`{"format":"count","vers`:                  "damaged count",
	} {
		if _, err := format.Unmarshal([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Unmarshal(%s) = %v; want %q", data, err, want)
		}
	}
}
