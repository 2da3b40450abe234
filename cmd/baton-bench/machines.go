package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"baton/client"
	"baton/client/link"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/protocol"
)

// A machinePair is two paired machines, each a leg of a path away from their relay.
type machinePair struct {
	*rig.Rig
	laptop, desktop *rig.Machine
	line            *shaper.Line // shaped only while the clock runs
	leg             shaper.Shape
}

func startMachinePair(ctx context.Context, baton, dir string, leg shaper.Shape) (*machinePair, error) {
	return startPairWith(ctx, baton, dir, leg, func(string) map[string]rig.Harness { return nil })
}

// startPairWith gives each machine the harnesses for its name, the laptop first.
func startPairWith(
	ctx context.Context, baton, dir string, leg shaper.Shape, harnesses func(name string) map[string]rig.Harness,
) (p *machinePair, err error) {
	p = &machinePair{line: shaper.New(shaper.Shape{}), leg: leg}
	if p.Rig, err = rig.Start(ctx, baton, dir); err != nil {
		return nil, err
	}
	address := strings.TrimPrefix(p.URL, "http://")
	if leg != (shaper.Shape{}) {
		address, err = p.line.Proxy("127.0.0.1:0", address)
	}
	if err == nil {
		p.laptop, err = p.Add(ctx, rig.Spec{Name: "laptop", URL: "http://" + address, Harnesses: harnesses("laptop")})
	}
	if err == nil {
		p.desktop, err = p.Add(ctx, rig.Spec{Name: "desktop", URL: "http://" + address, Harnesses: harnesses("desktop")})
	}
	if err != nil {
		p.close()
	}
	return p, err
}

func (p *machinePair) close() {
	p.Close()
	p.line.Close()
}

func project(m *rig.Machine) string { return filepath.Join(m.UserHome, "project") }

// startDaemon starts a machine that has no link.
func (b *bench) startDaemon(ctx context.Context, spec rig.Spec) (*rig.Machine, error) {
	m, err := rig.NewMachine(b.baton, b.dir, spec)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(project(m), 0o700); err != nil {
		return nil, err
	}
	if err := m.Daemon.Start(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// git runs in a machine's project.
func git(ctx context.Context, m *rig.Machine, args ...string) error {
	return m.Git(ctx, project(m), args...)
}

func importChat(ctx context.Context, m *rig.Machine, chat corpus.Chat) error {
	return m.WithDaemon(ctx, func(c *client.Client) error {
		_, err := protocol.Import.Call(ctx, c, protocol.ImportParams{Path: chat.Dir})
		return err
	})
}

// seedChat gives a machine a new chat of that size, and keeps no other copy.
func seedChat(ctx context.Context, m *rig.Machine, text *corpus.Text, bytes int64) (corpus.Chat, error) {
	chat, err := corpus.Write(filepath.Join(m.UserHome, "chat"), corpus.Profile{Bytes: bytes}, text, "scripted", project(m))
	if err != nil {
		return chat, err
	}
	return chat, errors.Join(importChat(ctx, m, chat), os.RemoveAll(chat.Dir))
}

func describeChat(ctx context.Context, m *rig.Machine, id string) (chat protocol.Detail, err error) {
	err = m.WithDaemon(ctx, func(c *client.Client) (err error) {
		chat, err = c.Chat(ctx, id)
		return err
	})
	return chat, err
}

func withLink(ctx context.Context, m *rig.Machine, use func(*link.Client) error) error {
	conn, err := m.Home.Link.Dial(ctx)
	if err != nil {
		return err
	}
	l := link.NewClient(conn)
	defer l.Close()
	return use(l)
}
