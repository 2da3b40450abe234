package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxCommits bounds the lists of commits that the machines compare.
const maxCommits = 128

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
	Tag        string      `json:"tag"` // stands for the move in paths and refs
	Workspaces string      `json:"workspaces"`
	Untrusted  bool        `json:"untrusted,omitempty"`
	Repository *Repository `json:"repository,omitempty"` // nil if nothing is carried
	Checkout   string      `json:"checkout,omitempty"`   // an existing checkout to restore into
	Chosen     bool        `json:"chosen,omitempty"`     // by the person, with --cwd
	Plain      string      `json:"plain,omitempty"`      // a plain folder that becomes the checkout
	Fresh      string      `json:"fresh,omitempty"`      // the place for a new clone or worktree
}

// Have tells the source what it need not send. The zero value asks for everything.
type Have struct {
	Commits []string `json:"commits,omitempty"`
	Shallow []string `json:"shallow,omitempty"` // the target's history ends at these
}

// Check chooses where a chat will land. It changes nothing.
func (h Host) Check(ctx context.Context, req Request) (Plan, Have, error) {
	d := req.Description
	if err := d.validate(); err != nil {
		return Plan{}, Have{}, fmt.Errorf("the source's description of the chat's folder is damaged: %w", err)
	}
	p := Plan{Chat: req.Chat, Tag: key(req.Move), Workspaces: resolve(h.Workspaces), Untrusted: req.Untrusted}
	var err error
	if req.Cwd != "" {
		if req.Cwd, err = h.chosenFolder(req.Cwd); err != nil {
			return Plan{}, Have{}, err
		}
	}
	if !d.Carried() {
		p.Dir, err = h.findFolder(ctx, req)
		return p, Have{}, err
	}
	if _, err := exec.LookPath("git"); err != nil {
		return Plan{}, Have{}, errors.New("git is not installed on the target: install it, or pass --no-workspace")
	}
	p.Repository = d.Repository
	p.Fresh = filepath.Join(p.Workspaces, folderName(d.Repository.Name)+"-"+p.Tag)

	var found match
	if req.Cwd == "" {
		found = h.findCheckout(ctx, req)
	} else if found, err = h.chosenCheckout(ctx, req); err != nil {
		return Plan{}, Have{}, err
	}
	if found.repo == nil {
		p.Plain = req.Cwd
		p.Dir = filepath.Join(p.top(), d.Repository.Subfolder)
		return p, Have{}, ctx.Err()
	}
	p.Checkout, p.Dir, p.Chosen = found.top, req.Cwd, req.Cwd != ""
	if p.Dir == "" || p.Dir == found.top {
		p.Dir = filepath.Join(found.top, d.Repository.Subfolder)
	}
	have, err := found.have(ctx)
	return p, have, err
}

// top is the top of the checkout in which Dir lies.
func (p Plan) top() string {
	if p.Plain != "" {
		return p.Plain
	}
	return p.store()
}

// store is the checkout that takes in the objects.
func (p Plan) store() string {
	if p.Checkout != "" {
		return p.Checkout
	}
	return p.Fresh
}

var unsafeInName = regexp.MustCompile(`-[0-9a-f]{12}$|[^A-Za-z0-9_]+`)

// folderName makes a name plain, and drops the tag that an earlier move added.
func folderName(name string) string {
	name = unsafeInName.ReplaceAllString(name, "-")
	name = strings.Trim(name[:min(len(name), 40)], "-")
	if name == "" {
		return "repository"
	}
	return name
}

// allowed reports whether a chat may land in dir, whose symlinks are resolved.
func (h Host) allowed(dir string) bool {
	return slices.ContainsFunc(append([]string{h.Workspaces}, h.Roots...), func(root string) bool {
		_, ok := within(resolve(root), dir)
		return ok
	}) && !slices.Contains(strings.Split(dir, "/"), ".git")
}

// chosenFolder resolves the person's --cwd.
func (h Host) chosenFolder(cwd string) (string, error) {
	if cwd == "~" || strings.HasPrefix(cwd, "~/") {
		cwd = filepath.Join(h.Home, cwd[1:])
	}
	switch dir := resolve(cwd); {
	case !filepath.IsAbs(cwd):
		return "", fmt.Errorf("--cwd %q is a relative path: give the folder on the target from / or from ~/", cwd)
	case !isDir(dir):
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
	candidates := []string{req.Cwd, req.Previous}
	if d.HomePath != "" {
		candidates = append(candidates, filepath.Join(h.Home, d.HomePath))
	}
	usable := func(dir string) bool { return isDir(dir) && h.allowed(resolve(dir)) }
	if i := slices.IndexFunc(candidates, usable); i >= 0 {
		return resolve(candidates[i]), nil
	}
	if d.Repository != nil {
		if found := h.findCheckout(ctx, req); found.repo != nil {
			if dir := filepath.Join(found.top, d.Repository.Subfolder); usable(dir) {
				return resolve(dir), nil
			}
			return found.top, nil
		}
	}
	if d.HomePath == "" {
		return "", errors.New("the target has no folder for this chat: pass --cwd with a folder there")
	}
	return "", fmt.Errorf("the target has no folder %q that a chat may use: pass --cwd with a folder there", "~/"+d.HomePath)
}

// A match is a checkout of the arriving repository.
type match struct {
	*repo
	shared []string // the described commits that it has
}

// findCheckout returns the first checkout of the repository among the places
// where one is likely. A place that cannot be read is passed over.
func (h Host) findCheckout(ctx context.Context, req Request) match {
	d := req.Description
	candidates := []string{req.Previous, ""}
	if d.HomePath != "" {
		candidates[1] = filepath.Join(h.Home, d.HomePath)
	}
	seen := map[string]bool{}
	for i, dir := range append(candidates, req.Known...) {
		dir = checkoutAbove(dir)
		if dir == "" || seen[dir] || !h.allowed(dir) || h.holdsHome(dir) {
			continue
		}
		seen[dir] = true
		if r, err := openTop(ctx, dir); err == nil {
			if found, err := h.recognise(ctx, r, req, i < len(candidates)); err == nil && found.repo != nil {
				return found
			}
		}
	}
	return match{}
}

// checkoutAbove returns the nearest folder at or above dir that has a .git.
// The folder dir itself need not exist: another branch may have made it.
func checkoutAbove(dir string) string {
	if !filepath.IsAbs(dir) {
		return ""
	}
	for dir = resolve(dir); dir != "/"; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".git")) {
			return resolve(dir)
		}
	}
	return ""
}

// recognise matches r if it is a copy of the arriving repository. One with no
// commit could be anything, and matches only in a place that is meant for it.
func (h Host) recognise(ctx context.Context, r *repo, req Request, meant bool) (match, error) {
	theirs := req.Description.Repository
	if string(r.format) != theirs.Format {
		return match{}, nil
	}
	shared, err := r.present(ctx, "commit", theirs.Commits)
	sameRemote := func(remote Remote) bool { return r.remoteFor(remote) != "" }
	if err != nil || len(shared) > 0 || slices.ContainsFunc(theirs.Remotes, sameRemote) ||
		exists(departurePath(h.Workspaces, req.Chat, r.top)) {
		return match{r, shared}, err
	}
	if !meant {
		return match{}, nil
	}
	if latest, err := r.git(ctx, "rev-list", "--max-count=1", "--exclude=refs/baton/*", "--all"); err != nil || latest != "" {
		return match{}, err
	}
	return match{repo: r}, nil
}

// chosenCheckout looks at the person's --cwd. No match and no error means a
// plain folder that may become the checkout.
func (h Host) chosenCheckout(ctx context.Context, req Request) (match, error) {
	const instead = "pass --cwd with an empty folder or a checkout of this repository, or pass --no-workspace"
	if top := checkoutAbove(req.Cwd); top != "" && !h.holdsHome(top) {
		r, err := openTop(ctx, top)
		if err != nil {
			return match{}, fmt.Errorf("%w: %s", err, instead)
		}
		found, err := h.recognise(ctx, r, req, top == req.Cwd)
		switch {
		case err != nil:
			return match{}, err
		case found.repo != nil && !h.allowed(top):
			return match{}, errOutsideRoots(top)
		case found.repo != nil:
			return found, nil
		}
		if tracked, err := r.git(ctx, "ls-files", "--", req.Cwd); err != nil || tracked != "" || top == req.Cwd {
			return match{}, errors.Join(fmt.Errorf("%q belongs to another git repository: %s", req.Cwd, instead), err)
		}
	}
	children, err := os.ReadDir(req.Cwd)
	isCheckout := func(child os.DirEntry) bool { return exists(filepath.Join(req.Cwd, child.Name(), ".git")) }
	if h.holdsHome(req.Cwd) || req.Cwd == resolve(h.Workspaces) || slices.ContainsFunc(children, isCheckout) {
		return match{}, fmt.Errorf("%q holds other projects and cannot become a git repository: %s", req.Cwd, instead)
	}
	return match{}, err
}

// have adds the checkout's own newest tips to the shared commits, since a
// source that is far ahead may know them.
func (m match) have(ctx context.Context) (Have, error) {
	tips, err := m.git(ctx,
		"for-each-ref", "--sort=-committerdate", "--count=32", "--format=%(objectname)", "refs/heads", "refs/remotes")
	if err != nil {
		return Have{}, err
	}
	commits := append(strings.Fields(tips), m.shared...)
	slices.Sort(commits)
	shallow, err := m.shallow()
	return Have{slices.Compact(commits), shallow}, err
}
