package workspace

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// An objectFormat is the hash function that names a repository's objects.
type objectFormat string

func (f objectFormat) valid() bool { return f == "sha1" || f == "sha256" }

func (f objectFormat) hash() hash.Hash {
	if f == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

// empty returns the id of the empty object of a kind.
func (f objectFormat) empty(kind string) string {
	h := f.hash()
	h.Write([]byte(kind + " 0\x00"))
	return hex.EncodeToString(h.Sum(nil))
}

func (f objectFormat) zero() string { return strings.Repeat("0", 2*f.hash().Size()) }

// validIDs reports whether each of ids is a full object id.
func (f objectFormat) validIDs(ids ...string) bool {
	size := 2 * f.hash().Size()
	return !slices.ContainsFunc(ids, func(id string) bool {
		return len(id) != size || strings.Trim(id, "0123456789abcdef") != ""
	})
}

// modeOther marks a socket, a pipe or a device, which git cannot hold.
const modeOther = "other"

// A blob is an open file or symlink, as git would store it with no conversion.
type blob struct {
	io.ReadCloser
	mode string
	size int64
}

// openBlob opens path. If that is no file or symlink, the blob has no reader.
func openBlob(path string) (blob, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return blob{}, ignoreMissing(err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return blob{io.NopCloser(strings.NewReader(target)), modeSymlink, int64(len(target))}, err
	case !info.Mode().IsRegular():
		return blob{mode: modeOther}, nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return blob{}, ignoreMissing(err)
	}
	if info, err = f.Stat(); err != nil {
		return blob{}, errors.Join(err, f.Close())
	}
	if info.Mode()&0o100 != 0 {
		return blob{f, modeExec, info.Size()}, nil
	}
	return blob{f, modeFile, info.Size()}, nil
}

var errShrank = errors.New("it changed while it was read")

// hashFile returns the entry for path, and copies the git object to w.
func (f objectFormat) hashFile(path string, w io.Writer) (entry, error) {
	b, err := openBlob(path)
	if err != nil || b.ReadCloser == nil {
		return entry{Mode: b.mode}, err
	}
	defer b.Close()
	h := f.hash()
	w = io.MultiWriter(h, w)
	if _, err := fmt.Fprintf(w, "blob %d\x00", b.size); err != nil {
		return entry{}, err
	}
	if _, err = io.CopyN(w, b, b.size); errors.Is(err, io.EOF) {
		err = fmt.Errorf("%q: %w", path, errShrank)
	}
	return entry{b.mode, hex.EncodeToString(h.Sum(nil))}, err
}
