package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// settings are what a chat's agent is told each time that it starts.
type settings = map[string]json.RawMessage

func setting(s settings, key string) string { return gjson.ParseBytes(s[key]).Str }

func (m *meta) set(key string, value json.RawMessage) {
	if m.Settings == nil {
		m.Settings = settings{}
	}
	m.Settings[key] = value
}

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

// restoreSettings gives a session the chat's settings, and saves what the agent
// said of itself. Agents forget them, or take them from a transcript that came
// from elsewhere.
func (c *chat) restoreSettings(r *run, s agent.Session) error {
	c.mu.Lock()
	m := c.meta
	var asked settings // by the call that is making the chat, which can still be refused
	if !c.listed && m.ParentID == "" {
		asked = m.Settings
	}
	c.mu.Unlock()
	m.Settings = maps.Clone(m.Settings)
	restore := func(key string) error {
		current := map[string]string{agent.CategoryMode: s.Mode(), agent.CategoryModel: s.Model()}[key]
		if value := setting(m.Settings, key); value != "" && value == cmp.Or(current, s.Option(key).Get("currentValue").Str) {
			return nil
		}
		ctx, cancel := context.WithTimeout(r.ctx, c.daemon.options.Timeouts.AgentStart)
		defer cancel()
		answer, err := applySetting(ctx, r.agent, s, key, m.Settings[key])
		noteOptions(&s.Controls, gjson.ParseBytes(answer))
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(m.Settings)) {
		if err := restore(key); err != nil && (protocol.Code(err) == 0 || asked[key] != nil) {
			return err
		} else if err != nil {
			c.note(notice("The agent did not take %s as its %s, and goes on without: %v", m.Settings[key], key, r.agent.Explain(err)))
			delete(m.Settings, key)
		}
	}
	if m.Settings[agent.CategoryMode] == nil && !asks(m.Family, s.Mode()) {
		m.set(agent.CategoryMode, mustJSON(askingModes[m.Family]))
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
func (c *chat) noteSettingsLocked(record protocol.Record) {
	if record.Kind != "current_mode_update" && record.Kind != "config_option_update" {
		return
	}
	update := gjson.GetBytes(record.Msg, "params.update")
	c.daemon.warn("cannot save a chat", c.changeLocked(func(m *meta) {
		noteOptions(&m.Controls, update)
		mode := cmp.Or(update.Get("currentModeId").Str, update.Get(`configOptions.#(category=="mode").currentValue`).Str)
		if mode != "" {
			m.set(agent.CategoryMode, mustJSON(mode))
		}
	}))
}

func (c *chat) setMode(r *call, p protocol.ModeParams) (json.RawMessage, error) {
	return c.changeSetting(r, agent.CategoryMode, mustJSON(p.ModeID))
}

func (c *chat) setModel(r *call, p protocol.ModelParams) (json.RawMessage, error) {
	return c.changeSetting(r, agent.CategoryModel, mustJSON(p.ModelID))
}

func (c *chat) setOption(r *call, p protocol.OptionParams) (json.RawMessage, error) {
	if p.ConfigID == "" || p.Value == nil {
		return nil, invalid("configId and value are required")
	}
	controls, key := c.about().Controls, p.ConfigID
	if category := controls.Option(key).Get("category").Str; (category == agent.CategoryMode || harmless(category)) &&
		controls.Option(category).Get("id").Str == key {
		key = category
	}
	answer, err := c.changeSetting(r, key, p.Value)
	if options := c.about().ConfigOptions; options != nil {
		answer = withMember(answer, "configOptions", options)
	}
	return answer, err
}

func (c *chat) changeSetting(r *call, key string, value json.RawMessage) (json.RawMessage, error) {
	if !harmless(key) {
		if err := r.client.requirePerson("change an agent's mode or options"); err != nil {
			return nil, err
		}
	}
	return c.change(r.ctx(), key, value)
}

func (c *chat) change(ctx context.Context, key string, value json.RawMessage) (json.RawMessage, error) {
	run, sessionID, err := c.readyAgent(ctx)
	if err != nil {
		return nil, err
	}
	defer c.release(run)
	// Not the caller's context: a change that the agent made must be saved.
	answer, err := applySetting(run.ctx, run.agent, agent.Session{SessionID: sessionID, Controls: c.about().Controls}, key, value)
	if err != nil {
		return nil, run.agent.Explain(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return nil, err
	}
	err = c.changeLocked(func(m *meta) {
		m.set(key, value)
		noteOptions(&m.Controls, gjson.ParseBytes(answer))
	})
	c.announceLocked("setting", c.log.State.LastSeq)
	if !gjson.ParseBytes(answer).IsObject() {
		answer = json.RawMessage("{}")
	}
	return answer, err
}

// passOn hands a method that the daemon does not know to the chat's agent.
func (c *chat) passOn(r *call) (json.RawMessage, error) {
	if err := r.client.requirePerson("call the agent's own methods"); err != nil {
		return nil, err
	}
	run, sessionID, err := c.readyAgent(r.ctx())
	if err != nil {
		return nil, err
	}
	defer c.release(run)
	params := jsonrpc.Encoded(withMember(r.Params, "sessionId", mustJSON(sessionID)))
	var answer json.RawMessage
	if r.ID == nil {
		err = run.agent.Notify(r.ctx(), r.Method, params)
	} else {
		err = run.agent.Call(r.ctx(), r.Method, params, &answer)
	}
	if err != nil && protocol.Code(err) == 0 {
		err = run.agent.Explain(err)
	}
	return answer, err
}
