package corpus

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// rereadShare is how often a tool reads a file that the chat has read before.
const rereadShare = 0.35

// goSources lists the hand-written files of the Go installation.
var goSources = sync.OnceValues(func() (files []string, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("the corpus takes its text from Go's sources, and `go env GOROOT` failed: %w", err)
	}
	err = filepath.WalkDir(strings.TrimSpace(string(root))+"/src/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if isHandWritten(entry) {
			files = append(files, path)
		}
		return nil
	})
	return files, err
})

// isHandWritten goes by Go's habits: its generated files start with z, or are very large.
func isHandWritten(entry fs.DirEntry) bool {
	if name := entry.Name(); filepath.Ext(name) != ".go" || name[0] == 'z' {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.Size() > 2_000 && info.Size() < 150_000
}

// A Text is a seeded supply of code, and of English from its comments.
type Text struct {
	*rand.Rand
	bytes  *rand.ChaCha8
	files  []string
	loaded map[string]source
	read   []string
}

type source struct{ lines, words []string }

// NewText returns the supply for a seed.
func NewText(seed uint64) (*Text, error) {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	bytes := rand.NewChaCha8(key)
	files, err := goSources()
	return &Text{Rand: rand.New(bytes), bytes: bytes, files: files, loaded: map[string]source{}}, err
}

func (t *Text) between(least, most int) int { return least + t.IntN(most-least+1) }

func (t *Text) id() string { return uuid.Must(uuid.NewRandomFromReader(t.bytes)).String() }

func (t *Text) load(path string) source {
	s, ok := t.loaded[path]
	if !ok {
		data, _ := os.ReadFile(path) // an unreadable file is an empty one
		s.lines = strings.Split(strings.ToValidUTF8(string(data), "?"), "\n")
		for _, line := range s.lines[min(5, len(s.lines)):] { // past the licence
			if comment, ok := strings.CutPrefix(strings.TrimSpace(line), "// "); ok {
				s.words = append(s.words, strings.Fields(comment)...)
			}
		}
		t.loaded[path] = s
	}
	return s
}

// words returns n words, in runs that were written together.
func (t *Text) words(n int) (words []string) {
	const longestRun = 30
	for len(words) < n {
		if all := t.load(t.files[t.IntN(len(t.files))]).words; len(all) > longestRun {
			start := t.IntN(len(all) - longestRun)
			words = append(words, all[start:start+t.between(8, longestRun)]...)
		}
	}
	return words[:n]
}

// excerpt returns what a tool that reads at most so many lines might print.
func (t *Text) excerpt(most int) (name, text string) {
	path := t.files[t.IntN(len(t.files))]
	if recent := t.read[max(len(t.read)-200, 0):]; len(recent) > 0 && t.Float64() < rereadShare {
		path = recent[t.IntN(len(recent))]
	} else {
		t.read = append(t.read, path)
	}
	lines := t.load(path).lines
	if t.IntN(5) < 2 {
		lines = lines[t.IntN(len(lines)):]
	}
	return filepath.Base(path), strings.Join(lines[:min(t.between(most/8, most), len(lines))], "\n")
}

// Code returns n bytes of source code.
func (t *Text) Code(n int) string {
	var code strings.Builder
	for code.Len() < n {
		_, text := t.excerpt(400)
		code.WriteString(text)
	}
	return strings.ToValidUTF8(code.String()[:n], "")
}

func (t *Text) screenshot() string {
	png := make([]byte, t.between(60_000, 200_000))
	_, _ = t.bytes.Read(png) // never fails
	return base64.StdEncoding.EncodeToString(png)
}
