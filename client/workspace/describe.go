package workspace

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

// A Description tells the target what a chat's folder is.
type Description struct {
	HomePath    string        `json:"homePath,omitempty"` // the folder, relative to the home; "" if outside it
	NoWorkspace bool          `json:"noWorkspace,omitempty"`
	Repository  *Repository   `json:"repository,omitempty"` // nil for a plain folder
	Folder      string        `json:"folder,omitempty"`     // the name of a plain folder whose files travel
	Descent     state.Descent `json:"descent,omitempty"`
}

// Carried reports whether the move takes files along.
func (d Description) Carried() bool { return (d.Repository != nil || d.Folder != "") && !d.NoWorkspace }

// A Repository is enough of a git repository to recognise another copy of it, or to start one.
type Repository struct {
	Name      string       `json:"name"`
	Subfolder string       `json:"subfolder"` // the chat's folder; "." at the top
	Format    tree.Format  `json:"format"`
	Commits   []string     `json:"commits,omitempty"` // HEAD, then ever sparser ancestors
	Lacks     []string     `json:"lacks,omitempty"`   // the newest that a shallow clone does not have
	Remotes   []git.Remote `json:"remotes,omitempty"`
	Author    git.Author   `json:"author,omitzero"`
}

// Describe says what the chat's folder is, or why its state cannot be carried.
// With NoWorkspace the description only helps the target to find the folder.
func (d Departure) Describe(ctx context.Context) (Description, error) {
	described := Description{NoWorkspace: d.NoWorkspace}
	homePath, inHome := tree.Within(tree.Resolve(d.Host.Home), tree.Resolve(d.Dir))
	if !inHome {
		homePath, _ = tree.Within(d.Host.Home, d.Dir) // a symlink in the home that leads out of it
	}
	described.HomePath = string(homePath)
	err := d.describe(ctx, &described)
	if d.NoWorkspace {
		return described, ctx.Err() // the way out of every refusal must not fail in turn
	}
	return described, err
}

func (d Departure) describe(ctx context.Context, to *Description) error {
	c, whyNot, err := d.open(ctx)
	if err != nil || whyNot != "" {
		return err
	}
	ledger, err := d.Host.ledger(c)
	if err != nil {
		return err
	}
	to.Descent = ledger.Descent
	if c.repo == nil {
		to.Folder = filepath.Base(c.Top)
		return nil
	}
	to.Repository = describeRepository(c.repo)
	if rel, ok := tree.Within(c.Top, tree.Resolve(d.Dir)); ok {
		to.Repository.Subfolder = string(rel)
	}
	if to.Repository.Commits, err = c.repo.History(ctx); err != nil {
		return err
	}
	lacks, err := c.repo.Lacking(ctx)
	to.Repository.Lacks = lacks[:min(len(lacks), maxCommits)]
	return err
}

func describeRepository(r *git.Repo) *Repository {
	return &Repository{Name: filepath.Base(r.Top), Subfolder: ".", Format: r.Format, Remotes: r.Config.Remotes(), Author: r.Config.Author()}
}

// open opens the checkout that holds the chat's folder. If there is nothing to
// carry, it says why not, in words for people.
func (d Departure) open(ctx context.Context) (c checkout, whyNot string, err error) {
	if !tree.IsDir(d.Dir) {
		return c, "", fmt.Errorf("the chat's folder %q is gone: bring it back, or pass --no-workspace", d.Dir)
	}
	whyNot = "not a git repository; choose files with --include"
	// Without a .git, git is not even started: on macOS it may be a stub that fails.
	if top := git.TopAbove(d.Dir); top != "" && d.Host.holdsHome(top) {
		whyNot = "its git repository is the whole home folder" // its untracked files are all that the person owns
	} else if top != "" {
		switch r, err := git.Open(ctx, d.Dir, d.Host.Env); {
		case err == nil && !d.Host.holdsHome(r.Top):
			return checkout{r.Tree, r}, "", nil
		case errors.Is(err, exec.ErrNotFound):
			return c, "git is not installed", nil
		case err != nil && !errors.Is(err, git.ErrNoRepository):
			return c, "", fmt.Errorf("%w: fix that, or pass --no-workspace", err)
		}
	}
	c = plainFolder(d.Dir)
	if d.Host.holdsKeys(c.Top) {
		if len(d.Include) > 0 {
			err = fmt.Errorf("the files of %q cannot travel, since it holds your home folder or Baton's: drop --include, or work in a folder of its own", c.Top)
		}
		return c, "it is the home folder", err
	}
	if len(d.Include)+len(d.listedIn(c)) > 0 || tree.Exists(d.Host.ledgerDir(c)) {
		whyNot = ""
	}
	return c, whyNot, nil
}

// validate checks a description from another machine.
func (d Description) validate() error {
	if d.HomePath != "" && d.HomePath != "." && !tree.Path(d.HomePath).Valid() {
		return fmt.Errorf("bad folder %q", d.HomePath)
	}
	return d.Repository.validate()
}

func (r *Repository) validate() error {
	switch {
	case r == nil: // a plain folder
	case r.Subfolder != "." && !tree.Path(r.Subfolder).Valid():
		return fmt.Errorf("bad subfolder %q", r.Subfolder)
	case len(r.Commits) > maxCommits || len(r.Lacks) > maxCommits || len(r.Remotes) > git.MaxRemotes:
		return errors.New("too many commits or remotes")
	case !r.Format.Valid() || !r.Format.ValidIDs(r.Commits...) || !r.Format.ValidIDs(r.Lacks...):
		return errors.New("bad commit id")
	}
	return nil
}
