package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// fingerprints describe the files of a folder, by their paths in it.
type fingerprints map[string]filePrint

type filePrint struct {
	size int64
	sum  uint32
}

func fingerprint(dir string) (fingerprints, error) {
	prints := fingerprints{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case name == ".git" && entry.IsDir():
			return fs.SkipDir
		case name != ".git" && !entry.IsDir():
			prints[name], err = printOf(filepath.Join(dir, name), wholeFile)
		}
		return err
	})
	return prints, err
}

const wholeFile = math.MaxInt64

// printOf describes the first limit bytes of a file.
func printOf(path string, limit int64) (filePrint, error) {
	f, err := os.Open(path)
	if err != nil {
		return filePrint{}, err
	}
	defer f.Close()
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, io.LimitReader(f, limit))
	return filePrint{size, sum.Sum32()}, err
}

// arrivedIn checks that dir has every file. A chat's files grow as it lands, so more may follow.
func (prints fingerprints) arrivedIn(dir string) error {
	for name, want := range prints {
		if got, err := printOf(filepath.Join(dir, name), want.size); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("%s did not arrive as it was sent", filepath.Join(dir, name))
		}
	}
	return nil
}
