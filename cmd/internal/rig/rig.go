// Package rig owns a relay and machines that run as real processes in a scratch
// folder, for the demo, the benchmarks and the end-to-end tests. Each machine has
// a home of its own and an environment built from nothing.
package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
	"baton/relay/operator"
)

// A Rig is one relay and the machines of one account on it.
type Rig struct {
	Dir      string
	Baton    string // the program
	Relay    *Process
	URL      string
	Address  string // where the relay listens
	Admin    string // the relay's admin address
	Machines []*Machine
}

// Start starts a relay on free ports of the loopback interface, with any further flags.
func Start(ctx context.Context, baton, dir string, flags ...string) (*Rig, error) {
	r := &Rig{Dir: dir, Baton: baton}
	if err := os.MkdirAll(dir, durable.DirMode); err != nil {
		return nil, err
	}
	args := slices.Concat([]string{baton, "relay", "--json", "--data", r.RelayData()}, flags)
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	r.Relay = &Process{
		Args: append(slices.Clip(args), "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"),
		Env:  baseEnv(dir), Log: filepath.Join(dir, "relay.log"),
	}
	if err := errors.Join(r.Relay.start(in), in.Close()); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { out.Close() })()
	var addresses struct{ URL, Listen, Admin string }
	if err := json.NewDecoder(out).Decode(&addresses); err != nil {
		r.Close()
		return nil, errors.Join(ctx.Err(), fmt.Errorf("the relay did not start: %s", r.Relay.Output()))
	}
	r.URL, r.Address, r.Admin = addresses.URL, addresses.Listen, addresses.Admin
	// A restart comes back on the same ports.
	r.Relay.Args = slices.Concat(args, []string{"--listen", r.Address, "--admin", r.Admin})
	return r, nil
}

// RelayData is the relay's data folder.
func (r *Rig) RelayData() string { return filepath.Join(r.Dir, "relay") }

// baseEnv passes on only what finds programs, and keeps the user's git settings out.
func baseEnv(home string) []string {
	return []string{
		"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GORACE=atexit_sleep_ms=0",
		"GIT_AUTHOR_NAME=Baton", "GIT_AUTHOR_EMAIL=baton@example.com",
		"GIT_COMMITTER_NAME=Baton", "GIT_COMMITTER_EMAIL=baton@example.com",
	}
}

// Add starts a machine and pairs it: the first opens the account, and invites the rest.
func (r *Rig) Add(ctx context.Context, spec Spec) (*Machine, error) {
	m, err := NewMachine(r.Baton, r.Dir, spec)
	if err != nil {
		return nil, err
	}
	r.Machines = append(r.Machines, m)
	if err := errors.Join(m.Daemon.Start(ctx), m.Link.Start(ctx)); err != nil {
		return nil, err
	}
	var invitation operator.Invitation
	if first := r.Machines[0]; m == first {
		err = m.JSON(ctx, &invitation, "relay", "invite", "--data", r.RelayData())
	} else {
		err = first.JSON(ctx, &invitation, "invite", fmt.Sprint("--cloud=", spec.Cloud))
	}
	if err != nil {
		return nil, err
	}
	join := append([]string{"join", cmp.Or(spec.URL, r.URL), "--name", spec.Name}, spec.JoinFlags...)
	_, err = m.Feed(ctx, invitation.Code, join...)
	return m, err
}

// Close ends every process. It leaves the folder.
func (r *Rig) Close() {
	for _, m := range r.Machines {
		m.Close()
	}
	r.Relay.Stop()
}
