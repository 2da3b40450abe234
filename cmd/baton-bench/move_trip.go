package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/cmd/internal/slowdisk"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A trip is one chat on its way between two machines.
type trip struct {
	chat     corpus.Chat
	text     *corpus.Text
	turn     string // what a tool prints in its last turn
	from, to *rig.Machine
	asleep   bool // the target's link is stopped
	lastTurn bool // a turn ends just before the move
}

// time moves a chat whose agent is running and idle, and checks what arrived.
func (p *machinePair) time(ctx context.Context, c moveCase, t *trip) (run moveRun, err error) {
	t.from, t.to = p.laptop, p.desktop
	defer func() { err = errors.Join(err, t.clear(ctx)) }()
	if err := t.begin(ctx); err != nil {
		return run, err
	}
	if c.before != nil {
		if err := c.before(ctx, t); err != nil {
			return run, err
		}
	}
	check, err := t.checker(ctx)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return run, err
	}

	var stdout bytes.Buffer
	cmd := t.from.Command(ctx, p.Baton, "move", t.chat.ID, "--to", t.to.Name, "--json")
	cmd.Stdout = &stdout
	p.line.Reshape(p.leg)
	if t.lastTurn {
		t.turn = t.text.Code(turnBytes / 2)
		if err := t.work(ctx); err != nil {
			return run, err
		}
	}
	run, err = p.measure(cmd)

	var report move.Report
	if err = errors.Join(err, json.Unmarshal(stdout.Bytes(), &report)); err != nil {
		return run, err
	}
	if whole := c.profile.Bytes + c.profile.Noise + int64(c.profile.Files); report.Bytes < whole {
		return run, fmt.Errorf("the move was of %d bytes, and the chat has at least %d", report.Bytes, whole)
	}
	run.frozen = time.Duration(report.FrozenMs) * time.Millisecond
	if t.asleep {
		if err := t.wake(ctx); err != nil {
			return run, err
		}
	} else if run.flushes, err = t.frozenFlushes(ctx, report); err != nil {
		return run, err
	}
	return run, check()
}

// frozenFlushes returns the flushes that a freeze waited for: all of the source's,
// and the target's until it signed the receipt.
func (t *trip) frozenFlushes(ctx context.Context, left move.Report) ([]slowdisk.Flush, error) {
	source, err := slowdisk.Flushes(t.from.UserHome, left.FrozenAt, left.FrozenAt+left.FrozenMs)
	if source == nil {
		return nil, err
	}
	for wait.For(ctx, 20*time.Millisecond) { // the target lists the move once it has tidied up
		if arrived, err := t.to.LatestMove(ctx); err == nil && arrived.MoveID == left.MoveID {
			target, err := slowdisk.Flushes(t.to.UserHome, left.FrozenAt, arrived.StartedAt+arrived.TotalMs)
			return append(source, target...), err
		}
	}
	return nil, ctx.Err()
}

// measure runs a command on the clock, and then takes the shape off the line.
func (p *machinePair) measure(cmd *exec.Cmd) (run moveRun, err error) {
	defer p.line.Reshape(shaper.Shape{})
	before := p.line.Sent()
	m := meter.Start(p.Relay.PID(), p.laptop.Daemon.PID(), p.laptop.Link.PID(), p.desktop.Daemon.PID(), p.desktop.Link.PID())
	err = m.Run(cmd)
	run.Usage, run.wire = m.Stop(), p.line.Sent()-before
	return run, err
}

// begin gives the source the chat, and has its agent take a turn.
func (t *trip) begin(ctx context.Context) error {
	err := errors.Join(os.MkdirAll(project(t.from), 0o700), os.MkdirAll(project(t.to), 0o700), importChat(ctx, t.from, t.chat))
	if err != nil {
		return err
	}
	_, err = t.from.Run(ctx, "send", t.chat.ID, "Where were we?")
	return err
}

var notInProjectName = regexp.MustCompile(`[^A-Za-z0-9]`)

// places are where a machine has the parts of a chat.
type places struct{ session, store, work string }

func (t *trip) placesOn(ctx context.Context, m *rig.Machine) (places, error) {
	chat, err := describeChat(ctx, m, t.chat.ID)
	return places{
		session: filepath.Join(m.Home.Dir, "sessions", t.chat.ID),
		store:   filepath.Join(agentStores(m), notInProjectName.ReplaceAllString(chat.Cwd, "-")),
		work:    chat.Cwd,
	}, err
}

func agentStores(m *rig.Machine) string { return filepath.Join(m.UserHome, ".claude", "projects") }

// checker notes what the source has, and returns a check that the target has it.
func (t *trip) checker(ctx context.Context) (func() error, error) {
	from, err := t.placesOn(ctx, t.from)
	if err != nil {
		return nil, err
	}
	log, logErr := printOf(filepath.Join(from.session, daemontest.LogFile), wholeFile)
	store, storeErr := fingerprint(from.store)
	work, workErr := fingerprint(from.work)
	return func() error {
		to, err := t.placesOn(ctx, t.to)
		if err != nil {
			return err
		}
		return errors.Join(fingerprints{daemontest.LogFile: log}.arrivedIn(to.session), store.arrivedIn(to.store), work.arrivedIn(to.work))
	}, errors.Join(logErr, storeErr, workErr)
}

// clear leaves both machines as if they had never seen the chat.
func (t *trip) clear(ctx context.Context) (err error) {
	for _, m := range []*rig.Machine{t.from, t.to} {
		_, _ = m.Run(ctx, "rm", t.chat.ID)                             // after a failure it may not be there
		stores, _ := filepath.Glob(filepath.Join(agentStores(m), "*")) // the pattern is valid
		for _, dir := range append(stores, project(m), filepath.Join(m.Home.Dir, protocol.WorkspacesDir)) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

// wake starts the target's link, and waits for the parked chat to land.
func (t *trip) wake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.to.Link.Start(ctx); err != nil {
		return err
	}
	for wait.For(ctx, 20*time.Millisecond) {
		switch report, err := t.from.LatestMove(ctx); {
		case err != nil, report.State == move.Landed:
			return err
		case report.State == move.GivenBack:
			return fmt.Errorf("the parked chat was given back: %s", report.Error)
		}
	}
	return ctx.Err()
}
