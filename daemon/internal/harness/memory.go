package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"baton/daemon/config"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// StoreOf returns where a harness's agent keeps its memory, or nil if that is unknown.
func (s *Set) StoreOf(h config.Harness) (agentstore.Store, error) {
	store, err := agentstore.Open(h.Family, h.Argv, append(s.EnvOf(h), s.AgentMark())) // or its programs would look like rivals
	if errors.Is(err, agentstore.ErrNoStore) {
		return nil, nil
	}
	return store, err
}

// StoreFor is [Set.StoreOf] for a harness that may have left the configuration.
func (s *Set) StoreFor(harness, family string) (agentstore.Store, error) {
	h, err := s.harnessOf(harness, family)
	if err != nil {
		return nil, err
	}
	return s.StoreOf(h)
}

// WatchOf follows one chat in the store of a harness's agent. It returns nil if it cannot.
func (s *Set) WatchOf(h config.Harness, chat agentstore.Chat) *agentstore.Watch {
	w, err := agentstore.OpenWatch(h.Family, h.Argv, s.EnvOf(h), chat)
	if err != nil {
		return nil
	}
	return w
}

// WatchFor is [Set.WatchOf] for a harness that may have left the configuration.
func (s *Set) WatchFor(harness, family string, chat agentstore.Chat) *agentstore.Watch {
	h, err := s.harnessOf(harness, family)
	if err != nil {
		return nil // no agent starts either
	}
	return s.WatchOf(h, chat)
}

// ExportMemory lists the agent's memory of a chat. Given a scratch folder, it may run the
// agent's own exporter. That there is no memory is worth a warning only if one is expected.
func (s *Set) ExportMemory(m bundle.Chat, scratch string, expected bool) (memory agentstore.Export, warnings []string, err error) {
	store, err := s.StoreFor(m.Harness, m.Family)
	if err != nil || m.AgentSessionID == "" {
		return memory, nil, err
	}
	if store != nil {
		memory, err = store.Export(s.Home.Ctx, m.Memory(), scratch)
	}
	if store == nil || errors.Is(err, agentstore.ErrBadID) {
		if expected {
			warnings = []string{fmt.Sprintf("Baton does not know where %q keeps its memory; if it cannot load the chat there, it gets the end of the transcript",
				m.Harness)}
		}
		return memory, warnings, nil
	}
	return memory, WarningTexts(memory.Warnings, expected), err
}

// WarningTexts returns the texts of warnings, but not that a memory is missing unless it was expected.
func WarningTexts(warnings []agentstore.Warning, expected bool) (texts []string) {
	for _, w := range warnings {
		if expected || w.Kind != agentstore.Missing {
			texts = append(texts, w.Text)
		}
	}
	return texts
}

// Adoptable lists the chats in the agents' own stores, but for those with the ids in taken.
func (s *Set) Adoptable(ctx context.Context, p protocol.AdoptableParams, taken map[string]bool) ([]protocol.AgentChat, error) {
	cfg, err := s.Config()
	if err != nil {
		return nil, err
	}
	chats := []protocol.AgentChat{}
	// Harnesses can share a store. The one that is preferred for a family comes first.
	names := slices.DeleteFunc(cfg.Names(), func(name string) bool { return name == cfg.DefaultHarness })
	var unreadable error
	for _, name := range slices.Insert(names, 0, cfg.DefaultHarness) {
		h := cfg.Harnesses[name]
		catalog, err := agentstore.OpenCatalog(h.Family, h.Argv, s.EnvOf(h))
		if errors.Is(err, agentstore.ErrNoStore) {
			continue
		} else if err != nil {
			return nil, err
		}
		found, err := search(ctx, catalog, p)
		if errors.Is(err, agentstore.ErrAmbiguous) {
			return nil, protocol.Invalidf("%v", err)
		} else if err != nil { // one broken agent does not hide the chats of the others
			s.Home.Warn("cannot list an agent's chats", err)
			unreadable = protocol.Invalidf("cannot list the chats of %s: %v", name, err)
			continue
		}
		for _, f := range found {
			if !taken[f.ID] {
				taken[f.ID] = true
				chats = append(chats, protocol.AgentChat{
					ID: f.ID, Harness: name, Cwd: f.Cwd, Title: f.Title, UpdatedAt: f.Updated.UnixMilli(),
				})
			}
		}
	}
	if len(chats) == 0 && unreadable != nil {
		return nil, unreadable
	}
	slices.SortStableFunc(chats, func(a, b protocol.AgentChat) int { return cmp.Compare(b.UpdatedAt, a.UpdatedAt) })
	return chats, nil
}

func search(ctx context.Context, catalog *agentstore.Catalog, p protocol.AdoptableParams) ([]agentstore.Found, error) {
	if p.Recent > 0 {
		return catalog.Recent(ctx, p.Recent)
	} else if p.ID == "" {
		return catalog.List(ctx, p.Cwd)
	}
	found, err := catalog.Find(ctx, p.ID)
	if errors.Is(err, agentstore.ErrNotFound) || errors.Is(err, agentstore.ErrBadID) {
		return nil, nil
	}
	return []agentstore.Found{found}, err
}

// CheckAdoptable refuses a chat that the agent does not have whole.
func (s *Set) CheckAdoptable(ctx context.Context, h config.Harness, theirs agentstore.Chat) error {
	catalog, err := agentstore.OpenCatalog(h.Family, h.Argv, s.EnvOf(h))
	if errors.Is(err, agentstore.ErrNoStore) {
		return nil
	} else if err != nil {
		return err
	}
	return catalog.Check(ctx, theirs)
}
