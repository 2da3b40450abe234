package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"baton/client"
	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// printedBytes is how much source a tool prints in each turn.
	printedBytes = 25_000
	// workedFor is how long a turn runs before it is cut, and a running adapter has had to start.
	workedFor = 4 * time.Second

	agentChat = "work"
)

// An agentRun is what one move of a real agent's chat took.
type agentRun struct {
	move, request time.Duration // from the order to its end, and to the target's first model request
	floor         time.Duration // from session/load to that request, in a running adapter
	there, back   move.Report
	inTurn        int64 // the chat, compressed file after file
}

// An agentTrip is a real agent on two machines that share a repository. Each has its own model.
type agentTrip struct {
	*scene
	*machinePair
	agents []agenttest.Agent // the laptop's first
	models []*agenttest.Model
}

// trip moves a chat in mid-turn between new machines.
func (a *agentBench) trip(ctx context.Context, program, family string, standby bool) (run agentRun, err error) {
	err = play(ctx, a.dir, func(s *scene) {
		t, dir := &agentTrip{scene: s}, s.TempDir()
		baton, err := filepath.Abs(program)
		s.check(err)
		t.machinePair, err = startPairWith(ctx, baton, dir, benchPaths[a.path].Leg(), func(name string) map[string]rig.Harness {
			model := agenttest.NewModel(s)
			agent := agenttest.Setup(s, family, filepath.Join(dir, name), model)
			t.agents, t.models = append(t.agents, agent), append(t.models, model)
			return map[string]rig.Harness{family: {Argv: agent.Argv, Env: agent.EnvMap()}}
		})
		s.check(err)
		s.Cleanup(t.close)

		t.begin(a.turns)
		if standby {
			t.baton(t.laptop, "standby", agentChat, "--on", t.desktop.Name, "--wait")
		} else {
			run.inTurn = t.sizeInTurn()
		}
		t.interrupt(&run)
		if !standby {
			s.check(t.desktop.JSON(ctx, &run.back, "move", agentChat, "--to", t.laptop.Name))
			run.floor = t.floor(t.laptop, 0)
		} else {
			run.floor = t.floor(t.desktop, 1)
		}
	})
	return run, err
}

func (t *agentTrip) baton(m *rig.Machine, args ...string) {
	_, err := m.Run(t.ctx, args...)
	t.check(err)
}

// begin makes a chat, each of whose turns changes a file of the checkout and prints some source.
func (t *agentTrip) begin(turns int) {
	text, err := os.ReadFile(sourceText)
	t.check(errors.Join(err, os.MkdirAll(project(t.laptop), 0o700), os.MkdirAll(project(t.desktop), 0o700),
		git(t.ctx, t.laptop, "init", "-b", "main"), git(t.ctx, t.laptop, "commit", "--allow-empty", "-m", "Begin"),
		git(t.ctx, t.desktop, "clone", project(t.laptop), ".")))
	t.baton(t.laptop, "new", "--name", agentChat, "--cwd", project(t.laptop), "--policy", "approve-all")
	for turn := range turns {
		code := bytes.ToValidUTF8(text[turn*printedBytes:][:printedBytes], nil)
		t.check(os.WriteFile(filepath.Join(project(t.laptop), "code"), code, 0o600))
		t.baton(t.laptop, "send", agentChat, agenttest.Run("echo turn >> turns; cat code"))
	}
	t.baton(t.laptop, "send", agentChat, agenttest.Say("heron"))
	if t.agents[0].Family == "codex" { // its adapter has a real model name each chat, and the name costs a move time
		chat, err := describeChat(t.ctx, t.laptop, agentChat)
		t.check(err)
		agenttest.NameCodexChat(t, t.laptop.UserHome, *chat.AgentSessionID, "Birds")
	}
}

// interrupt moves the chat while its model is answering, and checks what the target's model is shown.
func (t *agentTrip) interrupt(run *agentRun) {
	gate := t.models[0].Hold()
	t.baton(t.laptop, "send", agentChat, "--no-wait", "a long job "+gate.Directive)
	gate.Await(t)
	wait.For(t.ctx, workedFor)
	t.check(settleDisk(t.ctx))

	t.line.Reshape(t.leg)
	began := time.Now()
	t.check(t.laptop.JSON(t.ctx, &run.there, "move", agentChat, "--to", t.desktop.Name, "--interrupt"))
	run.move = time.Since(began)
	request := t.models[1].Await(t, "") // its first
	run.request = request.At.Sub(began)
	t.line.Reshape(shaper.Shape{})
	if !request.Has(agenttest.Assistant, "heron") || request.Contains("restored_transcript") {
		t.Fatalf("the agent lost its memory:\n%s", request)
	}
	t.baton(t.desktop, "send", agentChat, agenttest.Say("egret")) // it waits for the cut turn's end
}

// floor gives the chat to an adapter that is running, with no daemon in between.
func (t *agentTrip) floor(m *rig.Machine, side int) time.Duration {
	chat, err := describeChat(t.ctx, m, agentChat)
	t.check(err)
	m.Daemon.Stop()
	adapter := t.agents[side].Start(t, chat.Cwd)
	wait.For(t.ctx, workedFor/4) // it has answered, and only finishes its chores
	began := time.Now()
	adapter.Load(*chat.AgentSessionID)
	adapter.Prompt(*chat.AgentSessionID, "the floor")
	return t.models[side].Await(t, "the floor").At.Sub(began)
}

// sizeInTurn compresses the chat as a move would if it did not take turns between the files.
func (t *agentTrip) sizeInTurn() int64 {
	var exported string
	t.check(t.laptop.WithDaemon(t.ctx, func(c *client.Client) error {
		result, err := protocol.Export.Call(t.ctx, c, protocol.ExportParams{SessionID: agentChat})
		exported = result.Path
		return err
	}))
	var packed bytes.Buffer
	encoder, err := zstd.NewWriter(&packed, zstd.WithWindowSize(8<<20), zstd.WithEncoderConcurrency(1))
	t.check(err)
	t.check(filepath.WalkDir(exported, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err == nil {
			_, err = encoder.Write(data)
		}
		return err
	}))
	t.check(encoder.Close())
	return int64(packed.Len())
}
