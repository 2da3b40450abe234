package git

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"baton/client/workspace/internal/tree"
)

// FilterOf maps each of paths whose attributes name a filter to that name.
func (r *Repo) FilterOf(ctx context.Context, paths []tree.Path) (map[tree.Path]string, error) {
	filters := map[tree.Path]string{}
	if len(paths) == 0 {
		return filters, nil
	}
	out, err := r.Feed(ctx, pathList(paths), "check-attr", "-z", "--stdin", "filter")
	if err != nil {
		return nil, err
	}
	for answer := range slices.Chunk(records(out), 3) { // the path, the attribute, its value
		if name := answer[2]; name != "unspecified" && name != "unset" && name != "set" {
			filters[tree.Path(answer[0])] = name
		}
	}
	return filters, nil
}

// HashFiles returns the ids of files as git would store them. The options are those of git hash-object.
func (r *Repo) HashFiles(ctx context.Context, paths []tree.Path, options ...string) ([]string, error) {
	var list strings.Builder
	for _, p := range paths {
		fmt.Fprintf(&list, "\"%s\"\n", escapes.Replace(string(p)))
	}
	out, err := r.Feed(ctx, list.String(), append([]string{"hash-object", "--stdin-paths"}, options...)...)
	ids := strings.Fields(out)
	if err == nil && len(ids) != len(paths) {
		err = fmt.Errorf("git hash-object named %d of %d files", len(ids), len(paths))
	}
	return ids, err
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
