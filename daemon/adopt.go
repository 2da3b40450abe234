package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

func (d *Daemon) adoptable(r *call, p protocol.AdoptableParams) ([]protocol.AgentChat, error) {
	cfg, err := d.config()
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, l := range d.chats.listings() {
		taken[l.get("agentSessionId").Str] = true
	}
	chats := []protocol.AgentChat{}
	// Harnesses can share a store. The one that is preferred for a family comes first.
	names := slices.DeleteFunc(cfg.Names(), func(name string) bool { return name == cfg.DefaultHarness })
	var unreadable error
	for _, name := range slices.Insert(names, 0, cfg.DefaultHarness) {
		h := cfg.Harnesses[name]
		catalog, err := agentstore.OpenCatalog(h.Family, h.Argv, d.agentEnv(h))
		if errors.Is(err, agentstore.ErrNoStore) {
			continue
		} else if err != nil {
			return nil, err
		}
		found, err := search(r, catalog, p)
		if errors.Is(err, agentstore.ErrAmbiguous) {
			return nil, invalid("%v", err)
		} else if err != nil { // one broken agent does not hide the chats of the others
			d.warn("cannot list an agent's chats", err)
			unreadable = invalid("cannot list the chats of %s: %v", name, err)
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

func search(r *call, catalog *agentstore.Catalog, p protocol.AdoptableParams) ([]agentstore.Found, error) {
	if p.ID == "" {
		return catalog.List(r.ctx(), p.Cwd)
	}
	found, err := catalog.Find(r.ctx(), p.ID)
	if errors.Is(err, agentstore.ErrNotFound) || errors.Is(err, agentstore.ErrBadID) {
		return nil, nil
	}
	return []agentstore.Found{found}, err
}

func (d *Daemon) adopt(r *call, p protocol.AdoptParams) (protocol.Summary, error) {
	cfg, err := d.config()
	if err != nil {
		return protocol.Summary{}, err
	}
	if p.AgentSessionID == "" || p.Harness == "" && p.Family == "" {
		return protocol.Summary{}, invalid("adopt needs agentSessionId, and a family or a harness")
	}
	m := meta{Chat: bundle.Chat{
		Name: p.Name, Harness: cmp.Or(p.Harness, cfg.OfFamily(p.Family)), Cwd: p.Cwd, AgentSessionID: p.AgentSessionID,
	}}
	defer d.busy.lock("agent/" + p.AgentSessionID)()
	if owner, ok := d.ownerOf(cfg.Harnesses[m.Harness].Family, p.AgentSessionID, ""); ok {
		return protocol.Summary{}, invalid("that is already the chat %s here: use `baton attach %[1]s`", owner.name)
	}
	c, err := d.create(r, m, m.Cwd, func(c *chat, run *run, p agent.SessionParams) (agent.Session, error) {
		if err := d.checkAdoptable(run.ctx, run.harness, agentstore.Chat{ID: p.SessionID, Cwd: p.Cwd}); err != nil {
			return agent.Session{}, err
		}
		if !run.hello.CanLoad() {
			return agent.Session{}, invalid("harness %q cannot load a chat, so none can be adopted", m.Harness)
		}
		return c.load(run, p)
	})
	if err != nil {
		return protocol.Summary{}, err
	}
	return c.summary(), nil
}

// ownerOf returns the chat, other than except, whose agent has this session.
func (d *Daemon) ownerOf(family, agentSessionID, except string) (listing, bool) {
	for _, l := range d.chats.listings() {
		if l.id != except && l.get("agentSessionId").Str == agentSessionID && l.get("family").Str == family &&
			!l.get("movedTo").Exists() {
			return l, true
		}
	}
	return listing{}, false
}

// checkAdoptable refuses a chat that the agent does not have whole.
func (d *Daemon) checkAdoptable(ctx context.Context, h config.Harness, theirs agentstore.Chat) error {
	catalog, err := agentstore.OpenCatalog(h.Family, h.Argv, d.agentEnv(h))
	if errors.Is(err, agentstore.ErrNoStore) {
		return nil
	} else if err != nil {
		return err
	}
	return catalog.Check(ctx, theirs)
}
