package linktest_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"baton/client"
	"baton/client/link/linktest"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A hostile is a program on the daemons' sockets that knows the chat's id and every
// move's, and no link's key.
//
// The socket lets any client freeze an idle chat and carry it off, and has to take that
// client's word for the outcome. So the hostile gives back at once what it froze itself.
type hostile struct {
	p    *person
	dice *rand.Rand

	// Of the present attempt.
	move, key      string
	source, target *linktest.Machine
	conns          map[*linktest.Machine]*client.Client
}

// meddle makes some attempts, each soon after a call of the relay's, while the faults last.
func (p *person) meddle(ctx context.Context) {
	h := &hostile{p: p, dice: p.chaos.dice("hostile")}
	for left, eagerness := pick(h.dice, 2, 6, 18), pick(h.dice, 1, 3, 9); left > 0; {
		select {
		case <-p.chaos.called:
		case <-ctx.Done():
			return
		}
		if h.dice.IntN(eagerness) == 0 && wait.For(ctx, upTo(h.dice, 300*time.Millisecond)) && p.chaos.raging.Load() {
			h.attempt(ctx)
			left--
		}
	}
}

func (h *hostile) attempt(ctx context.Context) {
	m, w := h.p.chaos.anyMove(h.dice), h.p.w
	h.move, h.key = m.Source.Move.String(), pick(h.dice, "", "", "a guess")
	h.source, h.target = w.Relay.Ends(m)
	if h.dice.IntN(4) == 0 {
		h.source, h.target = pick(h.dice, w.Machines...), pick(h.dice, w.Machines...)
	}
	h.conns = map[*linktest.Machine]*client.Client{}
	defer h.hangUp()
	for range 1 + h.dice.IntN(2) {
		switch h.dice.IntN(9) {
		case 0:
			h.freeze(ctx)
		case 1:
			h.copyChat(ctx)
		case 2:
			_, _ = call(ctx, h, h.source, pick(h.dice, protocol.TransferCommit, protocol.TransferAbort), fields{"hold": h.dice.IntN(2) == 0})
		case 3:
			h.list(ctx)
			wait.For(ctx, upTo(h.dice, 500*time.Millisecond)) // its connection holds the queue meanwhile
		case 4:
			staging := fields{"key": h.key, "keep": pick(h.dice, nil, fields{}, fields{protocol.LogFile: h.dice.IntN(2000)})}
			_, _ = call(ctx, h, h.target, protocol.TransferReceive, fields{"manifest": h.list(ctx), "staging": staging})
		case 5:
			h.scribble(ctx)
		case 6:
			_, _ = call(ctx, h, h.target, protocol.TransferStage, fields{"cwd": h.target.Project})
			_, _ = call(ctx, h, h.target, protocol.TransferOutcome, fields{})
		case 7:
			_, _ = call(ctx, h, h.target, protocol.TransferFinish, fields{"cwd": h.target.Project})
		case 8:
			_, _ = call(ctx, h, h.target, protocol.TransferForget, fields{})
		}
	}
}

func (h *hostile) hangUp() {
	for m, conn := range h.conns {
		conn.Close()
		delete(h.conns, m)
	}
}

type fields map[string]any

// call names the chat, the move and the key in every way that any method takes them.
func call[P, R any](ctx context.Context, h *hostile, m *linktest.Machine, method protocol.Method[P, R], given fields) (result R, err error) {
	if h.conns[m] == nil {
		conn, err := m.Dial()
		if err != nil {
			return result, err
		}
		h.conns[m] = conn
	}
	var params P
	for _, f := range []fields{{"sessionId": h.p.chat, "transferId": h.move, "receiveId": h.move, "key": h.key}, given} {
		raw, err := json.Marshal(f)
		if err == nil {
			err = json.Unmarshal(raw, &params)
		}
		if err != nil {
			panic(err) // a mistake in this file
		}
	}
	result, err = method.Call(ctx, h.conns[m], params)
	h.p.w.Note("hostile: %s of %s to %s, key %q: %v", method, client.ShortID(h.move), m.Name, h.key, err)
	totals.add("hostile: calls")
	if refusal, _ := protocol.SplitRefusal(err); refusal == protocol.RefusedKey {
		totals.add("reached: no key for " + string(method))
	}
	return result, err
}

func (h *hostile) list(ctx context.Context) protocol.Manifest {
	manifest, _ := call(ctx, h, h.source, protocol.TransferPrepare, fields{"standby": h.dice.IntN(2) == 0})
	return manifest
}

// freeze begins the move before its link can. A call that failed may still have frozen the chat.
func (h *hostile) freeze(ctx context.Context) {
	interrupt := h.dice.IntN(2) == 0
	_, _ = call(ctx, h, h.source, protocol.TransferBegin, fields{"interrupt": interrupt, "continue": interrupt, "afterTurn": !interrupt})
	for pause := upTo(h.dice, time.Second); wait.For(ctx, pause); pause = 100 * time.Millisecond {
		_, err := call(ctx, h, h.source, protocol.TransferAbort, fields{})
		if refusal, _ := protocol.SplitRefusal(err); err == nil || refusal != "" || client.IsNoChat(err) {
			return
		}
		h.hangUp()
	}
}

// copyChat reads what a link has frozen, and lands it on the target or on a third machine.
func (h *hostile) copyChat(ctx context.Context) {
	h.target = pick(h.dice, h.target, h.p.w.C)
	manifest, _ := call(ctx, h, h.source, protocol.TransferPrepare, fields{})
	in, err := call(ctx, h, h.target, protocol.TransferReceive, fields{"manifest": manifest})
	for _, file := range manifest.Files {
		page, unread := call(ctx, h, h.source, protocol.TransferRead, fields{"path": file.Path})
		if err != nil || unread != nil {
			return
		}
		_, err = call(ctx, h, h.target, protocol.TransferWrite, fields{"receiveId": in.ReceiveID, "path": file.Path, "data": page.Data})
	}
	if err == nil {
		_, _ = call(ctx, h, h.target, protocol.TransferFinish, fields{"receiveId": in.ReceiveID, "cwd": h.target.Project})
	}
}

// scribble appends to the staged log. A refusal says where that ends.
func (h *hostile) scribble(ctx context.Context) {
	page := fields{"path": protocol.LogFile, "data": []byte(damaged)}
	if _, err := call(ctx, h, h.target, protocol.TransferWrite, page); protocol.Data(err).Size != nil {
		page["offset"] = protocol.Data(err).Size
		_, _ = call(ctx, h, h.target, protocol.TransferWrite, page)
	}
}
