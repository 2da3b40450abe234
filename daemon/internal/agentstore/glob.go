package agentstore

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// glob returns the paths under root whose names match the patterns. Unlike
// [filepath.Glob] it reports what it cannot read, so that a failing disk never
// looks like a missing chat.
func glob(root string, patterns []string) ([]string, error) {
	found := []string{""}
	for _, pattern := range patterns {
		var next []string
		for _, dir := range found {
			names, err := matchNames(filepath.Join(root, dir), pattern)
			if unlessAbsent(err) != nil {
				return nil, err
			}
			for _, name := range names {
				next = append(next, path.Join(dir, name))
			}
		}
		found = next
	}
	return found, nil
}

func matchNames(dir, pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, "*?[") {
		if _, err := os.Lstat(filepath.Join(dir, pattern)); err != nil {
			return nil, err
		}
		return []string{pattern}, nil
	}
	entries, err := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		if ok, _ := path.Match(pattern, e.Name()); ok { // patterns are constants
			names = append(names, e.Name())
		}
	}
	return names, err
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func unlessAbsent(err error) error {
	if absent(err) {
		return nil
	}
	return err
}
