package git

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A Config is the settings that git sees, by their names in lower case but for a subsection.
type Config map[string]string

// Filters returns the names of the filters that c sets up.
func (c Config) Filters() []string {
	names := map[string]bool{}
	for setting, command := range c {
		for _, kind := range []string{".clean", ".process"} {
			if name, ok := strings.CutSuffix(setting, kind); ok && command != "" && strings.HasPrefix(name, "filter.") {
				names[strings.TrimPrefix(name, "filter.")] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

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
func (c Config) Submodules() (names []string) {
	for _, setting := range slices.Sorted(maps.Keys(c)) {
		rest, isSubmodule := strings.CutPrefix(setting, "submodule.")
		if dot := strings.LastIndexByte(rest, '.'); isSubmodule && dot > 0 && (rest[dot:] == ".url" || rest[dot:] == ".active") {
			names = append(names, rest[:dot])
		}
	}
	return slices.Compact(names)
}
