package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/rawjson"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

func setting(s map[string]json.RawMessage, key string) string { return gjson.ParseBytes(s[key]).Str }

// applySetting changes one setting in whichever way the agent offers, and
// returns the agent's answer.
func applySetting(ctx context.Context, a *agent.Agent, s agent.Session, key string, value json.RawMessage) (json.RawMessage, error) {
	option, text := s.Option(key), gjson.ParseBytes(value)
	switch {
	case key == agent.CategoryMode && (!option.Exists() || gjson.ParseBytes(s.Modes).IsObject()):
		return protocol.SessionSetMode.Call(ctx, a, protocol.ModeParams{SessionID: s.SessionID, ModeID: text.Str})
	case key == agent.CategoryModel && !option.Exists():
		return protocol.SessionSetModel.Call(ctx, a, protocol.ModelParams{SessionID: s.SessionID, ModelID: text.Str})
	}
	p := protocol.OptionParams{SessionID: s.SessionID, ConfigID: cmp.Or(option.Get("id").Str, key), Value: value}
	if text.IsBool() {
		p.Type = "boolean"
	}
	return protocol.SessionSetOption.Call(ctx, a, p)
}

// noteOptions keeps the config options that an answer or an update lists.
func noteOptions(controls *agent.Controls, message gjson.Result) {
	if options := message.Get("configOptions"); options.IsArray() {
		controls.ConfigOptions = json.RawMessage(options.Raw)
	}
}

// restoreSettings gives a session the chat's settings, and saves what the agent said of
// itself. Agents forget them, or take them from a transcript that came from elsewhere.
func (rn *Runner) restoreSettings(r *run, s agent.Session) error {
	c := rn.chat
	c.mu.Lock()
	m := c.meta
	var asked map[string]json.RawMessage // by the call that is making the chat, which can still be refused
	if !c.listed && m.ParentID == "" {
		asked = m.Settings
	}
	c.mu.Unlock()
	m.Settings = maps.Clone(m.Settings)
	restore := func(key string) error {
		current := map[string]string{agent.CategoryMode: s.Mode(), agent.CategoryModel: s.Model()}[key]
		if value := setting(m.Settings, key); value != "" && value == cmp.Or(current, s.Option(key).Get("currentValue").Str) {
			return nil
		} else if key == agent.CategoryModel && value == protocol.DefaultModel &&
			!slices.ContainsFunc(s.Offered(), func(m protocol.Model) bool { return m.ID == value }) {
			return nil
		}
		ctx, cancel := context.WithTimeout(r.ctx, c.harnesses.StartTimeout)
		defer cancel()
		answer, err := applySetting(ctx, r.agent, s, key, m.Settings[key])
		noteOptions(&s.Controls, gjson.ParseBytes(answer))
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(m.Settings)) {
		if err := restore(key); err != nil && (protocol.Code(err) == 0 || asked[key] != nil) {
			return err
		} else if err != nil {
			c.note(chatlog.Notice("The agent did not take %s as its %s, and goes on without: %v", m.Settings[key], key, r.agent.Explain(err)))
			delete(m.Settings, key)
		}
	}
	if m.Settings[agent.CategoryMode] == nil && !asks(m.Family, s.Mode()) {
		m.Set(agent.CategoryMode, rawjson.Must(askingModes[m.Family]))
		if err := restore(agent.CategoryMode); err != nil {
			return protocol.Errorf(protocol.CodeRefused, "the agent starts in the mode %q, in which no policy decides, "+
				"and refuses %q (%v): allow that mode in its own settings", s.Mode(), askingModes[m.Family], err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeLocked(func(saved *meta) {
		saved.AgentSessionID, saved.Hello, saved.Controls, saved.Settings = s.SessionID, r.hello, s.Controls, m.Settings
	})
}

// noteSettingsLocked follows the changes that the agent makes by itself.
func (rn *Runner) noteSettingsLocked(record protocol.Record) {
	if record.Kind != "current_mode_update" && record.Kind != "config_option_update" {
		return
	}
	update := gjson.GetBytes(record.Msg, "params.update")
	rn.chat.home.Warn("cannot save a chat", rn.chat.changeLocked(func(m *meta) {
		noteOptions(&m.Controls, update)
		mode := cmp.Or(update.Get("currentModeId").Str, update.Get(`configOptions.#(category=="mode").currentValue`).Str)
		if mode != "" {
			m.Set(agent.CategoryMode, rawjson.Must(mode))
		}
	}))
}

// SetMode changes the agent's mode.
func (rn *Runner) SetMode(r *Call, p protocol.ModeParams) (json.RawMessage, error) {
	return rn.changeSetting(r, agent.CategoryMode, rawjson.Must(p.ModeID))
}

// SetModel changes the agent's model.
func (rn *Runner) SetModel(r *Call, p protocol.ModelParams) (json.RawMessage, error) {
	return rn.changeSetting(r, agent.CategoryModel, rawjson.Must(p.ModelID))
}

// SetOption changes one of the agent's config options.
func (rn *Runner) SetOption(r *Call, p protocol.OptionParams) (json.RawMessage, error) {
	if p.ConfigID == "" || p.Value == nil {
		return nil, protocol.Invalidf("configId and value are required")
	}
	controls, key := rn.chat.About().Controls, p.ConfigID
	if category := controls.Option(key).Get("category").Str; (category == agent.CategoryMode || harness.Harmless(category)) &&
		controls.Option(category).Get("id").Str == key {
		key = category
	}
	answer, err := rn.changeSetting(r, key, p.Value)
	if options := rn.chat.About().ConfigOptions; options != nil {
		answer = rawjson.With(answer, "configOptions", options)
	}
	return answer, err
}

func (rn *Runner) changeSetting(r *Call, key string, value json.RawMessage) (json.RawMessage, error) {
	if !harness.Harmless(key) {
		if err := r.RequirePerson("change an agent's mode or options"); err != nil {
			return nil, err
		}
	}
	return rn.change(r.Context(), key, value)
}

func (rn *Runner) change(ctx context.Context, key string, value json.RawMessage) (json.RawMessage, error) {
	c := rn.chat
	run, sessionID, err := rn.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer rn.release(run)
	// Not the caller's context: a change that the agent made must be saved.
	answer, err := applySetting(run.ctx, run.agent, agent.Session{SessionID: sessionID, Controls: c.About().Controls}, key, value)
	if err != nil {
		return nil, run.agent.Explain(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return nil, err
	}
	err = c.changeLocked(func(m *meta) {
		m.Set(key, value)
		noteOptions(&m.Controls, gjson.ParseBytes(answer))
	})
	c.Readers.announceLocked("setting", c.log.State.LastSeq)
	if !gjson.ParseBytes(answer).IsObject() {
		answer = json.RawMessage("{}")
	}
	return answer, err
}

// PassOn hands a method that the daemon does not know to the agent.
func (rn *Runner) PassOn(r *Call) (json.RawMessage, error) {
	if err := r.RequirePerson("call the agent's own methods"); err != nil {
		return nil, err
	}
	run, sessionID, err := rn.acquire(r.Context())
	if err != nil {
		return nil, err
	}
	defer rn.release(run)
	params := jsonrpc.Encoded(rawjson.With(r.Request.Params, "sessionId", rawjson.Must(sessionID)))
	answer, err := run.agent.Forward(r.Request, params)
	if err != nil && protocol.Code(err) == 0 {
		err = run.agent.Explain(err)
	}
	return answer, err
}
