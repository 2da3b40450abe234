package workspacetest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// A route says which chat goes where.
type route struct {
	chat   int
	onward int  // which of the two other machines,
	back   bool // unless it returns to where it came from,
	beside bool // or goes to where a move is unsettled

	noWorkspace bool
	intoShop    bool // with --cwd ~/shop
}

// A transfer is a move under way.
type transfer struct {
	id          string
	chat        *chat
	from        *folder
	to          *machine
	noWorkspace bool
	cwd         string
	calls

	sent    parcel
	told    []string
	dir     string // where it has landed
	landed  bool
	refused bool // for good
}

func (w *world) target(r route) *machine {
	c := w.chats[r.chat]
	switch {
	case r.beside && w.unsettled != nil && w.unsettled.to != c.in.on:
		return w.unsettled.to
	case r.back && c.cameFrom != nil:
		return c.cameFrom
	}
	return w.machines[(slices.Index(w.machines, c.in.on)+1+r.onward)%machineCount]
}

// begin returns the chat's transfer, in which the target has chosen a place.
func (w *world) begin(r route) *transfer {
	c := w.chats[r.chat]
	if w.unsettled != nil && w.unsettled.chat == c {
		settle{}.play(w)
	}
	if c.prepared != nil {
		return c.prepared
	}
	t := &transfer{id: fmt.Sprint("move", w.newID()), chat: c, from: c.in, to: w.target(r)}
	t.noWorkspace = r.noWorkspace && t.to.shop != nil
	options := ""
	if t.noWorkspace {
		options += " --no-workspace"
	}
	// With no files to bring, only a chat from ~/shop is sure to find a folder.
	if t.to.shop != nil && (r.intoShop || t.noWorkspace && t.from != t.from.on.shop) {
		t.cwd = t.to.shop.dir
		options += " --cwd ~/shop"
	}
	w.say("baton move %s --to %s%s, from %v", c.name, t.to.name, options, t.from)
	w.must(w.check(t))
	c.prepared = t
	return t
}

// prepare sends the bulk of a move while its chat is live.
type prepare struct{ route }

func (p prepare) play(w *world) {
	if t := w.begin(p.route); !t.noWorkspace {
		w.say("    %s: the bulk is sent", t.chat.name)
		w.must(w.sendLive(t))
	}
}

// move takes a chat as far as its fate.
type move struct {
	route
	fate  fate
	point int // at which it crashes
}

type fate int

const (
	lands         fate = iota
	landsUntidied      // the target stops before it has tidied up
	isRefused          // by the daemon, once the work is restored
	crashes
)

var errRefused = errors.New("the daemon refused the chat")

func (m move) play(w *world) {
	if m.fate != lands {
		settle{}.play(w) // the oracle follows one unsettled move at a time
	}
	t := w.begin(m.route)
	t.chat.prepared = nil
	if !t.noWorkspace {
		w.send(t)
	}
	if w.unsettled != nil && (w.unsettled.to == t.to || w.unsettled.to == t.from.on) {
		w.count("move beside an unsettled one")
	}
	before, calm := w.lookAtAll(t.to), !w.inDoubt(t.to)
	switch m.fate {
	case lands, landsUntidied:
		w.must(w.tryToLand(t))
		w.arrive(t)
		if t.noWorkspace && calm {
			w.checkUntouched(t.to, before, "a move with no workspace")
		}
		if m.fate == landsUntidied {
			w.unsettled = t
			return
		}
		w.must(w.done(t))
	case isRefused:
		w.say("    %s is refused", t.chat.name)
		w.count("refusal")
		if err := w.restore(t, func(string, []string) error { return errRefused }); !errors.Is(err, errRefused) {
			w.fail("error", "a refused restore returned %v", err)
		}
		w.must(w.undo(t))
		w.checkUntouched(t.to, before, "a refused move")
		w.audit(t.to)
	case crashes:
		w.crash(t, m.point)
		return
	}
	w.letWritersWrite(t.to)
}

func (w *world) send(t *transfer) {
	before, calm := w.lookAtAll(t.from.on), !w.inDoubt(t.from.on)
	leftBehind, err := w.sendRest(t)
	w.must(err)
	if calm {
		w.checkUntouched(t.from.on, before, "a capture")
	}
	if len(leftBehind) > 0 {
		w.say("    left behind: %q", leftBehind)
	}
	t.sent, t.told = w.parcelOf(t.from), leftBehind
}

func (w *world) tryToLand(t *transfer) error {
	return w.restore(t, func(dir string, notes []string) error {
		w.say("    %s lands in %s %q", t.chat.name, dir, notes)
		t.dir, t.landed = dir, true
		t.told = append(t.told, omissions(notes)...)
		return nil
	})
}

// arrive records and judges a landing.
func (w *world) arrive(t *transfer) {
	c, known := t.chat, len(w.folders)
	f := w.folderAt(t.to, t.dir)
	c.in, c.cameFrom, c.was[t.to] = f, t.from.on, f
	switch {
	case t.noWorkspace:
		w.count("landing with no workspace")
		w.audit(t.to)
		return
	case len(w.folders) == known:
		w.count("landing in a folder that was there")
	case isWorktree(f.dir):
		w.count("landing in a new worktree")
	default:
		w.count("landing in a new clone")
	}
	w.checkArrival(t.sent, f, t.told)
	w.audit(t.to, f)
}

func (w *world) crash(t *transfer, point int) {
	w.unsettled = t
	var err error
	if crashAt(point, func() { err = w.tryToLand(t) }) {
		w.say("    %s: %s crashes at point %d of the restore", t.chat.name, t.to.name, point)
		w.count(fmt.Sprintf("crash at point %2d of a restore", point))
	}
	w.must(err)
	if t.landed {
		w.arrive(t)
		return
	}
	// People may now build on what has half arrived, and that is not taken back.
	t.to.dropped.add(t.sent.dropped)
	for _, f := range w.foldersOn(t.to) {
		f.switched = f.seen.branch != t.sent.branch
	}
}

// settle ends the unsettled move, as the target does when it starts again.
type settle struct {
	retry bool // if the move can still land
	point int  // at which the first try to tidy up crashes; 0 for none
}

func (s settle) play(w *world) {
	t := w.unsettled
	if t == nil {
		return
	}
	if s.retry && !t.landed && !t.refused {
		w.count("restore repeated")
		w.must(w.tryToLand(t))
		w.arrive(t)
	}
	end, word := w.undo, "undone"
	if t.landed {
		end, word = w.done, "tidied up"
	}
	if s.point > 0 && crashAt(s.point, func() { w.must(end(t)) }) {
		w.say("    %s: %s crashes at point %d as the move is %s", t.chat.name, t.to.name, s.point, word)
		w.count("crash as a move is " + word)
	}
	w.say("    the move of %s is %s", t.chat.name, word)
	w.must(end(t))
	w.unsettled = nil
	w.audit(t.to)
	w.letWritersWrite(t.to)
}

// decide answers for the daemon whether a move has landed. If not, it never will.
func (w *world) decide(id string) (bool, error) {
	t := w.unsettled
	if t == nil || t.id != id {
		return false, fmt.Errorf("asked about %s, which was settled", id)
	}
	w.say("    Baton asks whether %s has landed: %t", t.chat.name, t.landed)
	t.refused = !t.landed
	return t.landed, nil
}

func (w *world) letWritersWrite(m *machine) {
	for _, p := range slices.Clone(w.writers) {
		if p.in.on == m {
			w.writeThrough(p)
		}
	}
}

// othersOn returns the folders that the other chats have or had on a machine.
func (w *world) othersOn(m *machine, c *chat) (known, inUse []string) {
	for _, other := range w.chats {
		if f := other.was[m]; other != c && f != nil {
			known = append(known, f.dir)
			if other.in == f {
				inUse = append(inUse, f.dir)
			}
		}
	}
	return known, inUse
}

func (w *world) scratch(t *transfer, name string) string { return filepath.Join(w.dir, t.id, name) }
