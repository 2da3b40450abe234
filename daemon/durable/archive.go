package durable

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// An archive is many records of one format, by name, in one compressed file. It
// is for records that have stopped changing, and would each fill a block of disk.
func archiveOf[T any](f Format[T]) Format[map[string]T] {
	return Format[map[string]T]{f.Name + ".archive", f.Version}
}

// SaveArchive replaces the file at path with all of records, as [WriteFile] does.
func SaveArchive[T any](f Format[T], path string, records map[string]T) error {
	data, err := archiveOf(f).Marshal(records)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, packErr := w.Write(data)
	if err := cmp.Or(err, packErr, w.Close()); err != nil {
		return err
	}
	return WriteFile(path, packed.Bytes())
}

// LoadArchive reads what SaveArchive wrote. A missing file has no records.
func LoadArchive[T any](f Format[T], path string) (records map[string]T, err error) {
	packed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]T{}, nil
	} else if err != nil {
		return nil, err
	}
	var data []byte
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		data, err = io.ReadAll(r)
	}
	if err == nil {
		records, err = archiveOf(f).Unmarshal(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return records, nil
}

// WorthArchiving reports whether so many loose records are worth rewriting an archive for.
// They are a share of it, so that the cost of each record does not grow with the archive.
func WorthArchiving(loose, archived int) bool { return loose >= max(8, archived/8) }
