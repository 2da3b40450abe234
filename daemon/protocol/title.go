package protocol

import "strings"

// TitleFits reports whether what a person typed stands for a title: all of it or, in several
// words, its start. Case does not count. One word is too easily a misspelt name.
func TitleFits(title, typed string) bool {
	title, typed = strings.ToLower(title), strings.ToLower(strings.TrimSpace(typed))
	return typed != "" && (title == typed || strings.Contains(typed, " ") && strings.HasPrefix(title, typed))
}
