package harness

import (
	"cmp"
	"context"
	"errors"
	"os"
	"reflect"
	"time"

	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// probeValid is how long a good probe answers for the next. It saves seconds for each
// of several chats that move together, and few people sign out within it.
const probeValid = time.Minute

// A trial is what a probe tries.
type trial struct {
	harness config.Harness
	model   string
}

type goodProbe struct {
	trial trial
	at    time.Time
}

var errSignedOut = errors.New("it is signed out: sign in with the agent's own command on this machine")

// Probe tries whether a harness's agent starts and is signed in.
func (s *Set) Probe(ctx context.Context, p protocol.ProbeParams) (none protocol.Empty, err error) {
	defer s.Home.Lock("probe/" + p.Harness)()
	t := trial{model: *cmp.Or(p.Model, new(string))}
	key := [2]string{p.Harness, t.model} // chats that move together may take turns at two models
	if _, t.harness, err = s.Runnable(p.Harness); err == nil {
		stored, _ := s.probes.Load(key)
		if last, ok := stored.(goodProbe); ok && !p.Fresh && time.Since(last.at) < probeValid && reflect.DeepEqual(last.trial, t) {
			return none, nil
		}
		s.probes.Delete(key)
		err = s.tryAgent(ctx, t)
	}
	if err != nil {
		return none, protocol.RefusedHarness.Errorf("%s does not start: %v", p.Harness, err).
			With(protocol.ErrorData{Harness: p.Harness})
	}
	s.probes.Store(key, goodProbe{t, time.Now()})
	return none, nil
}

func (s *Set) tryAgent(ctx context.Context, t trial) error {
	// Always the same folder, since agents keep notes on each one that they see.
	dir := s.Home.Path("probe")
	if err := os.MkdirAll(dir, durable.DirMode); err != nil {
		return err
	}
	process, err := s.launch(t.harness, dir)
	if err != nil {
		return err
	}
	a := process.Connect(agent.Hooks{})
	defer a.Stop()
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	greeting, err := agent.Initialize.Call(ctx, a, s.Greeting())
	if err = cmp.Or(err, greeting.Check()); err != nil {
		return a.Explain(err)
	}
	session, err := agent.New.Call(ctx, a, agent.SessionParams{Cwd: dir, MCPServers: []agent.MCPServer{}})
	if err != nil {
		return a.Explain(err)
	}
	// Gemini refuses a session when it is signed out. The others wait for the first prompt.
	if greeting.CanTellAuth() {
		if auth, err := agent.AuthStatus.Call(ctx, a, protocol.Empty{}); err != nil {
			return a.Explain(err)
		} else if auth.SignedOut() {
			return errSignedOut
		}
	}
	if cli, ok := s.openCodeOf(t.harness, dir); ok {
		return cli.checkSignedIn(ctx, session, t.model)
	}
	return nil
}
