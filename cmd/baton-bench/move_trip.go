package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/bundle"
	"baton/daemon/chatlog"
	"baton/daemon/protocol"
)

// turnBytes is how much the last turn before a return or a standby move adds to the chat.
const turnBytes = 100_000

// A machinePair is two paired machines, each a leg of a path away from their relay.
type machinePair struct {
	*rig.Rig
	laptop, desktop *rig.Machine
	line            *shaper.Line // shaped only while the clock runs
	leg             shaper.Shape
}

func startMachinePair(ctx context.Context, baton, dir string, leg shaper.Shape) (p *machinePair, err error) {
	p = &machinePair{line: shaper.New(shaper.Shape{}), leg: leg}
	if p.Rig, err = rig.Start(ctx, baton, dir); err != nil {
		return nil, err
	}
	address := strings.TrimPrefix(p.URL, "http://")
	if leg != (shaper.Shape{}) {
		address, err = p.line.Proxy("127.0.0.1:0", address)
	}
	if err == nil {
		p.laptop, err = p.Add(ctx, rig.Spec{Name: "laptop", URL: "http://" + address})
	}
	if err == nil {
		p.desktop, err = p.Add(ctx, rig.Spec{Name: "desktop", URL: "http://" + address})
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

// A trip is one chat on its way between two machines.
type trip struct {
	chat     corpus.Chat
	text     *corpus.Text
	turn     string // what a tool prints in its last turn
	from, to *rig.Machine
	asleep   bool // the target's link is stopped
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
	before := p.line.Sent()
	m := meter.Start(p.Relay.PID(), t.from.Daemon.PID(), t.from.Link.PID(), t.to.Daemon.PID(), t.to.Link.PID())
	err = m.Run(cmd)
	run.Usage, run.wire = m.Stop(), p.line.Sent()-before
	p.line.Reshape(shaper.Shape{})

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
	}
	return run, check()
}

// begin gives the source the chat, and has its agent take a turn.
func (t *trip) begin(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(project(t.from), 0o700),
		os.MkdirAll(project(t.to), 0o700), importChat(ctx, t.from, t.chat)); err != nil {
		return err
	}
	_, err := t.from.Run(ctx, "send", t.chat.ID, "Where were we?")
	return err
}

func importChat(ctx context.Context, m *rig.Machine, chat corpus.Chat) error {
	c, err := m.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = protocol.Import.Call(ctx, c, protocol.ImportParams{Path: chat.Dir})
	return err
}

var notInProjectName = regexp.MustCompile(`[^A-Za-z0-9]`)

// places returns the folders of the chat's log, its agent's store and its work.
func (t *trip) places(ctx context.Context, m *rig.Machine) ([]string, error) {
	c, err := m.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	chat, err := c.Chat(ctx, t.chat.ID)
	store := filepath.Join(m.UserHome, ".claude", "projects", notInProjectName.ReplaceAllString(chat.Cwd, "-"))
	return []string{filepath.Join(m.Home.Dir, "sessions", t.chat.ID), store, chat.Cwd}, err
}

// checker notes what the source has, and returns a check that the target has it.
func (t *trip) checker(ctx context.Context) (func() error, error) {
	places, err := t.places(ctx, t.from)
	if err != nil {
		return nil, err
	}
	log, logErr := printOf(filepath.Join(places[0], chatlog.File), 1<<62)
	store, storeErr := fingerprint(places[1])
	work, workErr := fingerprint(places[2])
	return func() error {
		places, err := t.places(ctx, t.to)
		if err != nil {
			return err
		}
		return errors.Join(fingerprints{chatlog.File: log}.arrivedIn(places[0]), store.arrivedIn(places[1]), work.arrivedIn(places[2]))
	}, errors.Join(logErr, storeErr, workErr)
}

// clear leaves both machines as if they had never seen the chat.
func (t *trip) clear(ctx context.Context) (err error) {
	for _, m := range []*rig.Machine{t.from, t.to} {
		_, _ = m.Run(ctx, "rm", t.chat.ID)                                                // after a failure it may not be there
		stores, _ := filepath.Glob(filepath.Join(m.UserHome, ".claude", "projects", "*")) // the pattern is valid
		for _, dir := range append(stores, project(m), filepath.Join(m.Home.Dir, protocol.WorkspacesDir)) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

// work takes the turn that adds turnBytes.
func (t *trip) work(ctx context.Context) error {
	path := filepath.Join(t.from.UserHome, "output")
	if err := os.WriteFile(path, []byte(t.turn), 0o600); err != nil {
		return err
	}
	_, err := t.from.Run(ctx, "send", t.chat.ID, "/run cat "+path)
	return err
}

func goAndWork(ctx context.Context, t *trip) error {
	if _, err := t.from.Run(ctx, "move", t.chat.ID, "--to", t.to.Name); err != nil {
		return err
	}
	t.from, t.to = t.to, t.from
	return t.work(ctx)
}

// standBy lets the copy catch up with a turn, as it does while the person reads the reply.
func standBy(ctx context.Context, t *trip) error {
	warm := func() error {
		_, err := t.from.Run(ctx, "standby", t.chat.ID, "--on", t.to.Name, "--wait")
		return err
	}
	return errors.Join(warm(), t.work(ctx), warm())
}

func sleepTarget(_ context.Context, t *trip) error {
	t.to.Link.Stop()
	t.asleep = true
	return nil
}

// wake starts the target's link, and waits for the parked chat to land.
func (t *trip) wake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := t.to.Link.Start(ctx)
	for moves := []move.Report(nil); err == nil && (moves == nil || !moves[0].State.Ended()); time.Sleep(20 * time.Millisecond) {
		err = t.from.JSON(ctx, &moves, "moves")
	}
	return err
}

// shareRepository gives both machines a checkout, and the source some uncommitted work.
func shareRepository(ctx context.Context, t *trip) error {
	if err := t.commitFiles(ctx, 500); err != nil {
		return err
	}
	if err := git(ctx, t.to, "clone", "--no-hardlinks", project(t.from), "."); err != nil {
		return err
	}
	return errors.Join(t.writeFile(0), t.writeFile(1), t.writeFile(2), t.writeFile(500))
}

func shareRepositoryAndStandBy(ctx context.Context, t *trip) error {
	return errors.Join(shareRepository(ctx, t), standBy(ctx, t))
}

// makeLargeRepository makes one that the target has never seen.
func makeLargeRepository(ctx context.Context, t *trip) error {
	return errors.Join(t.commitFiles(ctx, 5_000), git(ctx, t.from, "gc", "--quiet"), os.Remove(project(t.to)))
}

func (t *trip) commitFiles(ctx context.Context, n int) error {
	for i := range n {
		if err := t.writeFile(i); err != nil {
			return err
		}
	}
	return errors.Join(git(ctx, t.from, "init", "-b", "main"), git(ctx, t.from, "add", "."), git(ctx, t.from, "commit", "-m", "Begin"))
}

func (t *trip) writeFile(n int) error {
	f, err := bundle.Create(filepath.Join(project(t.from), fmt.Sprint(n/50), fmt.Sprint(n, ".go")), os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.WriteString(t.text.Code(10_000))
	return errors.Join(err, f.Close())
}

func git(ctx context.Context, m *rig.Machine, args ...string) error {
	if out, err := m.Command(ctx, "git", append([]string{"-C", project(m)}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return nil
}
