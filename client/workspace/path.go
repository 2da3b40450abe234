package workspace

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"unicode"
)

// A treePath is a slash-separated path from the top of a checkout. It is
// escaped in JSON, because a file's name need not be UTF-8.
type treePath string

func (p treePath) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(p)}).EscapedPath()), nil
}

func (p *treePath) UnmarshalText(text []byte) error {
	s, err := url.PathUnescape(string(text))
	*p = treePath(s)
	return err
}

// parent returns the folder that holds p; the top is ".".
func (p treePath) parent() treePath { return treePath(path.Dir(string(p))) }

// pathSet indexes paths as git status lists them, where a folder ends in a slash.
func pathSet(paths []treePath) map[treePath]bool {
	set := make(map[treePath]bool, len(paths))
	for _, p := range paths {
		set[treePath(strings.TrimSuffix(string(p), "/"))] = true
	}
	return set
}

// anyPart reports whether a component of p matches. Components are passed as
// the laxest file system would read them.
func (p treePath) anyPart(match func(string) bool) bool {
	for part := range strings.SplitSeq(string(p), "/") {
		part = strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) {
				return -1
			}
			return unicode.ToLower(unicode.ToUpper(r))
		}, part)
		if match(strings.TrimRight(part, ". ")) {
			return true
		}
	}
	return false
}

// valid reports whether p stays inside the checkout and outside .git.
func (p treePath) valid() bool {
	s := string(p)
	return filepath.IsLocal(s) && path.Clean(s) == s && s != "." && !strings.Contains(s, "\x00") &&
		!p.anyPart(func(part string) bool { return part == ".git" || part == "git~1" })
}

// under reports whether p or a folder above it is in set.
func under(p treePath, set map[treePath]bool) bool {
	for ; p != "."; p = p.parent() {
		if set[p] {
			return true
		}
	}
	return false
}
