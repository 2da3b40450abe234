package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A restore puts a shipment in place. It tries one destination after another,
// and takes all of a try back if any repository in it meets an obstacle.
type restore struct {
	journal   *journal
	shipment  *shipment
	listInUse func() ([]string, error)
	stock     []Stocked
	lastCopy  bool // see [Arrival]
	// resolve, if set, gets a survey that has met an obstacle, and may plan it anew.
	resolve func(context.Context, *survey, swap.Obstacle) error
	leaving string // a worktree that is about to give up its branch

	inUse     []string
	standsFor string // the person's checkout, for which the planned one may itself stand in
	notes     []string
	lost      []string // notes that hold for every destination
}

// run leaves its result in the journal.
func (r *restore) run(ctx context.Context) error {
	if r.shipment.last().Partial {
		return errors.New("the last part of the workspace did not arrive: move the chat again")
	}
	if err := r.journal.rollBack(ctx); err != nil { // an earlier try may have been cut
		return err
	}
	planned, destinations, err := r.destinations(ctx)
	if err != nil {
		return err
	}
	if err := r.supply(); err != nil {
		return err
	} else if r.lastCopy {
		r.lost = r.dropLacking()
	}
	var why swap.Obstacle // of the planned folder
	for i, top := range destinations {
		err := r.into(ctx, top, planned)
		if err == nil {
			return r.conclude(top, why)
		}
		obstacle, isObstacle := errors.AsType[swap.Obstacle](err)
		if i == len(destinations)-1 || ctx.Err() != nil || !isObstacle && top == r.journal.Plan.top() {
			return err
		} else if top == r.journal.Plan.top() {
			why = obstacle
		}
		if err := r.journal.rollBack(ctx); err != nil {
			return err
		}
	}
	return errors.New("there is no folder for the chat")
}

// destinations locks the planned folder, and lists where the chat may land, best
// first. A folder of Baton's in which its siblings work comes before the planned
// one if it shares a newer state with the chat.
func (r *restore) destinations(ctx context.Context) (planned checkout, tops []string, err error) {
	p, want := r.journal.Plan, r.shipment.last()
	own := &state.Ledger{}
	if p.Checkout != "" || p.Plain != "" && p.Repository == nil {
		if planned, err = r.journal.host.reopen(ctx, p.top(), p.Repository == nil); err == nil {
			own, err = r.journal.locks.take(ctx, planned)
		}
	} else { // siblings that arrive together must not each get a clone
		err = r.journal.locks.takeNamed(ctx, key("from "+want.ID.Checkout))
	}
	if err == nil && r.listInUse != nil {
		r.inUse, err = r.listInUse()
	}
	if err != nil || r.resolve != nil {
		return planned, []string{p.top()}, err
	}
	r.standsFor = cmp.Or(own.StandsFor, p.top())
	var before, after []string
	for _, l := range r.journal.host.relatives(want.Descent) {
		sameKind := git.HasRepository(l.Top) == (p.Repository != nil)
		newer := l.Descent.Shares(want.Descent) > own.Descent.Shares(want.Descent)
		switch {
		case !r.journal.host.made(l.Top) || l.Top == p.top() || !sameKind:
		case p.top() == p.Fresh: // any earlier folder is better than a new one
			before = append(before, l.Top)
		case l.StandsFor != r.standsFor: // it belongs to another checkout
		case newer && !p.Chosen && worksIn(r.inUse, l.Top):
			before = append(before, l.Top)
		default:
			after = append(after, l.Top)
		}
	}
	return planned, slices.Compact(slices.Concat(before, []string{p.top()}, after, []string{p.Fresh})), nil
}

// into restores every part under top. Planned is the planned checkout, if that exists.
func (r *restore) into(ctx context.Context, top string, planned checkout) error {
	r.notes = nil
	for _, p := range r.shipment.last().parts() {
		l := &landing{Top: filepath.Join(top, string(p.Path))}
		r.journal.Landings = append(r.journal.Landings, l)
		c, err := planned, error(nil)
		if l.Top != planned.Top {
			c, err = r.provide(ctx, tree.Tree{Top: top}, p, l)
		}
		if err == nil {
			err = r.land(ctx, c, p, l)
		}
		if obstacle, ok := errors.AsType[swap.Obstacle](err); ok && p.Path != "" {
			return swap.Obstaclef("in %s, %s", tree.Show(p.Path), obstacle)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// provide opens the checkout for a part under top, and makes it if there is none.
func (r *restore) provide(ctx context.Context, top tree.Tree, p part, l *landing) (c checkout, err error) {
	fresh := l.Top == r.journal.Plan.Fresh
	if fresh {
		err = r.journal.ownFresh()
	} else if p.Path != "" && top.Mkdir(p.Path, fs.ModePerm) != nil {
		err = swap.Obstacle("a file stands in the repository's place")
	}
	switch {
	case err != nil:
	case r.journal.Plan.Repository == nil:
		err = durable.MkdirAll(l.Top)
	case fresh && r.journal.Plan.Checkout == "":
		_, err = r.openStore(ctx, p)
	case fresh && (!r.journal.Kept || !git.HasRepository(l.Top)):
		err = r.addWorktree(ctx, p)
	case l.Top == r.journal.Plan.Plain && git.HasRepository(l.Top):
		err = swap.Obstacle("it became a git repository during the move")
	case !git.HasRepository(l.Top) && (p.Path != "" || l.Top == r.journal.Plan.Plain):
		if err = r.checkCover(ctx, top, p); err == nil {
			err = r.addRepository(ctx, top, p, l)
		}
	}
	if err != nil {
		return c, err
	}
	if c, err = r.journal.host.reopen(ctx, l.Top, r.journal.Plan.Repository == nil); errors.Is(err, git.ErrNoRepository) {
		return c, swap.Obstacle("its .git is damaged")
	} else if err == nil && p.Repository != nil && c.Format != p.Repository.Format {
		return c, swap.Obstacle("it is another repository")
	}
	return c, err
}

// addWorktree makes a clean, detached worktree in the plan's fresh folder.
func (r *restore) addWorktree(ctx context.Context, p part) error {
	store, err := r.openStore(ctx, p)
	if err != nil {
		return err
	}
	start := p.Head
	if r.journal.Plan.Untrusted { // agent configuration must start as the person has it
		if start, err = store.repo.Commit(ctx, "HEAD"); err != nil {
			return err
		}
	}
	if err := store.repo.AddWorktree(ctx, r.journal.Plan.Fresh, start); err != nil {
		return err
	}
	crash.Point()
	c, err := r.journal.host.openTop(ctx, r.journal.Plan.Fresh)
	if err != nil {
		return err
	}
	return errors.Join(c.repo.CheckOutHead(ctx), durable.Cached.SyncPath(r.journal.Plan.Workspaces))
}

// addRepository gives the landing's folder a .git that has no files checked out:
// the one that the move has built, or a worktree of the repository that has the history.
func (r *restore) addRepository(ctx context.Context, top tree.Tree, p part, l *landing) (err error) {
	var store checkout
	if p.Linked && r.store(p) == r.store(part{}) {
		store, err = r.journal.host.openTop(ctx, top.Top)
	} else {
		store, err = r.openStore(ctx, p)
	}
	if err != nil {
		return err
	}
	from := store.Top
	if l.Made = true; p.Path != "" && from != tree.Resolve(r.spareDir(p)) {
		l.Store, from = store.Top, r.spareDir(p)
	}
	if err := r.journal.save(); err != nil {
		return err
	}
	if l.Store != "" {
		if err := errors.Join(os.RemoveAll(from), store.repo.AddWorktree(ctx, from, "")); err != nil {
			return err
		}
		worktree, err := r.journal.host.openTop(ctx, from)
		if err != nil {
			return err
		}
		if err := durable.WriteFile(r.journal.markFile(worktree.repo.GitDir), nil); err != nil {
			return err
		}
	}
	if perm := p.modes()["."]; perm != 0 && p.Path != "" {
		err = top.Chmod(p.Path, perm&0o775|0o700)
	}
	if err = errors.Join(err, moveGit(from, l.Top)); err == nil && l.Store != "" {
		err = store.repo.Do(ctx, "worktree", "repair", l.Top)
	}
	return err
}

const movingSuffix = ".baton-moving"

// moveGit moves a .git to another folder, where it appears in one step.
func moveGit(fromTop, toTop string) error {
	from, to := filepath.Join(fromTop, ".git"), filepath.Join(toTop, ".git")
	defer crash.Point()
	err := durable.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	copied := tree.Tree{Top: to + movingSuffix}
	if err := errors.Join(os.RemoveAll(copied.Top), os.CopyFS(copied.Top, os.DirFS(fromTop)), copied.Sync()); err != nil {
		return err
	}
	return errors.Join(durable.Rename(copied.Abs(".git"), to), os.RemoveAll(copied.Top), durable.RemoveAll(fromTop))
}

// land swaps one checkout to its part, or returns an obstacle.
func (r *restore) land(ctx context.Context, c checkout, p part, l *landing) error {
	s, err := r.newSurvey(ctx, c, p, l)
	if err != nil {
		return err
	}
	if c.repo != nil {
		if err := cmp.Or(r.takeObjects(ctx, c.repo, p), r.checkObjects(ctx, c.repo, p)); err != nil {
			return err
		}
	}
	err = s.plan(ctx)
	if obstacle, ok := errors.AsType[swap.Obstacle](err); ok && r.resolve != nil {
		err = r.resolve(ctx, s, obstacle)
	}
	if err != nil {
		return err
	}
	l.Staged = s.staged
	if err := r.apply(ctx, s, l); err != nil {
		return err
	}
	l.Arrival = &state.Arrival{Named: p.Named, Descent: p.Descent, Apart: s.apartNow(), Nested: r.shipment.last().inside(p.Path)}
	l.Arrival.On = s.line()
	if l.Top == r.journal.Plan.Fresh && r.journal.Plan.top() != r.journal.Plan.Fresh {
		l.Arrival.StandsFor = r.standsFor
	}
	if r.notes = append(r.notes, s.notes...); c.repo == nil {
		return nil
	}
	incomplete, err := r.journal.host.awaitHistory(c, p)
	if r.notes = append(r.notes, incomplete...); err != nil || !s.fresh {
		return err
	}
	return r.completeNew(ctx, c, p)
}

// newSurvey locks a checkout, and finds the base for a part that is to land in it.
func (r *restore) newSurvey(ctx context.Context, c checkout, p part, l *landing) (*survey, error) {
	ledger, err := r.journal.locks.take(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &survey{
		at: c, want: p, ledger: ledger, tag: r.journal.Plan.Tag, private: r.journal.state, leaving: r.leaving,
		content:   swap.Content{Blobs: &r.shipment.blobs, Repo: c.repo, Modes: p.modes(), Catalog: r.journal.host.catalog()},
		nested:    tree.SetOf(r.shipment.last().inside(p.Path)),
		fresh:     l.Made || l.Top == r.journal.Plan.Fresh,
		shared:    !r.journal.Plan.Chosen && worksIn(r.inUse, c.Top),
		untrusted: r.journal.Plan.Untrusted,
		lent:      ledger.Lent(r.journal.Plan.Chat, p.Descent),
	}
	if from := cmp.Or(p.Repository, r.journal.Plan.Repository); from != nil {
		s.remotes = from.Remotes
	}
	shared := ledger.Shared(p.Descent)
	switch {
	case ledger.Descent.Covers(p.ID): // a sibling has brought this state, or a later one
		s.base = &p.Named
	case p.Base != nil && p.Base.ID.Time > shared.Time && ledger.Descent.Covers(p.Base.ID) && p.Descent.Covers(p.Base.ID):
		s.base = p.Base
	case shared == state.ID{}:
		s.base = loadReleasedDeparture(r.journal.host.releasedDeparture(r.journal.Plan.Chat, c.Top), p)
		s.lent = s.base != nil
	default:
		s.base, err = ledger.Load(shared)
	}
	return s, err
}

// apply journals a planned swap and carries it out.
func (r *restore) apply(ctx context.Context, s *survey, l *landing) error {
	if s.swap.Empty() && len(s.held) == 0 {
		return nil
	}
	files := make([]swap.File, len(s.held))
	for i, h := range s.held {
		files[i] = h.File
	}
	if err := durable.Cached.MkdirAll(r.journal.state); err != nil {
		return err
	}
	heldAt, err := s.swap.Prepare(ctx, s.content, files)
	if err != nil {
		return errors.Join(err, s.swap.Tidy(s.at.repo))
	}
	for i, h := range s.held {
		h.File, h.At = files[i], heldAt[i]
		r.journal.Held = append(r.journal.Held, h)
	}
	l.Swap = s.swap
	if err := r.journal.save(); err != nil {
		return err
	}
	if err := s.swap.LockIndex(ctx, s.at.repo); err != nil {
		l.Swap = nil // there is nothing to revert, which would need the lock too
		return errors.Join(err, r.journal.save(), s.swap.Tidy(s.at.repo))
	}
	return s.swap.Apply(ctx, s.at.repo, s.indexStamp)
}

// completeNew gives a checkout that the move has made the source's permissions,
// and its idea of where the upstream is.
func (r *restore) completeNew(ctx context.Context, c checkout, p part) error {
	if c.Top == r.journal.Plan.Fresh { // git checked its files out
		for _, m := range p.Modes {
			if info, err := os.Lstat(c.Abs(m.Path)); err == nil && m.Path.Valid() {
				_ = c.Chmod(m.Path, info.Mode().Perm()&(m.Perm|0o700)) // the folder around them is private anyway
			}
		}
	}
	up := p.Upstream
	branch, ok := strings.CutPrefix(up.Merge, git.Heads)
	if !ok || up.Commit == "" || c.repo.Config["remote."+up.Remote+".url"] == "" || c.repo.GitDir != c.repo.Common {
		return nil
	}
	return c.repo.Do(ctx, "update-ref", "refs/remotes/"+up.Remote+"/"+branch, up.Commit+"^{commit}")
}

// conclude journals the result of a restore under top. Why is what kept it from the planned folder.
func (r *restore) conclude(top string, why swap.Obstacle) error {
	p, result := r.journal.Plan, Result{Dir: top, Held: heldNames(r.journal.Held)}
	// The chat's folder may be empty or ignored, and so not have come along.
	if sub, _ := tree.Within(p.top(), p.Dir); (tree.Tree{Top: top}).Mkdir(sub, fs.ModePerm) == nil {
		result.Dir = filepath.Join(top, string(sub))
	}
	kind, age := "worktree", "a new"
	if p.Repository == nil {
		kind = "folder"
	} else if p.Checkout == "" {
		kind = "clone"
	}
	if top != p.Fresh {
		age = "an earlier"
	}
	where := fmt.Sprintf("work is in %s %s, %s.", age, kind, tree.Show(top))
	switch {
	case p.Spared != "":
		result.Notes = []string{tree.Show(p.Spared) + " was left as it is, because the chat's shallow history does not reach back to it. The chat's " + where}
	case why != "" && kind == "worktree":
		where += " `baton merge` joins the two."
		fallthrough
	case why != "":
		result.Notes = []string{fmt.Sprintf("%s was left as it is, because %s. The chat's %s", tree.Show(p.top()), why, where)}
	case top == p.Fresh && kind == "clone":
		result.Notes = []string{"No checkout of the repository was found, so the chat's " + where}
	case top != p.top() || top == p.Fresh:
		result.Notes = []string{"The chat's " + where}
	}
	result.Notes = slices.Concat(result.Notes, r.lost, r.notes, r.journal.savedNotes())
	r.journal.Result = &result
	return r.journal.cache() // the record in Baton's home that the chat has landed follows
}
