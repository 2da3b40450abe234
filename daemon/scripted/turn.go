package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A turn answers one prompt.
type turn struct {
	chat
	server  *server
	conn    *jsonrpc.Conn
	context []string // the text blocks before the last
	earlier []string // the prompts before this one
	said    strings.Builder
}

func (s *server) prompt(ctx context.Context, r *jsonrpc.Request, p agent.PromptParams) (json.RawMessage, error) {
	s.busy.RLock()
	defer s.busy.RUnlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	c, err := s.change(p.SessionID, func(*chat) {})
	if err != nil {
		return nil, err
	}
	hungUp := ctx
	ctx, cancel := context.WithCancel(c.cancelled)
	defer cancel()
	defer context.AfterFunc(hungUp, cancel)()
	t := &turn{chat: c, server: s, conn: r.Conn}
	var text string
	for _, block := range p.Prompt {
		if text != "" {
			t.context = append(t.context, text)
		}
		text = gjson.GetBytes(block, "text").Str
	}
	if t.earlier, err = c.memory.prompts(); err != nil {
		return nil, err
	}
	if err := c.remember("user", text); err != nil {
		return nil, err
	}
	r.Yield()
	err = t.answer(ctx, text)
	if ctx.Err() != nil {
		return json.RawMessage(`{"stopReason":"cancelled"}`), nil
	} else if err != nil {
		return nil, err
	}
	return json.RawMessage(`{"stopReason":"end_turn"}`), c.remember("assistant", t.said.String())
}

func (t *turn) answer(ctx context.Context, text string) error {
	plain := true
	for line := range strings.Lines(text) {
		if directive, ok := strings.CutPrefix(strings.TrimSpace(line), "/"); ok {
			plain = false
			name, arg, _ := strings.Cut(directive, " ")
			if err := cmp.Or(t.obey(ctx, name, arg), ctx.Err()); err != nil {
				return err
			}
		}
	}
	switch {
	case !plain:
		return nil
	case len(t.earlier) == 0:
		return t.say(ctx, fmt.Sprintf("Got it: %.200q. I will remember that.", text))
	}
	return t.say(ctx, fmt.Sprintf("Got it: %.200q. That makes %d prompts; the first was %.200q.", text, len(t.earlier)+1, t.earlier[0]))
}

func (t *turn) obey(ctx context.Context, name, arg string) error {
	switch name {
	case "say":
		return t.say(ctx, arg)
	case "recall":
		return t.say(ctx, strings.Join(t.earlier, "\n"))
	case "context":
		return t.say(ctx, strings.Join(t.context, "\n"))
	case "cwd":
		return t.say(ctx, t.cwd)
	case "env":
		return t.say(ctx, agent.Getenv(t.server.env, arg))
	case "settings":
		var servers []string
		for _, s := range t.servers {
			servers = append(servers, s.Name)
		}
		return t.say(ctx, fmt.Sprintf("mode=%s model=%s effort=%s mcp=%s", t.mode, t.model, t.effort, strings.Join(servers, ",")))
	case "append":
		file, line, _ := strings.Cut(arg, " ")
		return t.tool(ctx, "edit", "Append to "+file, func() error { return appendLine(t.path(file), line) })
	case "wait":
		return t.wait(ctx, arg)
	case "sleep":
		d, err := time.ParseDuration(arg)
		wait.For(ctx, d)
		return err
	case "hang":
		err := t.say(ctx, "hanging")
		<-t.conn.Context().Done()
		return err
	case "stream":
		n, err := strconv.Atoi(arg)
		for i := 0; i < n && err == nil && ctx.Err() == nil; i++ {
			err = t.update(ctx, chunk("agent_message_chunk", strconv.Itoa(i)+" "))
		}
		return cmp.Or(ctx.Err(), err)
	case "big":
		n, err := strconv.ParseUint(arg, 10, 30)
		if err != nil {
			return err
		}
		return t.update(ctx, chunk("agent_message_chunk", strings.Repeat("x", int(n))))
	case "ask":
		return t.ask(ctx, cmp.Or(arg, "execute"))
	case "form":
		return t.form(ctx, arg)
	case "run":
		return t.tool(ctx, "execute", arg, func() error { return t.run(ctx, arg) })
	case "update":
		return t.update(ctx, json.RawMessage(arg))
	case "junk":
		_, err := fmt.Fprintln(t.server.stdio, "this is not JSON")
		return err
	case "fail":
		return errors.New(cmp.Or(arg, "told to fail"))
	case "exit":
		return t.server.die(ctx, t.conn, cmp.Or(arg, "told to exit"))
	}
	return t.say(ctx, fmt.Sprintf("I do not know the directive /%s.", name))
}

func (t *turn) path(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(t.cwd, file)
}

func (t *turn) wait(ctx context.Context, file string) error {
	err := t.say(ctx, "waiting")
	for err == nil && ctx.Err() == nil {
		if _, missing := os.Stat(t.path(file)); file != "" && missing == nil {
			break
		}
		wait.For(ctx, 5*time.Millisecond)
	}
	return err
}

func (t *turn) run(ctx context.Context, command string) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Dir, cmd.Env, cmd.WaitDelay = t.cwd, append([]string{}, t.server.env...), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		out = fmt.Append(out, err)
	}
	return t.say(ctx, string(out))
}

func (t *turn) tool(ctx context.Context, kind, title string, work func() error) error {
	id := uuid.NewString()
	const call = `{"sessionUpdate":"tool_call","toolCallId":%q,"kind":%q,"title":%s,"status":"in_progress"}`
	if err := t.update(ctx, fmt.Appendf(nil, call, id, kind, gjson.AppendJSONString(nil, title))); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return t.update(ctx, fmt.Appendf(nil, `{"sessionUpdate":"tool_call_update","toolCallId":%q,"status":"completed"}`, id))
}

func (t *turn) ask(ctx context.Context, kind string) error {
	const request = `{"sessionId":%q,"toolCall":{"toolCallId":%q,"title":"Use a tool","kind":%s},"options":[` +
		`{"optionId":"allowed","name":"Allow","kind":"allow_once"},{"optionId":"rejected","name":"Reject","kind":"reject_once"}]}`
	answer, err := agent.RequestPermission.Call(ctx, t.conn,
		fmt.Appendf(nil, request, t.id, uuid.NewString(), gjson.AppendJSONString(nil, kind)))
	if err != nil {
		return err
	}
	return t.say(ctx, cmp.Or(answer.Outcome.OptionID, answer.Outcome.Outcome))
}

func (t *turn) form(ctx context.Context, schema string) error {
	const request = `{"sessionId":%q,"mode":"form","message":"Fill this in","requestedSchema":%s}`
	answer, err := agent.Elicit.Call(ctx, t.conn, fmt.Appendf(nil, request, t.id, schema))
	if err != nil {
		return err
	}
	return t.say(ctx, strings.TrimSpace(answer.Action+" "+string(answer.Content)))
}

// say adds a line to the answer.
func (t *turn) say(ctx context.Context, text string) error {
	if t.said.Len() > 0 {
		text = "\n" + text
	}
	t.said.WriteString(text)
	return t.update(ctx, chunk("agent_message_chunk", text))
}

func (t *turn) update(ctx context.Context, update json.RawMessage) error {
	return sendUpdate(ctx, t.conn, t.id, update)
}

func sendUpdate(ctx context.Context, conn *jsonrpc.Conn, id string, update json.RawMessage) error {
	params := fmt.Appendf(nil, `{"sessionId":%s,"update":%s}`, gjson.AppendJSONString(nil, id), update)
	return conn.Notify(ctx, protocol.NotifyUpdate, jsonrpc.Encoded(params))
}

func chunk(kind, text string) json.RawMessage {
	return append(append([]byte(`{"sessionUpdate":"`+kind+`","content":`), agent.TextBlock(text)...), '}')
}
