package daemon

import (
	"baton/daemon/internal/chat"
	"baton/daemon/internal/registry"
	"baton/daemon/internal/transfer"
	"baton/daemon/protocol"
)

// movableChats is the registry as package transfer sees it.
type movableChats struct{ *registry.Registry }

func (m movableChats) Get(id string) transfer.Chat {
	if c := m.Registry.Get(id); c != nil {
		return c
	}
	return nil
}

func (m movableChats) Resolve(key string) (transfer.Chat, error) { return m.Registry.Resolve(key) }

func (m movableChats) Replace(id, name string, install func() error) (transfer.Chat, error) {
	return m.Registry.Replace(id, name, install)
}

func (cl *client) begin(r *chat.Call, p protocol.BeginParams) (none protocol.Manifest, err error) {
	c, err := cl.daemon.chats.Find(r.SessionKey())
	switch {
	case err != nil:
		return none, err
	case p.Key != "" && cl.agent:
		return none, protocol.RefusedKey.Errorf("an agent's command cannot freeze a chat with a key, since nobody else could thaw it")
	case cl.agent && c.Summary().UI:
		return none, r.RequirePerson("take a chat from the agent's own UI")
	}
	cl.daemon.transfers.Expire()
	return cl.daemon.transfers.Source.Begin(r.Context(), c, p)
}

func (d *Daemon) importChat(r *chat.Call, p protocol.ImportParams) (protocol.Summary, error) {
	summary, err := d.transfers.Target.LoadBundle(p, r.Client.IsPerson())
	if c := d.chats.Get(summary.SessionID); c != nil {
		c.Readers.Introduce(protocol.KindImported, r.Client)
		summary = c.Summary()
	}
	return summary, err
}

func (d *Daemon) receive(p protocol.ReceiveParams) (protocol.Receive, error) {
	d.transfers.Expire() // which may make room
	return d.transfers.Target.Receive(p)
}

func (d *Daemon) finish(r *chat.Call, p protocol.FinishParams) (protocol.Summary, error) {
	return d.transfers.Target.Finish(p, r.Client.IsPerson())
}
