package durable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// A Format is a named, versioned JSON encoding of T. It refuses data that a
// newer Baton wrote, so that an old binary never damages it.
type Format[T any] struct {
	Name    string
	Version int
}

type envelope[T any] struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Data    T      `json:"data"`
}

// Marshal encodes v as one line.
func (f Format[T]) Marshal(v T) ([]byte, error) {
	data, err := json.Marshal(envelope[T]{f.Name, f.Version, v})
	return append(data, '\n'), err
}

// Unmarshal decodes what Marshal made.
func (f Format[T]) Unmarshal(data []byte) (v T, err error) {
	var e envelope[*T] // Marshal puts the name and the version first, so they are read whatever the data holds
	err = json.Unmarshal(data, &e)
	switch {
	case e.Format != f.Name && (err == nil || e.Format != ""):
		return v, fmt.Errorf("expected %s, found %q", f.Name, e.Format)
	case e.Version > f.Version:
		return v, fmt.Errorf("%s has version %d and this baton knows version %d: upgrade baton", f.Name, e.Version, f.Version)
	case err != nil:
		return v, fmt.Errorf("damaged %s: %w", f.Name, err)
	case e.Data == nil && bytes.Contains(data, []byte(`"data":null`)):
		return v, nil
	case e.Data == nil:
		return v, fmt.Errorf("damaged %s: it has no data", f.Name)
	}
	return *e.Data, nil
}

// Save replaces the file at path with v, as [WriteFile] does.
func (f Format[T]) Save(path string, v T) error { return f.SaveAt(Full, path, v) }

// SaveAt is Save at any level.
func (f Format[T]) SaveAt(l Level, path string, v T) error {
	data, err := f.Marshal(v)
	if err != nil {
		return err
	}
	return l.WriteFile(path, data)
}

// Load reads what Save wrote. A missing file gives [os.ErrNotExist].
func (f Format[T]) Load(path string) (v T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return v, err
	}
	if v, err = f.Unmarshal(data); err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

// LoadFlushed is Load for a file that later steps rely on. It flushes the file's
// name, which a process that was killed within Save may not have done.
func (f Format[T]) LoadFlushed(path string) (T, error) {
	v, err := f.Load(path)
	if err != nil {
		return v, err
	}
	return v, SyncPath(filepath.Dir(path))
}
