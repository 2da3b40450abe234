package workspacetest

import (
	"path/filepath"
	"strings"
	"testing"
)

// These stories once failed, and are too rare for the few seeds of a plain run to find.
func TestRareStories(t *testing.T) {
	isolateGit(t)
	clones := newTemplates(t)
	do := func(d deed, path string, variant int) step { return work{deed: d, path: path, variant: variant} }
	onward, back := move{}, move{route: route{back: true}}
	const toTopic, toMain = 0, 2
	for name, steps := range map[string][]step{
		"from a stand-in to the target's own branch of that name": {
			do(amend, "", 0), work{deed: switchBranch, variant: toTopic, elsewhere: true}, onward, do(switchBranch, "", toMain), back,
		},
		"to a third machine's own branch of that name": {
			do(commit, "", 0), onward, do(switchBranch, "", toTopic), onward, do(switchBranch, "", toMain), onward,
		},
		"a refusal where a file was to go into an empty folder": {
			do(remove, "lib/lib.go", 0), onward, do(overwrite, "lib/lib.go", 0), move{route: back.route, fate: isRefused},
		},
		"a merge of an edit with the chat's deletion": {
			work{deed: appendLine, path: "notes.txt", elsewhere: true}, onward, do(remove, "notes.txt", 0), merge{},
		},
		"a file that is added with -N and then hidden": {
			do(appendLine, "draft.txt", 0), do(stage, "draft.txt", 2), onward, do(skipWorktree, "draft.txt", 2), onward,
		},
		"a commit of a file that the checkout has an ignored version of": {
			do(appendLine, "main.go", 0), do(ignore, "main.go", 0), move{route: route{onward: 1}}, do(remove, "main.go", 0), back,
			do(commit, "", 1), do(overwrite, "main.go", 0), onward, do(appendLine, "main.go", 0), do(commit, "", 0), back,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := play(t.Context(), filepath.Join(t.TempDir(), "world"), clones, story{steps: steps}); got.fault != nil {
				t.Errorf("%v\n%s", got.fault, strings.Join(got.log, "\n"))
			}
		})
	}
}
