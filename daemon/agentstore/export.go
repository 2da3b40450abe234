package agentstore

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A fileStore is the store of an agent that keeps each chat in files of its own.
type fileStore struct {
	*layout
	root string
	env  []string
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

// isJournal reports whether the file is a sequence of JSON lines.
func (it item) isJournal() bool { return path.Ext(it.rel) == ".jsonl" }

func (s *fileStore) Export(_ context.Context, chat Chat, _ string) (Export, error) {
	if err := s.checkID(chat.ID); err != nil {
		return Export{}, err
	}
	items, warnings, err := s.list(treeAt(s.root), chat.ID, s.likelyProject(chat.Cwd))
	if err != nil {
		return Export{}, err
	}
	export := Export{Origin: s.origin(chat.Cwd, items), Warnings: warnings}
	for _, it := range items {
		export.Files = append(export.Files, File{path.Join(s.bundleDir(it.part), it.rel), it.local, it.size})
	}
	slices.SortFunc(export.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return export, nil
}

// likelyProject returns the project of a folder that may no longer exist.
func (s *fileStore) likelyProject(cwd string) string {
	if s.project == nil {
		return ""
	}
	project, _ := s.project(s, resolved(cwd)) // only a preference among copies
	return project
}

func (s *fileStore) origin(cwd string, items []item) Origin {
	origin := Origin{Cwd: resolved(cwd)}
	if len(items) > 0 {
		origin.Dir = s.projectDir(s.root, items[0].rel)
	}
	return origin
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
	}
	for _, p := range l.parts {
		top := transcript
		if transcript == "" {
			break
		} else if p.folder {
			top = p.under(l.projectOf(transcript), path.Join(p.names(id)...))
		}
		err := filepath.WalkDir(filepath.Join(t(p), top), func(local string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				it := item{part: p, top: top, rel: top + strings.TrimPrefix(local, filepath.Join(t(p), top)), local: local}
				if !d.Type().IsRegular() || !validPath(it.rel) || !p.matches(id, it.rel) {
					warnings = append(warnings, warnf(Skipped, "%s's %q is not a plain file and stayed behind", l.name, it.rel))
					return nil
				}
				var torn int64
				if torn, err = it.measure(); torn > 0 {
					warnings = append(warnings, warnf(Torn, "%s's %q ends in a half-written record of %d bytes, which stayed behind", l.name, it.rel, torn))
				}
				if err == nil {
					items = append(items, it)
				}
			}
			if absent(err) { // a live agent removes files as it goes
				return nil
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if len(items) == 0 || items[0].rel != transcript || items[0].size == 0 {
		return nil, append(warnings, warnf(Missing, "%s's own memory of this chat was not found", l.name)), nil
	}
	return items, warnings, nil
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
	return glob(root, p.names(id))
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
	if it.size, err = endOfLastLine(f, info.Size()); err != nil {
		return 0, err
	}
	return info.Size() - it.size, nil
}

// endOfLastLine reads backwards from size to the last newline. It gives up at
// a tail longer than any record, and returns size: that file is damaged rather
// than torn, and it is for the target to mend.
func endOfLastLine(f io.ReaderAt, size int64) (int64, error) {
	const longestRecord = 64 << 20
	buf := make([]byte, 4096)
	for end := size; end > 0; {
		if size-end > longestRecord {
			return size, nil
		}
		start := max(end-int64(len(buf)), 0)
		if _, err := f.ReadAt(buf[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(buf[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
		end = start
	}
	return 0, nil
}
