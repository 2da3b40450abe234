package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/rawjson"
)

// OpenCode has no mode in which it asks, and does not say over ACP that it is
// signed out. Both are matters of its settings, which its own CLI resolves.

// An openCodeCLI runs a harness's opencode in one folder.
type openCodeCLI struct {
	argv []string // up to the subcommand
	env  []string
	dir  string
}

func (s *Set) openCodeOf(h config.Harness, dir string) (_ openCodeCLI, ok bool) {
	i := slices.Index(h.Argv, "acp")
	if h.Family != "opencode" || i < 1 {
		return openCodeCLI{}, false
	}
	return openCodeCLI{h.Argv[:i], append(s.EnvOf(h), s.AgentMark()), dir}, true
}

func (c openCodeCLI) output(ctx context.Context, args ...string) ([]byte, error) {
	return agentstore.OpenCodeOutput(ctx, c.argv, c.env, c.dir, args...)
}

func (c openCodeCLI) settings(ctx context.Context) (gjson.Result, error) {
	out, err := c.output(ctx, "debug", "config")
	if err == nil && !gjson.ValidBytes(out) {
		err = errors.New("`opencode debug config` did not print JSON: run it to see why")
	}
	return gjson.ParseBytes(out), err
}

// governed returns a harness whose agent asks before it acts in cwd, if that takes more than a mode.
func (s *Set) governed(ctx context.Context, h config.Harness, cwd string) (config.Harness, error) {
	cli, ok := s.openCodeOf(h, cwd)
	if !ok {
		return h, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	settings, err := cli.settings(ctx)
	if err != nil {
		return h, err
	}
	const variable = "OPENCODE_CONFIG_CONTENT" // settings that are laid over all files
	overlay := gjson.ParseBytes(pretty.Spec([]byte(agent.Getenv(cli.env, variable))))
	env := map[string]string{}
	maps.Copy(env, h.Env)
	env[variable] = string(rawjson.AppendObject(nil, overlay, rawjson.Member{Name: "agent", Value: askingAgents(settings, overlay.Get("agent"))}))
	h.Env = env
	return h, nil
}

// askingAgents returns the "agent" settings of an overlay, with rules added that
// make OpenCode's main agents ask. It never passes on the question of a subagent,
// which would wait for ever, so what is asked about is the task of starting one.
func askingAgents(settings, overlay gjson.Result) []byte {
	names := []string{"build", "plan"}
	for name, own := range settings.Get("agent").ForEach {
		if (own.Get("mode").Str == "primary" || name.Str == settings.Get("default_agent").Str) && !slices.Contains(names, name.Str) {
			names = append(names, name.Str)
		}
	}
	var agents []rawjson.Member
	for _, name := range names {
		tools := []string{"bash", "edit", "task", "webfetch", "websearch"}
		own := settings.Get("agent." + gjson.Escape(name) + ".permission")
		layers := []gjson.Result{settings.Get("permission"), own}
		if name == "plan" { // it may not edit, nor have a subagent do so
			tools = slices.DeleteFunc(tools, func(tool string) bool { return tool == "edit" })
			layers = slices.Insert(layers, 0, gjson.Parse(`{"task":{"general":"deny"}}`))
		}
		var rules []rawjson.Member
		for tool, rule := range own.ForEach {
			rules = append(rules, rawjson.Member{Name: tool.Str, Value: []byte(rule.Raw)})
		}
		for _, tool := range tools {
			// The last rule that matches wins, and only a new name goes last in a merge.
			rules = append(rules, rawjson.Member{Name: tool + "*", Value: askingRules(tool, layers)})
		}
		permission := rawjson.Member{Name: "permission", Value: rawjson.AppendObject(nil, gjson.Result{}, rules...)}
		agents = append(agents, rawjson.Member{Name: name, Value: rawjson.AppendObject(nil, overlay.Get(gjson.Escape(name)), permission)})
	}
	return rawjson.AppendObject(nil, overlay, agents...)
}

// askingRules restates the person's rules for a tool, with "ask" where they or
// the defaults allow all of it. Denials, and rules for single commands or paths, stay.
func askingRules(tool string, permissions []gjson.Result) []byte {
	ask := rawjson.Member{Name: "*", Value: rawjson.Must("ask")}
	rules := []rawjson.Member{ask}
	add := func(pattern string, action gjson.Result) {
		rules = slices.DeleteFunc(rules, func(m rawjson.Member) bool { return pattern == "*" || m.Name == pattern })
		if pattern == "*" && action.Str == "allow" {
			rules = append(rules, ask)
		} else {
			rules = append(rules, rawjson.Member{Name: pattern, Value: []byte(action.Raw)})
		}
	}
	for _, permission := range permissions {
		for name, rule := range permission.ForEach {
			if matches, _ := path.Match(name.Str, tool); !matches {
				continue
			}
			for pattern, action := range rule.ForEach { // a plain action has no pattern
				add(cmp.Or(pattern.Str, "*"), action)
			}
		}
	}
	return rawjson.AppendObject(nil, gjson.Result{}, rules...)
}

// keyedProviders never answer without a key. Others may be local, or have credentials that OpenCode does not list.
var keyedProviders = []string{"anthropic", "deepseek", "google", "groq", "mistral", "openai", "openrouter", "xai"}

// checkSignedIn fails if the provider of a chat's model, or else of the default one, has no credentials.
func (c openCodeCLI) checkSignedIn(ctx context.Context, session agent.Session, model string) error {
	settings, err := c.settings(ctx)
	if err != nil {
		return err
	}
	provider, _, _ := strings.Cut(cmp.Or(model, settings.Get("model").Str, session.Model()), "/")
	signedOut := fmt.Errorf("it is signed out of %.80q: run `opencode auth login` on this machine", cmp.Or(provider, "every provider"))
	// It offers the providers that have credentials, and those that its settings name.
	models := session.Option(agent.CategoryModel).Get("options").Array()
	i := slices.IndexFunc(models, func(m gjson.Result) bool { return strings.HasPrefix(m.Get("value").Str, provider+"/") })
	if i < 0 {
		return signedOut
	}
	named := settings.Get("provider." + gjson.Escape(provider))
	if !named.Exists() || !slices.Contains(keyedProviders, provider) || named.Get("options.apiKey").Str != "" || named.Get("env").Exists() {
		return nil
	}
	credentials, err := c.output(ctx, "auth", "list")
	title, _, _ := strings.Cut(models[i].Get("name").Str, "/")
	if listed := strings.ToLower(string(credentials)); err == nil &&
		!strings.Contains(listed, provider) && !strings.Contains(listed, strings.ToLower(title)) {
		return signedOut
	}
	return err
}
