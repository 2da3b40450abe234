package workspacetest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// marks is a set of lines and commits. Each that anyone writes is unique, as
// in "line-12" or "commit-13", so it can be found wherever it ends up.
type marks map[string]bool

var mark = regexp.MustCompile(`(line|commit|secret|sealed)-\d+`)

// marksIn counts a sealed line as the secret that it stands for.
func marksIn(text string) marks {
	found := marks{}
	for _, m := range mark.FindAllString(text, -1) {
		found[strings.Replace(m, "sealed", "secret", 1)] = true
	}
	return found
}

func (m marks) add(more marks) { maps.Copy(m, more) }

func (m marks) without(others ...marks) marks {
	rest := marks{}
	for name := range m {
		if !slices.ContainsFunc(others, func(o marks) bool { return o[name] }) {
			rest[name] = true
		}
	}
	return rest
}

func (m marks) String() string { return strings.Join(slices.Sorted(maps.Keys(m)), " ") }

// A tree is all that is in a folder, but for git's own files.
type tree struct {
	files  map[string]file // folders too
	nested []string        // the repositories below the top
	branch string
}

type file struct {
	mode fs.FileMode
	text string
}

func (f file) String() string { return fmt.Sprintf("%v %q", f.mode, f.text) }

func (t tree) lines(path string) marks { return marksIn(t.files[path].text) }

func (t tree) allLines() marks {
	all := marks{}
	for path := range t.files {
		all.add(t.lines(path))
	}
	return all
}

// look reads a folder without running git.
func (w *world) look(f *folder) tree {
	t := tree{files: map[string]file{}, branch: head(f.dir)}
	w.must(filepath.WalkDir(f.dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == f.dir {
			return err
		}
		name := strings.TrimPrefix(path, f.dir+"/")
		if d.Name() == ".git" {
			if name != ".git" {
				t.nested = append(t.nested, filepath.Dir(path))
			}
			if d.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		var text []byte
		if !d.IsDir() {
			text, err = os.ReadFile(path)
		}
		t.files[name] = file{info.Mode(), string(text)}
		return err
	}))
	return t
}

// gitDir returns the git folder of the checkout at dir.
func gitDir(dir string) string {
	if link, err := os.ReadFile(filepath.Join(dir, ".git")); err == nil {
		return strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
	}
	return filepath.Join(dir, ".git")
}

func isWorktree(dir string) bool { return gitDir(dir) != filepath.Join(dir, ".git") }

// head names the branch of the checkout at dir, or the commit if it has none.
func head(dir string) string {
	text, _ := os.ReadFile(filepath.Join(gitDir(dir), "HEAD")) // a broken repository fails in history
	return strings.TrimSpace(strings.TrimPrefix(string(text), "ref: refs/heads/"))
}

// history prints what the branches and the HEADs of a repository hold. No other ref counts.
func history(dir string) (string, error) {
	return git(dir, "log", "--exclude=refs/*", "--all", "--branches", "--format=%s", "--patch", "-m", "--text", "--unified=0")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
