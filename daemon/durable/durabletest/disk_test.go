package durabletest_test

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	check(t, durable.SetHome(root), os.Mkdir("a", durable.DirMode), os.Mkdir("b", durable.DirMode), write("a/old", "old"))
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
		"lower levels alone": {
			func(at at) error {
				return errors.Join(durable.Cached.WriteFile(at("b/new"), []byte("new")), durable.Ordered.RemoveAll(at("a")))
			},
			map[string]string{"a/old": "old"},
		},
		"a full flush takes along what was cached, as it was then": {
			func(at at) error {
				return errors.Join(write("a/old", "cached"), durable.Cached.SyncPath(at("a/old")), write("a/old", "later"), durable.SyncPath(at("b")))
			},
			map[string]string{"a/old": "cached"},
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

func TestOnlyABarrierKeepsTwoWritesInOrder(t *testing.T) {
	for level, want := range map[durable.Level][]string{
		durable.Cached:  {"", "1", "12", "2"},
		durable.Ordered: {"", "1", "12"},
		durable.Full:    {"1", "12"},
	} {
		d, at := mount(t)
		seen := map[string]bool{}
		for seed := range uint64(60) {
			check(t, write("first", ""), write("second", ""), durable.SyncAll([]string{at("first"), at("second"), at(".")}))
			check(t, write("first", "1"), level.SyncPath(at("first")), write("second", "2"))
			image, err := d.AfterPowerCut(rand.New(rand.NewPCG(seed, 0)))
			check(t, err, image.Restore())
			first, firstErr := os.ReadFile("first")
			second, secondErr := os.ReadFile("second")
			check(t, firstErr, secondErr)
			seen[string(first)+string(second)] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
			t.Errorf("with the first write %v, power cuts leave %q, want %q", level, got, want)
		}
	}
}

func TestManyFilesTakeOneFullFlush(t *testing.T) {
	root, full := t.TempDir(), 0
	d, err := durabletest.Mount(root, func(step durabletest.Step, do func() error) error {
		if step.Level == durable.Full {
			full++
		}
		return do()
	})
	check(t, err)
	defer d.Unmount()
	t.Chdir(root)
	want, paths := map[string]string{}, []string{root}
	for i := range 300 {
		name := strconv.Itoa(i)
		want[name], paths = name, append(paths, filepath.Join(root, name))
		check(t, write(name, name))
	}
	check(t, durable.SyncAll(paths))
	image, err := d.AfterPowerCut(nil)
	check(t, err, image.Restore())
	if expect(t, want); full != 1 {
		t.Errorf("%d full flushes, want 1", full)
	}
}

// No full flush in the home would cover the lower levels there.
func TestAnotherDriveGetsFullFlushes(t *testing.T) {
	root, err := os.MkdirTemp("/dev/shm", "baton-") //nolint:usetesting // it must be on another file system
	if err != nil {
		t.Skip("needs a second file system")
	}
	defer os.RemoveAll(root)
	d, err := durabletest.Mount(root, func(_ durabletest.Step, do func() error) error { return do() })
	check(t, err, durable.SetHome("/"))
	defer d.Unmount()
	t.Chdir(root)
	check(t, write("new", "new"), durable.Cached.SyncAll([]string{root, filepath.Join(root, "new")}))
	image, err := d.AfterPowerCut(nil)
	check(t, err, image.Restore())
	expect(t, map[string]string{"new": "new"})
}
