package tree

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

// The modes that git gives to paths.
const (
	ModeFile    = "100644"
	ModeExec    = "100755"
	ModeSymlink = "120000"
	ModeGitlink = "160000"
	ModeOther   = "other" // a socket, a pipe or a device, which git cannot hold
)

// An Entry is what a commit, an index or the disk holds at a path. The zero
// entry is nothing.
type Entry struct {
	Mode string `json:"mode"`
	ID   string `json:"id"`
}

// Exists reports whether e is anything at all.
func (e Entry) Exists() bool { return e != Entry{} }

// IsBlob reports whether e is a file or a symlink.
func (e Entry) IsBlob() bool { return e.IsRegular() || e.Mode == ModeSymlink }

// IsRegular reports whether e is a file.
func (e Entry) IsRegular() bool { return e.Mode == ModeFile || e.Mode == ModeExec }

// A Format is the hash function that names a repository's objects.
type Format string

// The formats. A folder that is in no repository uses SHA256.
const (
	SHA1   Format = "sha1"
	SHA256 Format = "sha256"
)

// Valid reports whether git knows f.
func (f Format) Valid() bool { return f == SHA1 || f == SHA256 }

func (f Format) hash() hash.Hash {
	if f == SHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// Sum returns the id of an object of a kind, such as "blob".
func (f Format) Sum(kind string, content []byte) string {
	h := f.hash()
	fmt.Fprintf(h, "%s %d\x00", kind, len(content))
	h.Write(content)
	return hex.EncodeToString(h.Sum(nil))
}

// Zero is the id that stands for no object.
func (f Format) Zero() string { return strings.Repeat("0", 2*f.hash().Size()) }

// ValidIDs reports whether each of ids is a full object id.
func (f Format) ValidIDs(ids ...string) bool {
	size := len(f.Zero())
	return !slices.ContainsFunc(ids, func(id string) bool {
		return len(id) != size || strings.Trim(id, "0123456789abcdef") != ""
	})
}

// A Blob is an open file or symlink, as git would store it with no conversion.
type Blob struct {
	io.ReadCloser // nil if the path holds neither
	Mode          string
	Info          fs.FileInfo
	Size          int64
}

// openBlob opens what is at path. A folder counts as nothing.
func openBlob(path string) (Blob, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return Blob{}, IgnoreMissing(err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return Blob{io.NopCloser(strings.NewReader(target)), ModeSymlink, info, int64(len(target))}, err
	case !info.Mode().IsRegular():
		return Blob{Mode: ModeOther}, nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Blob{}, IgnoreMissing(err)
	}
	if info, err = f.Stat(); err != nil {
		return Blob{}, errors.Join(err, f.Close())
	}
	if info.Mode()&0o100 != 0 {
		return Blob{f, ModeExec, info, info.Size()}, nil
	}
	return Blob{f, ModeFile, info, info.Size()}, nil
}

// ErrShrank means that a file was cut short while it was read.
var ErrShrank = errors.New("it changed while it was read")

// Hash reads and closes b, copies its bytes to w, and returns its entry.
func (f Format) Hash(b Blob, w io.Writer) (Entry, error) {
	if b.ReadCloser == nil {
		return Entry{Mode: b.Mode}, nil
	}
	defer b.Close()
	h := f.hash()
	fmt.Fprintf(h, "blob %d\x00", b.Size)
	_, err := io.CopyN(io.MultiWriter(h, w), b, b.Size)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%q: %w", b.Info.Name(), ErrShrank)
	}
	return Entry{b.Mode, hex.EncodeToString(h.Sum(nil))}, err
}
