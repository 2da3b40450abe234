package durabletest_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"baton/daemon/durable"
	"baton/daemon/durable/durabletest"
)

func write(path, text string) error { return os.WriteFile(path, []byte(text), durable.FileMode) }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// mount makes the working folder a disk that holds a/old and the folder b.
func mount(t *testing.T) (d *durabletest.Disk, at func(string) string) {
	root := t.TempDir()
	t.Chdir(root)
	check(t, os.Mkdir("a", durable.DirMode), os.Mkdir("b", durable.DirMode), write("a/old", "old"))
	d, err := durabletest.Mount(root, func(_ durabletest.Step, do func() error) error { return do() })
	check(t, err)
	t.Cleanup(d.Unmount)
	return d, func(path string) string { return filepath.Join(root, path) }
}

func expect(t *testing.T, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	check(t, filepath.WalkDir(".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			got[path] = string(data)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the disk holds %q, want %q", got, want)
	}
}

func TestPowerCutKeepsOnlyWhatWasFlushed(t *testing.T) {
	type at = func(string) string
	for name, c := range map[string]struct {
		do   func(at) error
		want map[string]string
	}{
		"nothing flushed": {
			func(at) error { return errors.Join(write("a/old", "changed"), write("b/new", "new")) },
			map[string]string{"a/old": "old"},
		},
		"bytes without a name": {
			func(at at) error { return errors.Join(write("b/new", "new"), durable.SyncPath(at("b/new"))) },
			map[string]string{"a/old": "old"},
		},
		"a name without bytes": {
			func(at at) error { return errors.Join(write("b/new", "new"), durable.SyncPath(at("b"))) },
			map[string]string{"a/old": "old", "b/new": ""},
		},
		"a removal":         {func(at) error { return os.RemoveAll("a") }, map[string]string{"a/old": "old"}},
		"durable.RemoveAll": {func(at at) error { return durable.RemoveAll(at("a")) }, map[string]string{}},
		"durable.Rename":    {func(at at) error { return durable.Rename(at("a"), at("b/a")) }, map[string]string{"b/a/old": "old"}},
		"durable.WriteFile in new folders": {
			func(at at) error {
				return errors.Join(durable.MkdirAll(at("b/c/d")), durable.WriteFile(at("b/c/d/new"), []byte("new")))
			},
			map[string]string{"a/old": "old", "b/c/d/new": "new"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, at := mount(t)
			check(t, c.do(at))
			image, err := d.AfterPowerCut(nil)
			check(t, err, image.Restore())
			expect(t, c.want)
		})
	}
}

func TestKillKeepsUnflushedWritesUntilThePowerGoes(t *testing.T) {
	d, at := mount(t)
	check(t, write("a/new", "before"))
	image, err := d.AfterKill(at("."), func(path string) bool { return path == at("b") })
	check(t, err, os.RemoveAll("a"), write("b/other", "spared"), image.Restore())
	expect(t, map[string]string{"a/old": "old", "a/new": "before", "b/other": "spared"})

	image, err = d.AfterPowerCut(nil)
	check(t, err, image.Restore())
	expect(t, map[string]string{"a/old": "old"})
}
