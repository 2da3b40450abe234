package git

import (
	"cmp"
	"slices"
	"strings"
)

// A Config is the settings that git sees, by their names in lower case but for a subsection.
type Config map[string]string

// Sections returns the names of the sections of a kind that set any of keys, in order.
func (c Config) Sections(kind string, keys ...string) (names []string) {
	for setting, value := range c {
		rest, ofKind := strings.CutPrefix(setting, kind+".")
		if dot := strings.LastIndexByte(rest, '.'); ofKind && dot >= 0 && slices.Contains(keys, rest[dot+1:]) && (value != "" || kind != "filter") {
			names = append(names, rest[:dot])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Filters returns the names of the filters that c sets up. One with no command is off.
func (c Config) Filters() []string { return c.Sections("filter", "clean", "process") }

// An Author is who commits are made as.
type Author struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
}

// Author returns who c commits as.
func (c Config) Author() Author {
	return Author{cmp.Or(c["author.name"], c["user.name"]), cmp.Or(c["author.email"], c["user.email"])}
}

// Submodules returns the names of the submodules that c has in use.
func (c Config) Submodules() []string { return c.Sections("submodule", "url", "active") }
