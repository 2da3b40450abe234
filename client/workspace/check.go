package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

// A Request asks the target where a chat would land.
type Request struct {
	Chat, Move  string
	Description Description
	Cwd         string   // the person's --cwd, if any; may start with ~/
	Previous    string   // the chat's folder when it was last on this machine, if ever
	Known       []string // the folders of other chats here
	Untrusted   bool     // set changes to agent configuration aside; see [Host.Accept]
}

// A Plan is the target's choice of destination. It never leaves the target.
type Plan struct {
	// Dir is where the chat is expected to continue. It may not exist yet, and
	// [Arrival.Restore] has the last word.
	Dir string `json:"dir"`

	Chat       string      `json:"chat"`
	Move       string      `json:"move,omitempty"`
	Tag        string      `json:"tag"` // stands for the move in paths and refs
	Workspaces string      `json:"workspaces"`
	Untrusted  bool        `json:"untrusted,omitempty"`
	Repository *Repository `json:"repository,omitempty"` // nil for a plain folder, or if nothing is carried
	Checkout   string      `json:"checkout,omitempty"`   // an existing checkout to restore into
	Identity   string      `json:"identity,omitempty"`   // of its .git
	Chosen     bool        `json:"chosen,omitempty"`     // by the person, with --cwd
	Plain      string      `json:"plain,omitempty"`      // a plain folder to restore into; a repository makes it a checkout
	Fresh      string      `json:"fresh,omitempty"`      // the place for a new clone, worktree or folder; "" if nothing is carried
	Spared     string      `json:"spared,omitempty"`     // a checkout that the chat would make shallow
	Stock      []Stocked   `json:"stock,omitempty"`
}

// top is the top of the checkout in which Dir lies.
func (p Plan) top() string { return cmp.Or(p.Checkout, p.Plain, p.Fresh) }

// Check chooses where a chat will land. It changes no checkout.
func (h Host) Check(ctx context.Context, req Request) (p Plan, have Have, err error) {
	d := req.Description
	if err := d.validate(); err != nil {
		return p, have, fmt.Errorf("the source's description of the chat's folder is damaged: %w", err)
	}
	p = Plan{Chat: req.Chat, Move: req.Move, Tag: key(req.Move), Workspaces: tree.Resolve(h.Workspaces), Untrusted: req.Untrusted}
	if req.Cwd != "" {
		if req.Cwd, err = h.chosenFolder(req.Cwd); err != nil {
			return p, have, err
		}
	}
	p.Chosen = req.Cwd != ""
	switch {
	case !d.Carried():
		p.Dir, err = h.findFolder(ctx, req)
	case d.Repository == nil:
		have, err = h.planFolder(ctx, req, &p)
	default:
		have, err = h.planCheckout(ctx, req, &p)
	}
	have.Stock = stockKeys(p.Stock)
	return p, have, err
}

func (h Host) planCheckout(ctx context.Context, req Request, p *Plan) (_ Have, err error) {
	if _, err := exec.LookPath("git"); err != nil {
		return Have{}, errors.New("git is not installed on the target: install it, or pass --no-workspace")
	}
	p.Repository = req.Description.Repository
	p.Fresh = filepath.Join(p.Workspaces, folderName(p.Repository.Name)+"-"+p.Tag)
	var found checkout
	if req.Cwd == "" {
		found = h.findCheckout(ctx, req)
	} else if found, err = h.chosenCheckout(ctx, req); err != nil {
		return Have{}, err
	}
	if found.repo != nil {
		switch cut, err := wouldBeCut(ctx, found, p.Repository); {
		case err != nil:
			return Have{}, err
		case cut && req.Cwd != "":
			return Have{}, fmt.Errorf("%q would become a shallow clone, since neither it nor the source has the commit %.12s: run git fetch there, or drop --cwd",
				found.Top, p.Repository.Lacks[0])
		case cut:
			p.Spared, found = found.Top, checkout{}
		}
	}
	if found.repo == nil {
		p.Plain = req.Cwd
		p.Dir = filepath.Join(p.top(), p.Repository.Subfolder)
		return haveNothing(ctx)
	}
	p.Checkout, p.Dir, p.Identity = found.Top, req.Cwd, tree.Identity(found.Abs(".git"))
	if p.Dir == "" || p.Dir == found.Top {
		p.Dir = filepath.Join(found.Top, p.Repository.Subfolder)
	}
	shared, err := found.repo.Present(ctx, "commit", p.Repository.Commits)
	if err != nil {
		return Have{}, err
	}
	p.Stock = h.takeStock(ctx, found, req.Description.Descent)
	return h.have(ctx, found, shared)
}

// planFolder places the files of a plain folder. A cloud machine does not get to
// choose one by its path, or it could add files to ~/.ssh.
func (h Host) planFolder(ctx context.Context, req Request, p *Plan) (Have, error) {
	d := req.Description
	p.Fresh = filepath.Join(p.Workspaces, folderName(d.Folder)+"-"+p.Tag)
	candidates := []string{req.Cwd, req.Previous}
	if !req.Untrusted {
		candidates = append(candidates, h.samePath(d))
	}
	if req.Cwd != "" && h.holdsKeys(req.Cwd) {
		return Have{}, fmt.Errorf("%q holds the home folder or Baton's, so no files may land in it: pass another --cwd", req.Cwd)
	}
	if i := slices.IndexFunc(candidates, func(dir string) bool { return h.usable(dir) && !h.holdsKeys(tree.Resolve(dir)) }); i >= 0 {
		p.Plain = tree.Resolve(candidates[i])
	}
	if p.Dir = p.top(); p.Plain == "" {
		return Have{}, nil
	}
	p.Stock = h.takeStock(ctx, plainFolder(p.Plain), d.Descent)
	have, _, err := h.haveOne(ctx, plainFolder(p.Plain), nil)
	return have, err
}

// samePath returns the chat's folder under this machine's home, or "" if it lay outside the source's.
func (h Host) samePath(d Description) string {
	if d.HomePath == "" {
		return ""
	}
	return filepath.Join(h.Home, d.HomePath)
}

func (h Host) usable(dir string) bool { return tree.IsDir(dir) && h.allowed(tree.Resolve(dir)) }

var unsafeInName = regexp.MustCompile(`-[0-9a-f]{12}$|[^A-Za-z0-9_]+`)

// folderName makes a name plain, and drops the tag that an earlier move added.
func folderName(name string) string {
	name = unsafeInName.ReplaceAllString(name, "-")
	return cmp.Or(strings.Trim(name[:min(len(name), 40)], "-"), "repository")
}

// allowed reports whether a chat may land in dir, whose symlinks are resolved.
func (h Host) allowed(dir string) bool {
	holds := func(root string) bool { return tree.Holds(tree.Resolve(root), dir) }
	return (holds(h.Workspaces) || slices.ContainsFunc(h.Roots, holds)) && !slices.Contains(strings.Split(dir, "/"), ".git")
}

// chosenFolder resolves the person's --cwd.
func (h Host) chosenFolder(cwd string) (string, error) {
	if cwd == "~" || strings.HasPrefix(cwd, "~/") {
		cwd = filepath.Join(h.Home, cwd[1:])
	}
	switch dir := tree.Resolve(cwd); {
	case !filepath.IsAbs(cwd):
		return "", fmt.Errorf("--cwd %q is a relative path: give the folder on the target from / or from ~/", cwd)
	case !tree.IsDir(dir):
		return "", fmt.Errorf("the folder %q does not exist on the target: create it, or pass another --cwd", cwd)
	case !h.allowed(dir):
		return "", errOutsideRoots(dir)
	default:
		return dir, nil
	}
}

func errOutsideRoots(dir string) error {
	return fmt.Errorf("the folder %q is outside the target's roots: pass another --cwd, or add it to roots in the target's config.json", dir)
}

// findFolder places a chat that brings no files.
func (h Host) findFolder(ctx context.Context, req Request) (string, error) {
	d := req.Description
	candidates := []string{req.Cwd, req.Previous, h.samePath(d)}
	if i := slices.IndexFunc(candidates, h.usable); i >= 0 {
		return tree.Resolve(candidates[i]), nil
	}
	if d.Repository != nil {
		if found := h.findCheckout(ctx, req); found.repo != nil {
			if dir := filepath.Join(found.Top, d.Repository.Subfolder); h.usable(dir) {
				return tree.Resolve(dir), nil
			}
			return found.Top, nil
		}
	}
	if d.HomePath == "" {
		return "", errors.New("the target has no folder for this chat: pass --cwd with a folder there")
	}
	return "", fmt.Errorf("the target has no folder %q that a chat may use: pass --cwd with a folder there", "~/"+d.HomePath)
}

// findCheckout returns the first checkout of the repository among the places
// where one is likely. A place that cannot be read is passed over.
func (h Host) findCheckout(ctx context.Context, req Request) checkout {
	d, samePath := req.Description, h.samePath(req.Description)
	var withSiblings, visited []string
	for _, ledger := range h.relatives(d.Descent) {
		if worksIn(req.Known, ledger.Top) && !h.made(ledger.Top) { // a restore prefers Baton's own by itself
			withSiblings = append(withSiblings, ledger.Top)
		} else {
			visited = append(visited, ledger.Top)
		}
	}
	seen := map[string]bool{}
	for _, dir := range slices.Concat([]string{req.Previous}, withSiblings, []string{samePath}, visited, req.Known) {
		top := git.TopAbove(dir)
		if top == "" || seen[top] || !h.allowed(top) || h.holdsHome(top) {
			continue
		}
		seen[top] = true
		if c, err := h.openTop(ctx, top); err == nil {
			if same, err := h.recognise(ctx, c, req, dir == req.Previous || dir == samePath); err == nil && same {
				return c
			}
		}
	}
	return checkout{}
}

// relatives returns the ledgers that share a state with a descent, the one with the newest first.
func (h Host) relatives(d state.Descent) []*state.Ledger {
	ledgers := slices.DeleteFunc(state.All(h.records("ledgers")), func(l *state.Ledger) bool {
		return l.Descent.Shares(d) == 0 || !tree.IsDir(l.Top)
	})
	slices.SortFunc(ledgers, func(a, b *state.Ledger) int { return cmp.Compare(b.Descent.Shares(d), a.Descent.Shares(d)) })
	return ledgers
}

// recognise reports whether c is a copy of the arriving repository. One with no
// commit could be anything, and counts only in a place that is meant for it.
func (h Host) recognise(ctx context.Context, c checkout, req Request, meant bool) (bool, error) {
	theirs := req.Description.Repository
	ledger, err := h.ledger(c)
	if err != nil || c.Format != theirs.Format {
		return false, err
	}
	sameRemote := func(remote git.Remote) bool { return c.repo.Config.RemoteFor(remote) != "" }
	related := ledger.Descent.Shares(req.Description.Descent) > 0 || tree.Exists(h.releasedDeparture(req.Chat, c.Top))
	if related || slices.ContainsFunc(theirs.Remotes, sameRemote) {
		return true, nil
	}
	if shared, err := c.repo.Present(ctx, "commit", theirs.Commits); err != nil || len(shared) > 0 || !meant {
		return len(shared) > 0, err
	}
	latest, err := c.repo.Git(ctx, "rev-list", "--max-count=1", "--exclude=refs/baton/*", "--all")
	return latest == "", err
}

// chosenCheckout looks at the person's --cwd. No checkout and no error means a
// plain folder that may become the checkout.
func (h Host) chosenCheckout(ctx context.Context, req Request) (checkout, error) {
	const instead = "pass --cwd with an empty folder or a checkout of this repository, or pass --no-workspace"
	if top := git.TopAbove(req.Cwd); top != "" && !h.holdsHome(top) {
		c, err := h.openTop(ctx, top)
		if err != nil {
			return checkout{}, fmt.Errorf("%w: %s", err, instead)
		}
		switch same, err := h.recognise(ctx, c, req, top == req.Cwd); {
		case err != nil:
			return checkout{}, err
		case same && !h.allowed(top):
			return checkout{}, errOutsideRoots(top)
		case same:
			return c, nil
		}
		if tracked, err := c.repo.Git(ctx, "ls-files", "--", req.Cwd); err != nil || tracked != "" || top == req.Cwd {
			return checkout{}, errors.Join(fmt.Errorf("%q belongs to another git repository: %s", req.Cwd, instead), err)
		}
	}
	children, err := os.ReadDir(req.Cwd)
	isCheckout := func(child os.DirEntry) bool { return git.HasRepository(filepath.Join(req.Cwd, child.Name())) }
	if h.holdsHome(req.Cwd) || req.Cwd == tree.Resolve(h.Workspaces) || slices.ContainsFunc(children, isCheckout) {
		return checkout{}, fmt.Errorf("%q holds other projects and cannot become a git repository: %s", req.Cwd, instead)
	}
	return checkout{}, err
}
