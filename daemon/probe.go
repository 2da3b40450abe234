package daemon

import (
	"cmp"
	"context"
	"os"
	"reflect"
	"time"

	"baton/daemon/agent"
	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// probeValid is how long a good probe stands for the next, which saves a move seconds.
const probeValid = 10 * time.Minute

type goodProbe struct {
	harness config.Harness
	at      time.Time
}

func (d *Daemon) probe(r *call, p protocol.ProbeParams) (none protocol.Empty, err error) {
	defer d.busy.lock("probe/" + p.Harness)()
	_, h, err := d.harnessFor(p.Harness)
	if err == nil {
		stored, _ := d.probes.Load(p.Harness)
		if last, ok := stored.(goodProbe); ok && !p.Fresh && time.Since(last.at) < probeValid && reflect.DeepEqual(last.harness, h) {
			return none, nil
		}
		d.probes.Delete(p.Harness)
		err = d.tryAgent(r.ctx(), h)
	}
	if err != nil {
		return none, protocol.RefusedHarness.Errorf("%s does not start: %v", p.Harness, err).
			With(protocol.ErrorData{Harness: p.Harness})
	}
	d.probes.Store(p.Harness, goodProbe{h, time.Now()})
	return none, nil
}

func (d *Daemon) tryAgent(ctx context.Context, h config.Harness) error {
	// Always the same folder, since agents keep notes on each one that they see.
	dir := d.path("probe")
	if err := os.MkdirAll(dir, durable.DirMode); err != nil {
		return err
	}
	a, err := d.startAgent(h, dir, agent.Hooks{})
	if err != nil {
		return err
	}
	defer a.Stop()
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeouts.AgentStart)
	defer cancel()
	greeting, err := agent.Initialize.Call(ctx, a, d.greeting())
	if err = cmp.Or(err, greeting.Check()); err == nil {
		_, err = agent.New.Call(ctx, a, agent.SessionParams{Cwd: dir, MCPServers: []agent.MCPServer{}})
	}
	if err != nil {
		return a.Explain(err)
	}
	return nil
}
