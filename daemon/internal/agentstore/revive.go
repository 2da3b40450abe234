package agentstore

import (
	"bytes"
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"baton/daemon/protocol"
)

// NeedsExporter reports whether an export without a scratch folder has nothing of a chat.
func NeedsExporter(family string) bool { return layouts[family] == &openCode }

// ExportAside lists the memory that [Store.SetAside] put in aside. It has no files if there is none.
func ExportAside(ctx context.Context, store Store, chat Chat, aside string) (export Export, err error) {
	switch s := store.(type) {
	case *openCodeStore:
		return s.exportAside(chat, aside)
	case *codexStore:
		export, err = newCodexStore(aside, s.argv, s.files.env).Export(ctx, chat, "")
	case *fileStore:
		var items []item
		items, _, err = s.layout.list(treeAt(aside), chat.ID, s.likelyProject(chat.Cwd))
		export.add(s.layout, items)
	}
	if err == nil && len(export.Files) > 0 {
		export.Origin, err = originFormat.Load(filepath.Join(aside, originFile))
	}
	return export, err
}

func (s *openCodeStore) exportAside(chat Chat, aside string) (Export, error) {
	export := Export{Origin: Origin{Dir: s.outputs, Cwd: resolved(chat.Cwd)}}
	files, err := os.ReadDir(aside)
	var items []item
	for _, file := range files {
		it := item{part: openCodeSubagent, rel: path.Join(chat.ID, file.Name()), local: filepath.Join(aside, file.Name())}
		if id := strings.TrimSuffix(file.Name(), ".json"); id == chat.ID {
			it.part, it.rel = openCode.transcript(), file.Name()
		} else if openCodeID.FindString(id) != id {
			continue
		}
		if _, err := it.measure(); err != nil {
			return export, err
		}
		items = append(items, it)
	}
	export.add(&openCode, items)
	return export, unlessAbsent(err)
}

// Reissue copies a chat's memory into bundle under a new id, which it returns, so
// that one store can hold both the copy and the original. The id may be untrusted.
func Reissue(family, id string, files []protocol.BundleFile, bundle string) (string, error) {
	l, ok := layouts[family]
	if !ok || l.checkID(id) != nil {
		return "", nil
	}
	inName, inRecord := renewer(l, id, files)
	for _, f := range files {
		if !Owns(family, id, f.Path) {
			continue
		}
		it := item{rel: f.Path, local: f.Local, size: f.Size}
		if path.Ext(f.Path) == ".json" && f.Path != sharedPath {
			it.rel += "l" // so that it is edited line by line too
		}
		if _, err := writeItem(filepath.Join(bundle, inName(f.Path)), it, edit{record: inRecord}); err != nil {
			return "", err
		}
	}
	return inName(id), nil
}

var (
	anyUUID          = regexp.MustCompile(strings.Trim(uuidPattern.String(), "^$"))
	openCodeID       = regexp.MustCompile(`(?:ses|msg|prt)_[0-9A-Za-z]{26}`)
	quotedOpenCodeID = regexp.MustCompile(`"` + openCodeID.String() + `"`)
)

// renewer returns what replaces a chat's ids in a file's name, and in a record.
func renewer(l *layout, id string, files []protocol.BundleFile) (inName func(string) string, inRecord func([]byte) []byte) {
	fresh := uuid.NewString()
	// Codex and OpenCode sort by the start of an id, and Codex counts bytes.
	newEnd := func(old string) string { return old[:len(old)-8] + fresh[:8] }
	pairs := []string{id, fresh}
	switch l {
	case &openCode: // one database has every chat's messages and their parts, each by its id
		return func(name string) string { return openCodeID.ReplaceAllStringFunc(name, newEnd) },
			func(record []byte) []byte {
				return quotedOpenCodeID.ReplaceAllFunc(record, func(old []byte) []byte { return []byte(newEnd(string(old[:len(old)-1])) + `"`) })
			}
	case &codex: // each subagent is a thread of its own
		pairs = []string{id, newEnd(id)}
		for _, f := range files {
			for _, thread := range anyUUID.FindAllString(f.Path, -1) {
				pairs = append(pairs, thread, newEnd(thread))
			}
		}
	case &gemini:
		pairs = append(pairs, "-"+id[:8]+".jsonl", "-"+fresh[:8]+".jsonl")
	}
	ids, sealed := strings.NewReplacer(pairs...), []byte(l.edit(id, Origin{}, Origin{}).sealed)
	return ids.Replace, func(record []byte) (renewed []byte) {
		for len(record) > 0 {
			start, end := sealedSpan(record, sealed)
			renewed = append(append(renewed, ids.Replace(string(record[:start]))...), record[start:end]...)
			record = record[end:]
		}
		return renewed
	}
}

// sealedSpan returns where the first JSON string that opener begins lies in a record, or its end twice.
func sealedSpan(record, opener []byte) (start, end int) {
	if start = bytes.Index(record, opener); start < 0 || len(opener) == 0 {
		return len(record), len(record)
	}
	for end = start + len(opener); end < len(record) && record[end] != '"'; end++ {
		if record[end] == '\\' {
			end++
		}
	}
	return start, min(end, len(record))
}
