package tree

import (
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A Path is a slash-separated path from the top of a tree.
type Path string

// MarshalText escapes p, because a file's name need not be UTF-8.
func (p Path) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(p)}).EscapedPath()), nil
}

// UnmarshalText reverses [Path.MarshalText].
func (p *Path) UnmarshalText(text []byte) error {
	s, err := url.PathUnescape(string(text))
	*p = Path(s)
	return err
}

// Parent returns the folder that holds p; the top is ".".
func (p Path) Parent() Path { return Path(path.Dir(string(p))) }

// Join returns the path of child under p, which may be "". A final slash stays.
func (p Path) Join(child Path) Path {
	if p == "" || p == "." {
		return child
	}
	return p + "/" + child
}

// Fold returns p as the laxest file system reads it: one that ignores case,
// Unicode form and invisible characters.
func (p Path) Fold() string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFC.String(string(p)))
}

// HasPart reports whether a file system could take a component of p for one of
// names, which are in lower case.
func (p Path) HasPart(names ...string) bool {
	for part := range strings.SplitSeq(p.Fold(), "/") {
		if slices.Contains(names, strings.TrimRight(part, ". ")) {
			return true
		}
	}
	return false
}

// Valid reports whether p stays inside the tree and outside .git.
func (p Path) Valid() bool {
	s := string(p)
	return filepath.IsLocal(s) && path.Clean(s) == s && s != "." && !strings.Contains(s, "\x00") && !p.HasPart(".git", "git~1")
}

// A Set holds paths.
type Set map[Path]bool

// SetOf indexes paths. A folder may end in a slash, as git lists it.
func SetOf(paths []Path) Set {
	set := make(Set, len(paths))
	for _, p := range paths {
		set[Path(strings.TrimSuffix(string(p), "/"))] = true
	}
	return set
}

// Covers reports whether p or a folder above it is in the set.
func (s Set) Covers(p Path) bool {
	for ; len(s) > 0 && p != "." && p != "/"; p = p.Parent() {
		if s[p] {
			return true
		}
	}
	return false
}

// Show quotes a name if printing it could do more than show it.
func Show[S ~string](name S) string {
	if quoted := strconv.Quote(string(name)); quoted[1:len(quoted)-1] != string(name) {
		return quoted
	}
	return string(name)
}
