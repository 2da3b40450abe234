package agentstore

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// olderCopy matches the number that [vacate] gives to a file or a folder.
var olderCopy = regexp.MustCompile(`\.[0-9]+(/|$)`)

// Prune removes each older file in aside that the newest copy of it begins with,
// so that a chat's round trips do not pile up copies, and nothing is lost. It may
// run beside a [Store], but not beside another Prune of the same folder.
func Prune(ctx context.Context, aside string) error {
	return unlessAbsent(fs.WalkDir(os.DirFS(aside), ".", func(rel string, d fs.DirEntry, err error) error {
		number := olderCopy.FindStringSubmatchIndex(rel)
		if err != nil || number == nil || !d.Type().IsRegular() {
			return err
		}
		older, newest := filepath.Join(aside, rel), filepath.Join(aside, rel[:number[0]]+rel[number[2]:])
		if repeated, err := beginsWith(ctx, newest, older); !repeated {
			return unlessAbsent(err)
		}
		return removeAside(aside, rel)
	}))
}

// beginsWith reports whether a file starts with all the bytes of another.
func beginsWith(ctx context.Context, file, prefix string) (bool, error) {
	whole, err := os.Open(file)
	if err != nil {
		return false, err
	}
	defer whole.Close()
	start, err := os.Open(prefix)
	if err != nil {
		return false, err
	}
	defer start.Close()
	want, got := make([]byte, windowSize), make([]byte, windowSize)
	for ctx.Err() == nil {
		n, err := start.Read(want)
		if err == io.EOF {
			return true, nil
		} else if err != nil {
			return false, err
		}
		// A file that cannot be read so far stands for nothing.
		if read, _ := io.ReadFull(whole, got[:n]); !bytes.Equal(got[:read], want[:n]) {
			break
		}
	}
	return false, nil
}
