// Package config owns config.json: which agents a daemon may run, how much they
// may do unasked, and where chats from other machines may land.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/pretty"

	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// File is the name of the configuration in a daemon's home.
const File = "config.json"

// A Config is a checked configuration with its defaults filled in.
type Config struct {
	Harnesses      map[string]Harness
	DefaultHarness string // empty only if there is none
	Policy         protocol.Policy
	Roots          []string // absolute
	Offers         bool     // agents get the tool that offers chats
	Notify         protocol.Notify
	IdleTimeout    time.Duration // how long an idle agent lives; 0 is for ever
	SetupTimeout   time.Duration // how long a set-up command may take
}

// A Harness is one way to run an agent.
type Harness struct {
	Argv        []string          `json:"argv"`
	Env         map[string]string `json:"env,omitempty"`
	Kind        string            `json:"kind,omitempty"`
	Description string            `json:"description,omitempty"`
	Family      string            `json:"family,omitempty"`
	Model       string            `json:"model,omitempty"`
	Effort      string            `json:"effort,omitempty"`
	Policy      protocol.Policy   `json:"policy,omitempty"`
}

// known returns the agents that need no configuration, the preferred one first.
func known() []Harness {
	return []Harness{
		{Family: "claude", Argv: []string{"claude-agent-acp"}},
		{Family: "codex", Argv: []string{"codex-acp"}},
		{Family: "gemini", Argv: []string{"gemini", "--acp"}},
		{Family: "opencode", Argv: []string{"opencode", "acp"}},
	}
}

// Load reads the configuration of the daemon in home, whose environment is env.
// If it names no harness, or there is no file, the agents in env's PATH are used.
func Load(home string, env []string) (*Config, error) {
	path := filepath.Join(home, File)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = []byte("{}")
	} else if err != nil {
		return nil, err
	}
	// Spec blanks out comments and trailing commas, and keeps every offset.
	data = pretty.Spec(bytes.TrimPrefix(data, []byte("\ufeff")))
	c, fault := parse(data, home, env)
	if fault != nil {
		line := 1 + bytes.Count(data[:min(fault.offset, len(data))], []byte("\n"))
		return nil, fmt.Errorf("%s, line %d: %s", path, line, fault.cause)
	}
	return c, nil
}

// Names returns the names of the harnesses, sorted.
func (c *Config) Names() []string {
	return append([]string{}, slices.Sorted(maps.Keys(c.Harnesses))...)
}

// Harness returns the harness of that name, or says which there are.
func (c *Config) Harness(name string) (Harness, error) {
	h, ok := c.Harnesses[name]
	switch {
	case len(c.Harnesses) == 0:
		return h, errors.New("no agent is set up on this machine: install claude-agent-acp, codex-acp, gemini or opencode, or add a harness to " + File)
	case !ok:
		return h, fmt.Errorf("no harness %q on this machine, which has %s: install that agent, or add it to %s",
			name, strings.Join(c.Names(), ", "), File)
	case h.Kind != "" && h.Kind != "acp":
		return h, fmt.Errorf("harness %q is of kind %q, and Baton runs only ACP agents: change it in %s", name, h.Kind, File)
	}
	return h, nil
}

// OfFamily returns the name of a harness of that family, preferring the default
// one. If there is none it returns the family.
func (c *Config) OfFamily(family string) string {
	for _, name := range append([]string{c.DefaultHarness, family}, c.Names()...) {
		if c.Harnesses[name].Family == family {
			return name
		}
	}
	return family
}

// PolicyOf returns the policy of a harness's chats that have none of their own.
func (c *Config) PolicyOf(harness string) protocol.Policy {
	return cmp.Or(c.Harnesses[harness].Policy, c.Policy)
}

// Allows reports whether dir is inside one of the roots, with symlinks resolved.
func (c *Config) Allows(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	return err == nil && slices.ContainsFunc(c.Roots, func(root string) bool {
		root, rootErr := filepath.EvalSymlinks(root)
		rel, err := filepath.Rel(root, dir)
		return rootErr == nil && err == nil && filepath.IsLocal(rel)
	})
}

// Environ returns base with the harness's own variables added.
func (h Harness) Environ(base []string) []string {
	env := append([]string{}, base...)
	for _, key := range slices.Sorted(maps.Keys(h.Env)) {
		env = append(env, key+"="+h.Env[key])
	}
	return env
}

func (c *Config) discover(env []string) {
	for _, h := range known() {
		if _, err := agent.LookPath(h.Argv[0], env); err == nil {
			c.Harnesses[h.Family] = h
		}
	}
}

func (c *Config) preferred() string {
	for _, h := range known() {
		if _, ok := c.Harnesses[h.Family]; ok {
			return h.Family
		}
	}
	return cmp.Or(c.Names()...)
}

// familyOf guesses from the programs in argv, then from the harness's first word.
func familyOf(name string, argv []string) string {
	for _, arg := range argv {
		for _, h := range known() {
			if !strings.HasPrefix(arg, "-") && firstWord(filepath.Base(arg)) == h.Family {
				return h.Family
			}
		}
	}
	return firstWord(name)
}

func firstWord(name string) string {
	return strings.ToLower(name[:strings.IndexAny(name+" ", " -_.@")])
}
