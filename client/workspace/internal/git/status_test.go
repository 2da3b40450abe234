package git

import (
	"strings"
	"testing"

	"baton/client/workspace/internal/tree"
)

// FuzzStatus reads any output without a panic, and finds any name in each kind of record.
func FuzzStatus(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("# branch.oid (initial)\x00# branch.head main\x00", "a b")
	f.Add("1 .M N... 100644\x00u UU\x00", "? x\n")
	f.Add("1  N... 1 2 3 4 5 6\x00", "# branch.head other")
	f.Fuzz(func(t *testing.T, junk, name string) {
		_, _, _ = parseStatus(junk, tree.SHA1)
		if name == "" || strings.Contains(name, "\x00") {
			return
		}
		edited, conflicted := tree.Path("e/"+name), tree.Path("u/"+name)
		s, unsure, err := parseStatus(strings.Join([]string{
			"# branch.head main",
			"1 .M N... 100644 100644 100644 " + id + " " + id + " " + string(edited),
			"u UU N... 100644 100644 100644 100644 " + id + " " + id + " " + id + " " + string(conflicted),
			"? " + name, "! " + name, "",
		}, "\x00"), tree.SHA1)
		if err != nil || s.Branch != "main" || len(s.Edits) != 2 || s.Edits[edited].Head.ID != id ||
			len(unsure) != 1 || unsure[0] != conflicted || string(s.Untracked[0]) != name || string(s.Ignored[0]) != name {
			t.Fatalf("got %+v, %q, %v", s, unsure, err)
		}
	})
}
