package agentstore

import (
	"os"
	"path/filepath"
	"strings"
)

// A checkout is the git working tree that holds a folder.
type checkout struct {
	top    string // the folder itself, if it is in none
	main   string // top, unless that is a linked worktree
	branch string // of a linked worktree
}

func (c checkout) isLinked() bool { return c.top != c.main }

// checkoutOf reads git's files as Claude Code does, and does not run git.
func checkoutOf(dir string) checkout {
	top := dir
	for {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			break
		} else if top == filepath.Dir(top) {
			return checkout{top: dir, main: dir}
		}
		top = filepath.Dir(top)
	}
	own := followPointer(top, ".git", "gitdir: ")
	common := followPointer(own, "commondir", "")
	if common == "" { // a main checkout, or a submodule
		return checkout{top: top, main: top}
	}
	if filepath.Base(common) == ".git" { // else the repository is bare
		common = filepath.Dir(common)
	}
	return checkout{top, common, valueIn(filepath.Join(own, "HEAD"), "ref: refs/heads/")}
}

// followPointer returns the folder that a file in dir names, or "".
func followPointer(dir, file, prefix string) string {
	if dir == "" {
		return ""
	}
	target := valueIn(filepath.Join(dir, file), prefix)
	if target == "" {
		return ""
	} else if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	return resolved(target)
}

// valueIn returns what follows prefix in a file of one line, or "".
func valueIn(file, prefix string) string {
	line, err := readHead(file, peekSize)
	if value, ok := strings.CutPrefix(strings.TrimSpace(string(line)), prefix); ok && err == nil {
		return value
	}
	return ""
}

// isInside reports whether name is dir or lies under it.
func isInside(dir, name string) bool {
	rel, err := filepath.Rel(dir, name)
	return err == nil && filepath.IsLocal(rel)
}
