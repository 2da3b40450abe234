package workspace

import (
	"fmt"
	"io/fs"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

// Covers reports whether a move of the described folder carries the files of the folder
// other too. It then returns where that lies in the checkout, or "" if the two are one.
func (d Description) Covers(described, other string) (subfolder string, ok bool) {
	if !d.Carried() || !tree.IsDir(other) {
		return "", false
	} else if tree.SameFile(described, other) {
		return "", true
	}
	top := git.TopAbove(other)
	sub, _ := tree.Within(top, tree.Resolve(other))
	return string(sub), d.Repository != nil && top == git.TopAbove(described)
}

// Beside returns the folder of a chat whose files came with another chat, which has landed
// in the folder landed. The subfolder is from [Description.Covers], and is not trusted.
func (h Host) Beside(landed, subfolder string) (string, error) {
	if subfolder == "" {
		return landed, nil
	}
	top, sub := tree.Tree{Top: git.TopAbove(landed)}, tree.Path(subfolder)
	if top.Top == "" || h.holdsHome(top.Top) || sub != "." && !sub.Valid() {
		return "", fmt.Errorf("%q is no folder of a checkout that holds %q", subfolder, landed)
	}
	if top.Mkdir(sub, fs.ModePerm) != nil || !top.IsDir(sub) { // it may be empty or ignored, and so not have come along
		return top.Top, nil
	}
	return top.Abs(sub), nil
}
