package agentstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A set-aside folder mirrors the store's root, and records in originFile where
// the chat was when it left.
const originFile = "origin.json"

var originFormat = durable.Format[Origin]{Name: "baton.agent-origin", Version: 1}

func (s *fileStore) SetAside(_ context.Context, chat Chat, aside string) error {
	if s.layout.checkID(chat.ID) != nil {
		return nil // the agent has no such chat
	}
	transcript, err := s.layout.pickTranscript(s.root, chat.ID, s.likelyProject(chat.Cwd))
	if err != nil {
		return err
	}
	if transcript != "" {
		if err := durable.Cached.MkdirAll(aside); err != nil {
			return err
		}
		origin := s.origin(transcript, resolved(chat.Cwd))
		if err := originFormat.SaveAt(durable.Ordered, filepath.Join(aside, originFile), origin); err != nil {
			return err
		}
	}
	return s.retire(chat.ID, aside, nil)
}

// retire moves every file and folder of the chat into aside, except those in keep.
func (s *fileStore) retire(id, aside string, keep []fs.FileInfo) error {
	for _, p := range slices.Concat(s.layout.former, s.layout.parts) {
		copies, err := s.layout.copies(s.root, id, p)
		if err != nil {
			return err
		}
		for _, rel := range copies {
			from := filepath.Join(s.root, rel)
			info, err := os.Lstat(from)
			// Through a symlinked project, one copy has two names.
			if absent(err) || err == nil && slices.ContainsFunc(keep, func(k fs.FileInfo) bool { return os.SameFile(k, info) }) {
				continue
			}
			if err := move(from, filepath.Join(aside, rel), id); err != nil {
				return fmt.Errorf("setting aside %s's copy of the chat: %w", s.layout.name, err)
			}
		}
	}
	return nil
}

func (s *fileStore) Seed(ctx context.Context, id, aside string, from Origin, bundle string) ([]protocol.BundleFile, error) {
	if err := s.layout.checkID(id); err != nil {
		return nil, err
	}
	ours, err := originFormat.Load(filepath.Join(aside, originFile))
	from = s.layout.checked(from)
	if absent(err) || s.layout.project != nil && from.Dir == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	items, _, err := s.layout.list(treeAt(aside), id, ours.project())
	if err != nil {
		return nil, err
	}
	e := s.layout.edit(id, ours, from) // what that machine did when the chat arrived
	var files []protocol.BundleFile
	for _, it := range items {
		if err := ctx.Err(); err != nil {
			return files, err
		}
		it = it.landed(id, from.project())
		name := path.Join(s.layout.bundleDir(it.part), it.rel)
		local := filepath.Join(bundle, name)
		if _, err := writeItem(local, it, e.of(it)); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return files, err
		}
		info, err := os.Stat(local)
		if err != nil {
			return files, err
		}
		files = append(files, protocol.BundleFile{Path: name, Local: local, Size: info.Size()})
	}
	return files, nil
}
