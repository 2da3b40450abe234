// Package harness knows the agents of this machine: how each starts, where it keeps
// its memory of chats, and what it may do unasked. A harness is one of them, as the
// configuration names it.
package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"sync"
	"time"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A Set is the harnesses of one daemon.
type Set struct {
	Home         *home.Home
	Env          []string
	Version      string
	Launch       agent.Launcher // nil for [agent.Exec]
	StartTimeout time.Duration  // for each answer of a starting agent
	// AgentsLock outlives a killed daemon until its agents are dead too.
	AgentsLock *os.File

	probes sync.Map // harness name and model to goodProbe
	spares spares
}

// Config reads the configuration anew, so that edits need no restart.
func (s *Set) Config() (*config.Config, error) {
	return config.Load(s.Home.Dir, s.Env)
}

// Runnable returns the named harness, if its agent can start here.
func (s *Set) Runnable(name string) (cfg *config.Config, h config.Harness, err error) {
	if cfg, err = s.Config(); err == nil {
		h, err = cfg.Harness(name)
	}
	if err == nil && s.Launch == nil {
		_, err = agent.LookPath(h.Argv[0], s.EnvOf(h))
	}
	return cfg, h, err
}

// harnessOf returns a chat's harness, which may have left the configuration.
func (s *Set) harnessOf(name, family string) (config.Harness, error) {
	cfg, err := s.Config()
	if err != nil {
		return config.Harness{}, err
	}
	h := cfg.Harnesses[name]
	h.Family = family
	return h, nil
}

// EnvOf returns the environment of a harness's agents.
func (s *Set) EnvOf(h config.Harness) []string {
	return h.Environ(agentstore.CleanEnv(s.Env))
}

// AgentMark is in the environment of every agent, and so of the commands that it runs.
func (s *Set) AgentMark() string { return protocol.AgentMark(s.Home.Dir) }

// StartFor starts a chat's agent in cwd, or takes the one that was started ahead for it.
func (s *Set) StartFor(ctx context.Context, chatID string, h config.Harness, cwd string, hooks agent.Hooks) (_ *agent.Agent, err error) {
	process := s.takeSpare(ctx, chatID, h, cwd)
	if process == nil {
		if process, err = s.launchGoverned(ctx, h, cwd); err != nil {
			return nil, err
		}
	}
	return process.Connect(hooks), nil
}

func (s *Set) launchGoverned(ctx context.Context, h config.Harness, cwd string) (*agent.Launched, error) {
	h, err := s.governed(ctx, h, cwd)
	if err != nil {
		return nil, err
	}
	return s.launch(h, cwd)
}

// engines are by family. Codex's adapter sits out a timer of two seconds after its engine has exited.
var engines = map[string]string{"codex": "app-server"}

func (s *Set) launch(h config.Harness, cwd string) (*agent.Launched, error) {
	launch := s.Launch
	if launch == nil {
		launch = agent.Exec
	}
	env := append(s.EnvOf(h), "PWD="+cwd, s.AgentMark())
	return agent.Launch(launch, agent.Command{Argv: h.Argv, Env: env, Dir: cwd, Lock: s.AgentsLock, Engine: engines[h.Family]})
}

// Greeting returns the first words to an agent.
func (s *Set) Greeting() protocol.InitializeParams {
	return protocol.InitializeParams{
		ProtocolVersion: agent.Version, ClientCapabilities: []byte(agent.ClientCapabilities),
		ClientInfo: protocol.Program{Name: "baton", Version: cmp.Or(s.Version, "dev")},
	}
}

// DefaultPolicy is the policy of a harness's chats that have none of their own.
func (s *Set) DefaultPolicy(harness string) protocol.Policy {
	cfg, err := s.Config()
	if err != nil {
		return protocol.PolicyAsk
	}
	return cfg.PolicyOf(harness)
}

// Widens reports whether a policy is wider than both "ask" and the default, so that only the person may choose it.
func (s *Set) Widens(policy protocol.Policy, harness string) bool {
	return policy.WiderThan(protocol.PolicyAsk) && policy.WiderThan(s.DefaultPolicy(harness))
}

// Harmless reports whether a setting cannot widen what the agent may do unasked.
func Harmless(key string) bool { return key == agent.CategoryModel || key == agent.CategoryEffort }

// Narrow takes from a chat what only the person may grant, and reports whether
// that changed its policy.
func (s *Set) Narrow(m *bundle.Chat) (changed bool) {
	m.Settings = maps.Clone(m.Settings)
	maps.DeleteFunc(m.Settings, func(key string, _ json.RawMessage) bool { return !Harmless(key) })
	changed = s.Widens(m.Policy, m.Harness)
	if changed {
		m.Policy = ""
	}
	return changed
}
