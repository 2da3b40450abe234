// Package folder finds files in a chat's folder by a part of their path.
package folder

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sahilm/fuzzy"
)

// A person is typing, so a search takes what it has by then.
const (
	searchTime = 2 * time.Second
	maxWalked  = 20_000
)

// Find returns up to limit paths under dir that are like query, the best match first.
// In a repository it leaves out what git ignores. Git runs with env.
func Find(ctx context.Context, dir string, env []string, query string, limit int) []string {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	paths := listed(ctx, dir, env)
	if len(paths) == 0 {
		paths = walked(ctx, dir)
	}
	if query != "" {
		matches := fuzzy.Find(query, paths)
		paths = make([]string, len(matches))
		for i, match := range matches {
			paths[i] = match.Str
		}
	}
	return append([]string{}, paths[:min(len(paths), limit)]...)
}

// listed asks git. The agent can write the repository's settings, so the one that runs a program is off.
func listed(ctx context.Context, dir string, env []string) []string {
	cmd := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.Output()
	if err != nil {
		return nil // a plain folder
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

// walked lists a plain folder, nearest files first and without hidden ones.
func walked(ctx context.Context, dir string) (files []string) {
	for queue := []string{"."}; len(queue) > 0 && len(files) < maxWalked && ctx.Err() == nil; queue = queue[1:] {
		entries, _ := os.ReadDir(filepath.Join(dir, queue[0])) // what cannot be read is not offered
		for _, e := range entries {
			switch name := path.Join(queue[0], e.Name()); {
			case strings.HasPrefix(e.Name(), "."):
			case e.IsDir():
				queue = append(queue, name)
			default:
				files = append(files, name)
			}
		}
	}
	return files
}
