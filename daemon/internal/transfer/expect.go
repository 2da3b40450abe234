package transfer

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// longestExpectation stands in for an idle timeout of "never": the chat may never come.
const longestExpectation = time.Hour

// An expectation is the life of the programs that a staging has started ahead of its chat.
type expectation struct {
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

// extend makes the expectation last for d from now, and begins it anew if it has ended.
func (e *expectation) extend(parent context.Context, d time.Duration) context.Context {
	if e.timer == nil || !e.timer.Stop() {
		e.ctx, e.cancel = context.WithCancel(parent)
	}
	e.timer = time.AfterFunc(d, e.cancel)
	return e.ctx
}

func (e *expectation) end() {
	if e.timer != nil {
		e.timer.Stop()
		e.cancel()
	}
}

// Expect starts the programs that a chat will need once it has landed, or in order to land.
// They get nothing of the staging before finish does.
func (t *Target) Expect(p protocol.ExpectParams) (none protocol.Empty, err error) {
	st, err := t.admitted(p.ReceiveID, p.Key)
	if err != nil {
		return none, err
	} else if !st.byLink {
		return none, errNotTheLink
	}
	st.foldMu.Lock()
	defer st.foldMu.Unlock()
	if st.ended {
		return none, unknownReceive(st.id)
	}
	m := st.record.Manifest
	cfg, h, err := t.harnesses.Runnable(m.Session.Harness)
	if err != nil || !filepath.IsAbs(p.Cwd) || !home.IsFolder(p.Cwd) || !cfg.Allows(p.Cwd) {
		return none, nil // finish says what is wrong, if it still is
	}
	cwd, err := filepath.EvalSymlinks(p.Cwd)
	if err != nil {
		return none, err
	}
	timeout := cmp.Or(cfg.IdleTimeout, longestExpectation)
	life := timeout - max(time.Since(time.UnixMilli(p.ActiveAt)), 0)
	active := p.ActiveAt > 0 && life > 0
	if !p.Standby {
		life = timeout
	} else if !active {
		return none, nil
	}
	ctx := st.expected.extend(t.home.Ctx, life)
	if started := active && t.harnesses.StartSpare(ctx, m.SessionID, h, cwd); started || !p.Standby {
		store, _ := t.harnesses.StoreOf(h) // without one there is nothing to start
		st.headstart.Expect(ctx, store, cwd)
	}
	return none, nil
}
