package agentstore

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"baton/daemon/durable"
)

// holdBack is how much of a long journal's end a headstart leaves for later.
// If an agent takes back its last records, only that end is sent again.
const holdBack = 1 << 20

// A Headstart does the work of [Store.Prepare] while a bundle is still arriving,
// so that the rest costs no more than what arrives last. It works in Dir, which
// must be on the bundle's file system, and starts over after a restart.
//
// The bundle's files may only grow, unless [Headstart.Cut] is told. The prepared
// ones may be links to them, so none may change after [Headstart.Prepare].
type Headstart struct {
	Dir string

	route     route
	files     map[string]*begun // by path in the bundle
	importers importers
	server    waitingServer
}

// A route is all that decides what becomes of a chat's files.
type route struct {
	root, id string
	from, to Origin
}

type begun struct {
	path        string // in Dir
	edit        edit   // some remember the records so far
	taken, nuls int64
	written     unix.Timespec // a journal's change time after the last take
}

// errChanged guards the edited copies, which no digest covers and a standby keeps for days.
var errChanged = errors.New("another program has changed a prepared file")

func changeTime(path string) unix.Timespec {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // a file that is gone differs too
	return stat.Ctim
}

// Advance takes in what has arrived. The chat's folder need not exist yet, and
// if the chat lands in another, the work is only wasted.
func (h *Headstart) Advance(ctx context.Context, store Store, chat Chat, from Origin, bundle string) error {
	s, _ := store.(*fileStore)
	if codex, ok := store.(*codexStore); ok {
		s = codex.files
	}
	if s == nil || s.layout.checkID(chat.ID) != nil {
		return nil
	}
	from, chat.Cwd = s.layout.checked(from), resolvedSoFar(chat.Cwd)
	items, _, err := s.layout.list(s.layout.bundleTree(bundle), chat.ID, from.project())
	if err != nil || len(items) == 0 {
		return err
	}
	project := s.likelyProject(chat.Cwd)
	for i, it := range items {
		items[i] = it.landed(chat.ID, project)
	}
	if r := (route{s.root, chat.ID, from, s.origin(items[0].rel, chat.Cwd)}); r != h.route {
		if err := os.RemoveAll(h.Dir); err != nil {
			return err
		}
		h.route, h.files = r, map[string]*begun{}
	}
	return h.takeAll(ctx, s, items, false)
}

// resolvedSoFar returns what dir will resolve to once it has been made.
func resolvedSoFar(dir string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target
	} else if parent := filepath.Dir(dir); parent != dir {
		return filepath.Join(resolvedSoFar(parent), filepath.Base(dir))
	}
	return dir
}

// Cut says that a file of the bundle was cut to size, or with -1 that it was deleted.
func (h *Headstart) Cut(local string, size int64) {
	if b := h.files[local]; b != nil && size < b.taken {
		delete(h.files, local)
		if os.Remove(b.path) != nil {
			h.forget()
		}
	}
}

func (h *Headstart) forget() { h.route, h.files = route{}, nil }

// Prepare is [Store.Prepare].
func (h *Headstart) Prepare(ctx context.Context, store Store, chat Chat, from Origin, bundle string) (Plan, []Warning, error) {
	switch s := store.(type) {
	case *fileStore:
		return s.prepare(ctx, chat, from, bundle, h)
	case *codexStore:
		return s.prepare(ctx, chat, from, bundle, h)
	case *openCodeStore:
		h.importers.start(ctx, s, chat.Cwd, h.Dir) // side by side, if not ahead
		return s.prepare(ctx, chat, from, bundle, h.importers.trial)
	}
	return store.Prepare(ctx, chat, from, bundle)
}

// Activate is [Store.Activate].
func (h *Headstart) Activate(ctx context.Context, store Store, plan Plan, aside string) error {
	switch s := store.(type) {
	case *codexStore:
		return s.activateThrough(ctx, h.server.take(s), plan, aside)
	case *openCodeStore:
		return s.activate(ctx, plan, aside, h.importers.real)
	}
	return store.Activate(ctx, plan, aside)
}

// Expect starts the programs that install a chat in cwd, and waits for those that it is sure
// to need. They end with ctx.
func (h *Headstart) Expect(ctx context.Context, store Store, cwd string) {
	switch s := store.(type) {
	case *codexStore:
		h.server.start(ctx, s)
	case *openCodeStore:
		h.importers.start(ctx, s, cwd, h.Dir)
		h.importers.await(ctx)
	}
}

// Close ends the programs that still wait.
func (h *Headstart) Close() {
	h.importers.end()
	h.server.end()
}

// finish completes the items and moves each part to its name in temps. If that
// cannot be done, as on another file system, it leaves nothing there.
func (h *Headstart) finish(ctx context.Context, s *fileStore, r route, items []item, temps map[string]string) (nuls int64, done bool) {
	defer h.forget()
	if r != h.route || h.takeAll(ctx, s, items, true) != nil || len(h.files) != len(items) {
		return 0, false
	}
	var folders []string
	var err error
	for top, temp := range temps {
		err, folders = errors.Join(err, os.Rename(filepath.Join(h.Dir, top), temp)), append(folders, filepath.Dir(temp))
	}
	if errors.Join(err, durable.Cached.SyncAll(folders)) != nil {
		for _, temp := range temps {
			_ = os.RemoveAll(temp) // what is left makes the plain way fail, with the cause
		}
		return 0, false
	}
	for _, b := range h.files {
		nuls += b.nuls
	}
	return nuls, true
}

// takeAll brings the files in Dir up to date and flushes them, or else forgets them all.
func (h *Headstart) takeAll(ctx context.Context, s *fileStore, items []item, last bool) (err error) {
	defer func() {
		if err != nil {
			h.forget()
		}
	}()
	var changed []string
	var made string // the folder of the last new file
	for i, it := range items {
		b := h.files[it.local]
		if b != nil && it.isJournal() && b.written != changeTime(b.path) {
			return errChanged
		}
		if b != nil && b.taken == it.size && (i > 0 || !last) {
			continue
		}
		if b == nil {
			b = &begun{path: filepath.Join(h.Dir, it.rel)}
			h.files[it.local] = b
			if dir := filepath.Dir(b.path); dir != made {
				made, err = dir, os.MkdirAll(dir, durable.DirMode)
				for ; it.part.folder && dir != filepath.Dir(filepath.Join(h.Dir, it.top)); dir = filepath.Dir(dir) {
					changed = append(changed, dir)
				}
			}
			if err == nil {
				err = b.begin(it)
			}
		}
		if err == nil && it.isJournal() {
			err = b.take(it, s.layout.edit(h.route.id, h.route.from, h.route.to).of(it), last)
			b.written = changeTime(b.path)
		} else {
			b.taken = it.size
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		changed = append(changed, b.path)
	}
	slices.Sort(changed)
	return durable.Cached.SyncAll(slices.Compact(changed))
}

// begin makes an empty file for a journal. Any other file needs no edit, and so no copy.
func (b *begun) begin(it item) error {
	if it.isJournal() {
		return create(b.path, func(*os.File) error { return nil })
	}
	return os.Link(it.local, b.path)
}

// take edits the journal's new records, and the last time adds the trailer.
func (b *begun) take(it item, fresh edit, last bool) error {
	in, err := os.Open(it.local)
	if err != nil {
		return err
	}
	defer in.Close()
	if b.taken == 0 {
		b.edit = fresh
	}
	end, e := it.size, b.edit
	if !last {
		e.trailer = nil
	}
	if !last && end > holdBack {
		// An edit may be resumed only where a record ends. If afterLast has found
		// none, it returns where it began.
		limit := end - end%holdBack
		if end, err = afterLast(in, limit, '\n'); err != nil || end <= b.taken || end == limit && !endsLine(in, end) {
			return err
		}
	}
	if end < b.taken {
		return io.ErrUnexpectedEOF
	}
	out, err := os.OpenFile(b.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	mended := &nulFilter{r: io.NewSectionReader(in, b.taken, end-b.taken)}
	err = e.apply(out, mended, int(min(end-b.taken+1, windowSize)))
	b.taken, b.nuls = end, b.nuls+mended.nuls
	return errors.Join(err, out.Close())
}

func endsLine(f io.ReaderAt, offset int64) bool {
	var last [1]byte
	_, err := f.ReadAt(last[:], offset-1)
	return err == nil && last[0] == '\n'
}
