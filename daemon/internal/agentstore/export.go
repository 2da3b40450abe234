package agentstore

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A fileStore is the store of an agent that keeps each chat in files of its own.
type fileStore struct {
	layout *layout
	root   string
	env    []string
}

// A tree says under which root a part's files are: a store, a bundle and a
// set-aside folder hold the same paths under different roots.
type tree func(part) string

func treeAt(root string) tree { return func(part) string { return root } }

func (l *layout) bundleTree(bundle string) tree {
	return func(p part) string { return filepath.Join(bundle, l.bundleDir(p)) }
}

// An item is one file of a chat.
type item struct {
	part  part
	top   string // the part's own path
	rel   string // top, or a file under it
	local string
	size  int64
}

// landed returns the item under the names that it has once it has arrived.
func (it item) landed(id, project string) item {
	inside := strings.TrimPrefix(it.rel, it.top)
	if it.part.landsAs != nil {
		it.part = *it.part.landsAs
		it.top = path.Join(it.part.names(id)...)
	}
	it.top = it.part.under(project, it.top)
	it.rel = it.top + inside
	return it
}

// isJournal reports whether the file is a sequence of JSON lines.
func (it item) isJournal() bool { return path.Ext(it.rel) == ".jsonl" }

func (s *fileStore) Export(ctx context.Context, chat Chat, scratch string) (Export, error) {
	if err := s.layout.checkID(chat.ID); err != nil {
		return Export{}, err
	}
	if scratch != "" && s.layout.mend != nil {
		if err := s.layout.mend(s, chat); err != nil {
			return Export{}, err
		}
	}
	items, warnings, err := s.layout.list(treeAt(s.root), chat.ID, s.likelyProject(chat.Cwd))
	if err != nil {
		return Export{}, err
	}
	export := Export{Origin: Origin{Cwd: resolved(chat.Cwd)}}
	export.warn(warnings...)
	if len(items) == 0 {
		return export, nil
	}
	export.Origin = s.origin(items[0].rel, export.Origin.Cwd)
	if s.layout.screen != nil {
		var left []string
		if items, left, err = s.layout.screen(ctx, s, chat, items); err != nil {
			return Export{}, err
		}
		export.LeftBehind = append(export.LeftBehind, left...)
	}
	if scratch != "" && s.layout.leaves != nil {
		left, err := s.layout.leaves(chat.ID, items[0], export.Origin)
		if err != nil {
			return Export{}, err
		}
		export.LeftBehind = append(export.LeftBehind, left...)
	}
	if scratch != "" {
		if err := s.exportShared(&export, items[0].local, scratch); err != nil {
			return Export{}, err
		}
	}
	export.add(s.layout, items)
	return export, nil
}

// add lists items under their paths in a bundle, and sorts all the files.
func (e *Export) add(l *layout, items []item) {
	for _, it := range items {
		e.Files = append(e.Files, protocol.BundleFile{Path: path.Join(l.bundleDir(it.part), it.rel), Local: it.local, Size: it.size})
	}
	slices.SortFunc(e.Files, func(a, b protocol.BundleFile) int { return strings.Compare(a.Path, b.Path) })
}

// warn adds warnings. One about a skipped file goes to LeftBehind instead.
func (e *Export) warn(warnings ...Warning) {
	for _, w := range warnings {
		if w.Kind == Skipped {
			e.LeftBehind = append(e.LeftBehind, w.Text)
		} else {
			e.Warnings = append(e.Warnings, w)
		}
	}
}

// likelyProject returns the project of a folder that may no longer exist.
func (s *fileStore) likelyProject(cwd string) string {
	if s.layout.project == nil {
		return ""
	}
	project, _ := s.layout.project(s, resolved(cwd)) // only a preference among copies
	return project
}

// origin says where this machine keeps the chat with that transcript and folder.
func (s *fileStore) origin(transcript, cwd string) Origin {
	return Origin{Dir: s.layout.projectDir(s.root, transcript), Cwd: cwd, Memory: s.memoryDir(cwd)}
}

// resolved returns dir without symlinks, or as it is if it is gone.
func resolved(dir string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target
	}
	return dir
}

// list returns the files of one copy of a chat, the transcript first, or a
// Missing warning. Of several copies it takes the one that the agent would:
// that of the preferred project, else the newest.
func (l *layout) list(t tree, id, preferred string) (items []item, warnings []Warning, err error) {
	transcript, err := l.pickTranscript(t(l.transcript()), id, preferred)
	if err != nil {
		return nil, nil, err
	} else if transcript == "" {
		return nil, []Warning{l.missing()}, nil
	}
	for _, p := range l.parts {
		top := transcript
		if p.folder {
			top = p.under(l.projectOf(transcript), path.Join(p.names(id)...))
		}
		found, more, err := l.walk(t(p), id, p, top)
		if err != nil {
			return nil, nil, err
		}
		items, warnings = append(items, found...), append(warnings, more...)
		if len(items) == 0 || items[0].size == 0 {
			return nil, append(warnings, l.missing()), nil
		}
	}
	if l.vet == nil {
		return items, warnings, nil
	}
	head, err := readHead(items[0].local, headerSize)
	if err != nil {
		return nil, nil, err
	}
	more, err := l.vet(head)
	return items, append(warnings, more...), err
}

func (l *layout) missing() Warning {
	return warnf(Missing, "%s's own memory of this chat was not found", l.name)
}

func (l *layout) torn(rel string, size int64) Warning {
	return warnf(Torn, "%s's %q ends in a half-written record of %d bytes, which stayed behind", l.name, rel, size)
}

// walk returns the plain files of the part that is at top.
func (l *layout) walk(root, id string, p part, top string) (items []item, warnings []Warning, err error) {
	type entry struct {
		item
		plain, gone bool
		torn        int64
	}
	var found []entry
	start := filepath.Join(root, top)
	err = filepath.WalkDir(start, func(local string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return unlessAbsent(err) // a live agent removes files as it goes
		}
		it := item{part: p, top: top, rel: top + strings.TrimPrefix(local, start), local: local}
		found = append(found, entry{item: it, plain: d.Type().IsRegular()})
		return nil
	})
	err = cmp.Or(err, wait.Each(len(found), func(i int) (err error) {
		e := &found[i]
		if e.plain = e.plain && validPath(e.rel) && p.matches(id, e.rel); e.plain {
			e.torn, err = e.measure()
		}
		e.gone = absent(err)
		return unlessAbsent(err)
	}))
	items = make([]item, 0, len(found))
	for _, e := range found {
		if !e.plain {
			warnings = append(warnings, warnf(Skipped, "%s's %q, which is not a plain file", l.name, e.rel))
		} else if !e.gone {
			items = append(items, e.item)
		}
		if e.torn > 0 {
			warnings = append(warnings, l.torn(e.rel, e.torn))
		}
	}
	return items, warnings, err
}

func (l *layout) pickTranscript(root, id, preferred string) (string, error) {
	copies, err := l.copies(root, id, l.transcript())
	if err != nil {
		return "", err
	}
	var best string
	var bestRank [2]int64
	for _, rel := range copies {
		info, err := os.Lstat(filepath.Join(root, rel))
		if absent(err) || err == nil && info.IsDir() {
			continue
		} else if err != nil {
			return "", err
		}
		rank := [2]int64{0, info.ModTime().UnixNano()}
		if l.projectOf(rel) == preferred {
			rank[0] = 1
		}
		if best == "" || slices.Compare(rank[:], bestRank[:]) > 0 {
			best, bestRank = rel, rank
		}
	}
	return best, nil
}

// copies returns every place under root that holds this part of the chat.
func (l *layout) copies(root, id string, p part) ([]string, error) {
	if l.locate != nil && !p.folder {
		rel, err := l.locate(root, id)
		if rel == "" {
			return nil, err
		}
		return []string{rel}, err
	}
	named, err := glob(root, p.names(id))
	if err != nil || p.folder || l.isChat == nil {
		return named, err
	}
	var copies []string
	for _, rel := range named {
		head, err := readHead(filepath.Join(root, rel), peekSize)
		if unlessAbsent(err) != nil {
			return nil, err
		}
		if l.isChat(head, id) {
			copies = append(copies, rel)
		}
	}
	return copies, nil
}

// measure sets the item's size, and returns how much of a journal follows its
// last whole line.
func (it *item) measure() (torn int64, err error) {
	info, err := os.Lstat(it.local)
	if err != nil {
		return 0, err
	}
	it.size = info.Size()
	if !it.isJournal() {
		return 0, nil
	}
	f, err := os.Open(it.local)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if it.size, err = afterLast(f, info.Size(), '\n'); err != nil {
		return 0, err
	}
	return info.Size() - it.size, nil
}
