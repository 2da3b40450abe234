package workspace

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Description tells the target what a chat's folder is.
type Description struct {
	HomePath    string      `json:"homePath,omitempty"` // the folder, relative to the home; "" if outside it
	NoWorkspace bool        `json:"noWorkspace,omitempty"`
	Repository  *Repository `json:"repository,omitempty"` // nil for a plain folder
}

// Carried reports whether the move takes files along.
func (d Description) Carried() bool { return d.Repository != nil && !d.NoWorkspace }

// A Repository is enough of a git repository to recognise another copy of it.
type Repository struct {
	Name      string   `json:"name"`
	Subfolder string   `json:"subfolder"` // the chat's folder; "." at the top
	Format    string   `json:"format"`
	Commits   []string `json:"commits,omitempty"` // HEAD, then ever sparser ancestors
	Remotes   []Remote `json:"remotes,omitempty"`
}

// Describe says what dir is, or why its state cannot be carried. With
// noWorkspace the description only helps the target to find the folder.
func (h Host) Describe(ctx context.Context, dir string, noWorkspace bool) (Description, error) {
	d := Description{NoWorkspace: noWorkspace}
	var inHome bool
	d.HomePath, inHome = within(resolve(h.Home), resolve(dir))
	if !inHome {
		d.HomePath, _ = within(h.Home, dir) // a symlink in the home that leads out of it
	}
	r, _, err := h.openSource(ctx, dir)
	if r != nil && !noWorkspace {
		err = r.refuseUnfinished()
	}
	if r != nil && err == nil {
		d.Repository, err = r.describe(ctx, resolve(dir))
	}
	if noWorkspace {
		return d, ctx.Err() // the way out of every refusal must not fail in turn
	}
	return d, err
}

// openSource opens the checkout that holds dir. If there is none to carry, it
// says why, in words for people.
func (h Host) openSource(ctx context.Context, dir string) (r *repo, why string, err error) {
	if !isDir(dir) {
		return nil, "", fmt.Errorf("the chat's folder %q is gone: bring it back, or pass --no-workspace", dir)
	}
	r, err = open(ctx, dir)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, "git is not installed", nil
	case errors.Is(err, errNoRepository):
		return nil, "not a git repository", nil
	case err != nil:
		return nil, "", fmt.Errorf("%w: fix that, or pass --no-workspace", err)
	case h.holdsHome(r.top): // its untracked files are all that the person owns, keys included
		return nil, "its git repository is the whole home folder", nil
	}
	return r.with(h.Env...), "", nil
}

func (r *repo) refuseUnfinished() error {
	if op := r.unfinished(); op != "" {
		return fmt.Errorf("a git %s is in progress in %q: finish it, run git %[1]s --abort, or pass --no-workspace", op, r.top)
	}
	return nil
}

func (r *repo) describe(ctx context.Context, dir string) (*Repository, error) {
	d := &Repository{Name: filepath.Base(r.top), Subfolder: ".", Format: string(r.format), Remotes: r.remotes()}
	if rel, ok := within(r.top, dir); ok {
		d.Subfolder = rel
	}
	out, err := r.git(ctx, "rev-list", "--ignore-missing", "--first-parent", "--max-count=1000", "HEAD", "--")
	history := strings.Fields(out)
	for i := 0; i < len(history)-1; i += 1 + i/4 {
		d.Commits = append(d.Commits, history[i])
	}
	d.Commits = append(d.Commits, history[max(0, len(history)-1):]...)
	return d, err
}

// validate checks a description from another machine.
func (d Description) validate() error {
	r := d.Repository
	switch {
	case d.HomePath != "" && d.HomePath != "." && !treePath(d.HomePath).valid():
		return fmt.Errorf("bad folder %q", d.HomePath)
	case r == nil:
		return nil
	case r.Subfolder != "." && !treePath(r.Subfolder).valid():
		return fmt.Errorf("bad subfolder %q", r.Subfolder)
	case len(r.Commits) > maxCommits || len(r.Remotes) > maxRemotes:
		return errors.New("too many commits or remotes")
	case !objectFormat(r.Format).valid() || !objectFormat(r.Format).validIDs(r.Commits...):
		return errors.New("bad commit id")
	}
	return nil
}
