package registry

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// NewChat makes an empty chat.
func (g *Registry) NewChat(r *chat.Call, p protocol.NewParams) (result protocol.SessionResult, err error) {
	top, inner := p.NewOptions, p.Meta.Acpmux
	if preset := cmp.Or(inner.Preset, top.Preset); preset != "" {
		return result, protocol.Invalidf("there is no preset %.80q, since Baton has none: name a harness, a model and a policy instead", preset)
	}
	cfg, err := g.harnesses.Config()
	if err != nil {
		return result, err
	}
	m := bundle.Chat{
		Name: cmp.Or(inner.Name, top.Name), Harness: cmp.Or(inner.Harness, top.Harness, cfg.DefaultHarness), Cwd: p.Cwd,
		RemoteOrigin: r.Client.IsRemote(),
	}
	if m.Policy, err = cmp.Or(inner.Policy, top.Policy).Canonical(); err != nil {
		return result, err
	}
	if g.harnesses.Widens(m.Policy, m.Harness) {
		if err := r.RequirePerson("start a chat with a wider policy than the default"); err != nil {
			return result, err
		}
	}
	h := cfg.Harnesses[m.Harness]
	if model := cmp.Or(inner.Model, top.Model, h.Model); model != "" {
		m.Set(agent.CategoryModel, rawjson.Must(model))
	}
	if effort := cmp.Or(inner.Effort, top.Effort, h.Effort); effort != "" {
		m.Set(agent.CategoryEffort, rawjson.Must(effort))
	}
	c, err := g.create(r, m, m.Cwd, nil)
	if err != nil {
		return result, err
	}
	return c.SessionResult(), nil
}

// Fork makes a chat that goes on from another's conversation.
func (g *Registry) Fork(c *chat.Chat, r *chat.Call, p protocol.ForkParams) (protocol.SessionResult, error) {
	parent, err := c.AsParent(r.Context())
	if err != nil {
		return protocol.SessionResult{}, err
	}
	m := parent.About
	m.Cwd, m.Name = cmp.Or(p.Cwd, m.Cwd), cmp.Or(p.Meta.Acpmux.Name, p.Name)
	if m.Name == r.SessionKey() && p.SessionID == "" {
		m.Name = "" // it named the parent
	}
	m.ParentID, m.ForkSeq, m.AgentSessionID, m.Epoch, m.Revived = c.ID(), &parent.History.LastSeq, "", 0, nil
	if !r.Client.IsPerson() {
		g.harnesses.Narrow(&m)
	}
	m.MoveFrom(parent.About.Cwd)
	child, err := g.create(r, m, parent.About.Name+"-fork", parent)
	if err != nil {
		return protocol.SessionResult{}, err
	}
	c.NoteFork(child.ID())
	return child.SessionResult(), nil
}

// Adoptable lists the chats of the agents' own CLIs that no chat here has adopted.
func (g *Registry) Adoptable(r *chat.Call, p protocol.AdoptableParams) ([]protocol.AgentChat, error) {
	taken := map[string]bool{}
	for _, l := range g.listings() {
		taken[l.get("agentSessionId").Str] = true
	}
	return g.harnesses.Adoptable(r.Context(), p, taken)
}

// Adopt makes a chat of one that was begun in an agent's own CLI.
func (g *Registry) Adopt(r *chat.Call, p protocol.AdoptParams) (protocol.Summary, error) {
	cfg, err := g.harnesses.Config()
	if err != nil {
		return protocol.Summary{}, err
	}
	if p.AgentSessionID == "" || p.Harness == "" && p.Family == "" {
		return protocol.Summary{}, protocol.Invalidf("adopt needs agentSessionId, and a family or a harness")
	}
	m := bundle.Chat{
		Name: p.Name, Harness: cmp.Or(p.Harness, cfg.OfFamily(p.Family)), Cwd: p.Cwd, AgentSessionID: p.AgentSessionID,
	}
	defer g.home.Lock("agent/" + p.AgentSessionID)()
	if owner, ok := g.OwnerOf(cfg.Harnesses[m.Harness].Family, p.AgentSessionID, ""); ok {
		return protocol.Summary{}, protocol.Invalidf("that is already the chat %s here: use `baton attach %[1]s`", owner)
	}
	c, err := g.create(r, m, m.Cwd, nil)
	if err != nil {
		return protocol.Summary{}, err
	}
	return c.Summary(), nil
}

// ForUI returns the chat of a session that the agent's own UI has open, and makes one if there is none.
func (g *Registry) ForUI(ctx context.Context, harness string, theirs agentstore.Chat, name string) (c *chat.Chat, made bool, err error) {
	cfg, err := g.harnesses.Config()
	if err != nil {
		return nil, false, err
	}
	defer g.home.Lock("agent/" + theirs.ID)()
	if owner, ok := g.OwnerOf(cfg.Harnesses[harness].Family, theirs.ID, ""); ok {
		c, err = g.Resolve(owner)
		return c, false, err
	}
	m := bundle.Chat{Harness: harness, Cwd: theirs.Cwd, AgentSessionID: theirs.ID}
	if c, err = g.enter(m, name, func(m bundle.Chat) (*chat.Chat, error) { return chat.CreateForUI(ctx, g.host, m) }); err == nil {
		c.Readers.Introduce(protocol.KindCreated)
	}
	return c, err == nil, err
}

// create makes a chat and starts its agent. Nobody sees the chat unless that succeeds.
func (g *Registry) create(r *chat.Call, m bundle.Chat, suggestedName string, parent *chat.Parent) (*chat.Chat, error) {
	c, err := g.enter(m, suggestedName, func(m bundle.Chat) (*chat.Chat, error) { return chat.Create(r, g.host, m, parent) })
	if err == nil {
		c.Readers.Introduce(protocol.KindCreated, r.Client)
	}
	return c, err
}

// enter gives a new chat its id and name, has create make it, and lists it.
func (g *Registry) enter(m bundle.Chat, suggestedName string, create func(bundle.Chat) (*chat.Chat, error)) (*chat.Chat, error) {
	cfg, err := g.harnesses.Config()
	if err != nil {
		return nil, err
	}
	h, err := cfg.Harness(m.Harness)
	if err != nil {
		return nil, protocol.Invalidf("%v", err)
	}
	if !home.IsFolder(m.Cwd) {
		return nil, chat.MissingFolder(m.Cwd)
	}
	m.ID, m.Family, m.CreatedAt, m.Cwd = uuid.Must(uuid.NewV7()).String(), h.Family, time.Now().UnixMilli(), filepath.Clean(m.Cwd)
	name, release, err := g.Reserve(m.ID, m.Name, suggestedName)
	if err != nil {
		return nil, err
	}
	defer release()
	m.Name = name
	c, err := create(m)
	if err != nil {
		return nil, err
	}
	g.add(c, name)
	return c, nil
}
