// Package wrapper runs an agent's own UI on the person's terminal, unchanged, and answers for it to the daemon.
//
//	program   finding it, and what is added to its command line
//	args      what the person's arguments ask for
//	run       one life of the UI: its process, its signals and its terminal
//	contact   the connection to the daemon, and the order to leave
//	hook      the command that the UI runs before each prompt
package wrapper

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"baton/client"
	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// programVar names this program to the hooks. So their text never changes, and Codex asks only once whether to trust them.
const programVar = "BATON_PROGRAM"

// A Program is an agent's own CLI.
type Program struct {
	home            client.Home
	family, harness string
	path            string
	env             []string
}

// Find looks on PATH for the program of a family. It gets the variables of the named
// harness, or else of the family's. A configuration that cannot be read does not keep it from running.
func Find(home client.Home, family, harness string) (p Program, err error) {
	p = Program{home: home, family: family, env: os.Environ()}
	if p.path, err = exec.LookPath(family); err != nil {
		return p, fmt.Errorf("there is no %s on PATH: install it, or add its folder", family)
	}
	self, err := os.Executable()
	if err != nil {
		return p, err
	}
	if cfg, err := config.Load(home.Dir, p.env); err == nil {
		harness = cmp.Or(harness, cfg.OfFamily(family))
		p.env = cfg.Harnesses[harness].Environ(p.env)
	}
	p.harness = cmp.Or(harness, family)
	p.env = slices.Concat(p.env, home.Environ(), []string{protocol.AgentMark(home.Dir), protocol.UIMark, programVar + "=" + self})
	return p, nil
}

// Exec replaces this process with the program.
func (p Program) Exec(args []string) error {
	cmd := exec.Cmd{Env: p.env} // whose Environ keeps only the last value of each variable
	return fmt.Errorf("cannot run %s: %w", p.path, syscall.Exec(p.path, append([]string{p.family}, args...), cmd.Environ()))
}

// withHooks returns args after the flags that give the UI its hooks, for this run alone.
func (p Program) withHooks(args []string) []string {
	var ours []string
	switch p.family {
	case "claude":
		if dir := filepath.Join(p.home.Dir, "claude-plugin"); writePlugin(dir) == nil { // without it the chat can still be pulled
			ours = []string{"--plugin-dir", dir}
		}
	case "codex":
		for _, event := range []string{eventPrompt, eventPermission} {
			ours = append(ours, "-c",
				fmt.Sprintf(`hooks.%s=[{hooks=[{type="command",command='exec "$%s" %s'}]}]`, event, programVar, protocol.UIHookCommand))
		}
		if !slices.Contains(args, "--no-daemon") { // the shared server would keep the chat, and its turn, after the UI has ended
			ours = append(ours, "--no-daemon")
		}
	}
	return append(ours, args...)
}

//go:embed all:plugin
var plugin embed.FS

// writePlugin brings Claude Code's plugin in dir up to date.
func writePlugin(dir string) error {
	return fs.WalkDir(plugin, "plugin", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := filepath.Join(dir, name[len("plugin"):])
		want, err := plugin.ReadFile(name)
		if have, _ := os.ReadFile(path); err != nil || bytes.Equal(have, want) {
			return err
		}
		if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
			return err
		}
		return durable.WriteFile(path, want)
	})
}
