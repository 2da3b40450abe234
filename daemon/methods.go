package daemon

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/folder"
	"baton/daemon/protocol"
)

func (d *Daemon) status(protocol.Empty) (protocol.DaemonStatus, error) {
	status := protocol.DaemonStatus{
		Version: d.options.Version, PID: os.Getpid(), Socket: d.options.Socket, Home: d.options.Home,
		UserHome: d.home.UserDir, Roots: []string{}, Harnesses: []string{}, Chats: d.chats.Len(),
	}
	if cfg, err := d.harnesses.Config(); err != nil {
		status.ConfigError = err.Error()
	} else {
		status.Roots, status.Harnesses = cfg.Roots, cfg.Names()
	}
	for _, c := range d.chats.Opened() {
		if c.Summary().Turn != nil {
			status.Running++
		}
	}
	return status, nil
}

func (d *Daemon) stopAfterReply(r *chat.Call, _ protocol.Empty) (protocol.Empty, error) {
	r.Request.Defer(func() {
		ctx, cancel := context.WithTimeout(d.home.Ctx, time.Second)
		defer cancel()
		_ = r.Request.Conn.Flush(ctx) // a caller that does not read cannot keep the daemon up
		d.stop()
	})
	return protocol.Empty{}, nil
}

func (d *Daemon) commands(protocol.Empty) (map[string][]string, error) {
	all := map[string][]string{}
	for _, c := range d.chats.Opened() {
		if commands, running := c.Runner.Commands(); running {
			all[c.ID()] = commands
		}
	}
	return all, nil
}

func (d *Daemon) probe(r *chat.Call, p protocol.ProbeParams) (protocol.Empty, error) {
	return d.harnesses.Probe(r.Context(), p)
}

func (cl *client) offer(r *chat.Call) (any, error) {
	if flag := gjson.GetBytes(r.Request.Params, "worktree"); !flag.IsBool() && flag.Type != gjson.Null {
		return nil, protocol.Invalidf("worktree must be true or false")
	}
	var p protocol.OfferParams
	if err := r.Request.Decode(&p); err != nil {
		return nil, err
	}
	c, err := cl.daemon.chats.Resolve(p.SessionID)
	if err != nil {
		return nil, err
	}
	return c.Offer(p)
}

func (d *Daemon) answerOffer(c *chat.Chat, r *chat.Call, p protocol.RespondParams) (protocol.OfferDecision, error) {
	return c.AnswerOffer(r, p, d.chats.Resolve)
}

func (d *Daemon) files(c *chat.Chat, r *chat.Call, p protocol.FilesParams) ([]string, error) {
	return folder.Find(r.Context(), c.About().Cwd, append(slices.Clip(d.harnesses.Env), d.harnesses.AgentMark()), p.Query, protocol.MaxFiles), nil
}

func (d *Daemon) notifySettings(protocol.Empty) (protocol.Notify, error) {
	cfg, err := d.harnesses.Config()
	if err != nil {
		return protocol.Notify{}, err
	}
	return cfg.Notify, nil
}
