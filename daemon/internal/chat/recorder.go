package chat

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A recorder logs the messages to and from an agent, byte for byte but for a client's servers.
// Updates that one read brought are logged with one write, so none waits for another to come.
type recorder struct {
	chat  *Chat
	run   *run
	batch []protocol.Record // owned by the agent's read loop
}

func recordOf(dir protocol.Dir, m jsonrpc.Message) protocol.Record {
	record := protocol.Record{Dir: dir, Kind: cmp.Or(m.Method, "response"), Msg: bytes.Clone(m.Text)}
	if m.Method == protocol.NotifyUpdate {
		record.Kind = cmp.Or(gjson.GetBytes(m.Body, "update.sessionUpdate").Str, m.Method)
	}
	return record
}

func (r *recorder) sent(m jsonrpc.Message) {
	r.chat.mu.Lock()
	defer r.chat.mu.Unlock()
	m.Text = withoutServers(m.Text)
	r.appendLocked(recordOf(protocol.DirOut, m))
}

func (r *recorder) received(m jsonrpc.Message) {
	r.batch = append(r.batch, recordOf(protocol.DirIn, m))
	if m.ID != nil {
		r.flush() // before anything acts on a request or a reply
	}
}

func (r *recorder) flush() {
	if len(r.batch) == 0 {
		return
	}
	c := r.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := make([]protocol.Record, 0, len(r.batch))
	for _, record := range r.batch {
		switch {
		case r.run.loading && chatlog.Displayable(record.Kind):
			if r.run.replay != nil {
				kept = append(kept, r.run.replay.add(record)...)
			}
			continue
		case c.turns.current.repeats(record):
			record.Kind += chatlog.ReplaySuffix
		case r.run.ready && chatlog.Displayable(record.Kind):
			r.run.noteWork(record)
			c.turns.noteAnsweringLocked()
		case record.Kind == protocol.NotifyCancelRequest:
			c.Permissions.withdrawLocked(record.Msg)
		case r.run.ready:
			c.Runner.noteSettingsLocked(record)
		}
		kept = append(kept, record)
	}
	r.appendLocked(kept...)
	clear(r.batch)
	r.batch = r.batch[:0]
}

func (r *recorder) appendLocked(records ...protocol.Record) {
	if err := r.chat.appendLocked(records...); err != nil {
		r.run.stop(err) // the agent must not work on unrecorded
	}
}

// A message is an agent's text, and the id that the agent gave it.
type message struct{ id, text string }

// repeats reports whether an update is the output of a slash command for the second
// time. Claude's adapter sends that of /context and the like as two equal messages.
func (t *turn) repeats(update protocol.Record) bool {
	if t == nil || !t.command || update.Kind != chatlog.KindAgentChunk || !bytes.Contains(update.Msg, []byte(`"messageId"`)) {
		return false
	}
	chunk, before := gjson.GetBytes(update.Msg, "params.update"), t.said
	t.said = message{chunk.Get("messageId").Str, strings.TrimSpace(chunk.Get("content.text").Str)}
	return t.said.text != "" && t.said.text == before.text && t.said.id != before.id
}
