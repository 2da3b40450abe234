package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"baton/client"
	"baton/client/move"
	"baton/daemon/durable"
)

// A Spec describes a machine. Only Name is required.
type Spec struct {
	Name  string
	Cloud bool
	// UserHome defaults to a folder called Name in the rig's.
	UserHome string
	// Harnesses default to the built-in agent, with its memory kept as Claude Code's is.
	Harnesses map[string]Harness
	// URL reaches the relay by another way, such as through a proxy.
	URL string
	// JoinFlags are added to `baton join`.
	JoinFlags []string
}

// A Harness is an agent, as config.json names it.
type Harness struct {
	Argv   []string          `json:"argv"`
	Family string            `json:"family,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
}

// A Machine is a home with its daemon and its link.
type Machine struct {
	Name         string
	UserHome     string
	Home         client.Home
	Env          []string
	Daemon, Link *Process
}

// NewMachine makes a machine's home in dir, and starts nothing.
func NewMachine(baton, dir string, spec Spec) (m *Machine, err error) {
	m = &Machine{Name: spec.Name, UserHome: cmp.Or(spec.UserHome, filepath.Join(dir, spec.Name))}
	if m.Home, err = client.HomeAt(filepath.Join(m.UserHome, ".baton")); err != nil {
		return nil, err
	}
	m.Home.Executable, m.Env = baton, baseEnv(m.UserHome)
	service := func(s client.Service) *Process {
		return &Process{Args: []string{baton, s.Name}, Env: m.Env, Log: s.Log, service: &s}
	}
	m.Daemon, m.Link = service(m.Home.Daemon), service(m.Home.Link)

	if spec.Harnesses == nil {
		spec.Harnesses = map[string]Harness{"scripted": {Argv: []string{baton, "scripted-agent"}, Family: "claude"}}
	}
	config, err := json.Marshal(struct {
		Harnesses map[string]Harness `json:"harnesses"`
	}{spec.Harnesses})
	if err == nil {
		err = os.MkdirAll(m.Home.Dir, durable.DirMode)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(m.Home.Dir, "config.json"), config, durable.FileMode)
	}
	return m, err
}

// Command returns a program to be run in the machine's home, with its environment.
func (m *Machine) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = m.UserHome, m.Env
	return cmd
}

// Run runs a baton command, and returns its stdout.
func (m *Machine) Run(ctx context.Context, args ...string) (string, error) {
	return m.Feed(ctx, "", args...)
}

// Feed is Run with text on stdin.
func (m *Machine) Feed(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := m.Command(ctx, m.Home.Executable, args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("`baton %s` on %s: %w: %s", strings.Join(args, " "), m.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), err
}

// JSON runs a baton command with --json, and decodes what it prints, even if it then fails.
func (m *Machine) JSON(ctx context.Context, result any, args ...string) error {
	stdout, err := m.Run(ctx, append([]string{"--json"}, args...)...)
	return cmp.Or(err, json.Unmarshal([]byte(stdout), result))
}

// LatestMove returns the newest move that `baton moves` lists.
func (m *Machine) LatestMove(ctx context.Context) (move.Report, error) {
	var moves []move.Report
	if err := m.JSON(ctx, &moves, "moves"); err != nil {
		return move.Report{}, err
	}
	if len(moves) == 0 {
		return move.Report{}, fmt.Errorf("%s lists no move", m.Name)
	}
	return moves[0], nil
}

// Dial connects to the machine's daemon.
func (m *Machine) Dial(ctx context.Context) (*client.Client, error) {
	return client.Dial(ctx, m.Home.Daemon.Socket, client.Options{})
}

// WithDaemon runs use on a connection of its own to the machine's daemon.
func (m *Machine) WithDaemon(ctx context.Context, use func(*client.Client) error) error {
	c, err := m.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

// Git runs git in dir. An error quotes what it printed.
func (m *Machine) Git(ctx context.Context, dir string, args ...string) error {
	out, err := m.Command(ctx, "git", append([]string{"-C", dir}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return nil
}

// Close ends the link and the daemon, also ones that a command started on demand.
func (m *Machine) Close() {
	m.Link.Stop()
	m.Daemon.Stop()
	_, _ = m.Run(context.Background(), "stop") // nothing more can be done about one that will not
	// A daemon that is ending by itself no longer answers, but still writes.
	ctx, cancel := context.WithTimeout(context.Background(), stopTime)
	defer cancel()
	_ = m.Home.AwaitStop(ctx, m.Home.Daemon)
}
