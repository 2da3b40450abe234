package registry

import (
	"path/filepath"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A claimedChat is a chat that is about to be relocated.
type claimedChat struct {
	chat  *chat.Chat
	claim *chat.Claim
	sub   string // its folder, relative to the one that is relocated
}

// HoldFolder keeps the chats in a folder at rest until the caller hangs up or relocates them.
func (g *Registry) HoldFolder(r *chat.Call, p protocol.RelocateParams) ([]protocol.Summary, error) {
	return g.withChatsIn(r, p, func(cc claimedChat) error {
		cc.claim.KeepFor(r.Context())
		return nil
	})
}

// Relocate takes the chats in a folder to another.
func (g *Registry) Relocate(r *chat.Call, p protocol.RelocateParams) ([]protocol.Summary, error) {
	return g.withChatsIn(r, p, func(cc claimedChat) error {
		cwd := filepath.Join(p.To, cc.sub)
		if !home.IsFolder(cwd) {
			cwd = filepath.Clean(p.To)
		}
		return cc.claim.Relocate(cwd, p.Notes)
	})
}

// withChatsIn brings every chat in a folder to rest, and only then does step with each.
func (g *Registry) withChatsIn(r *chat.Call, p protocol.RelocateParams, step func(claimedChat) error) ([]protocol.Summary, error) {
	if err := r.RequirePerson("change a chat's folder"); err != nil {
		return nil, err
	}
	from, err := filepath.EvalSymlinks(p.From)
	if err != nil || !home.IsFolder(p.From) || !home.IsFolder(p.To) {
		return nil, protocol.Invalidf("from and to must be the absolute paths of folders")
	}
	var claimed []claimedChat
	for _, l := range g.listings() {
		sub, inside := within(from, l.get("cwd").Str)
		if !inside || l.get("movedTo").Exists() {
			continue
		}
		c, err := g.Resolve(l.id)
		if err != nil {
			return nil, err
		}
		// The id is the same each time, so that a relocate joins the claim before it.
		unlock := g.home.LockChat(l.id)
		claim, err := c.Claim("merge-"+l.id, protocol.Place{Cwd: p.To})
		unlock()
		if err != nil {
			return nil, err
		}
		defer claim.Release()
		if s := c.Summary(); s.Turn != nil {
			return nil, protocol.RefusedBusy.Errorf("chat %s is in a turn in that folder: wait for it to end, or stop it in `baton attach %[1]s`", s.Name)
		}
		claimed = append(claimed, claimedChat{c, claim, sub})
	}
	for _, cc := range claimed {
		if err := cc.claim.CatchUp(r.Context()); err != nil {
			return nil, err
		}
		if err := cc.claim.StopAgent(); err != nil {
			return nil, err
		}
	}
	summaries := []protocol.Summary{}
	for _, cc := range claimed {
		if err := step(cc); err != nil {
			return nil, err
		}
		summaries = append(summaries, cc.chat.Summary())
	}
	return summaries, nil
}

// within returns the path of dir in top, whose symlinks are resolved.
func within(top, dir string) (sub string, inside bool) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	sub, err := filepath.Rel(top, dir)
	return sub, err == nil && filepath.IsLocal(sub)
}
