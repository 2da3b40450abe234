// Package fleet owns reaching chats wherever they are: on this machine through
// its daemon's socket, and on the account's others through the link.
//
// Wherever it takes a machine, the empty name is this one.
package fleet

import (
	"context"
	"errors"
	"fmt"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/client/offer"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// A Fleet is the machines of an account, as seen from one home.
type Fleet struct {
	Home    client.Home
	Options client.Options
	// Progress, if set, tells the person of the wait for a machine to wake.
	Progress func(string)
}

// Link connects to this machine's link, and starts it if need be.
func (f Fleet) Link(ctx context.Context) (*link.Client, error) {
	socket, err := f.Home.Connect(ctx, f.Home.Link)
	if err != nil {
		return nil, err
	}
	l := link.NewClient(socket)
	l.Progress = f.Progress
	return l, nil
}

// A Daemon is a connection to one machine's daemon.
type Daemon struct {
	*client.Client
	Machine string
	role    trust.Role // of another machine, in a survey
}

// Key is how a person names one of the daemon's chats, or offers, from here.
func (d Daemon) Key(name string) string { return link.JoinChat(d.Machine, name) }

// Notifies reports whether the daemon's machine is set up to send notices.
func (d Daemon) Notifies(ctx context.Context) bool {
	to, _ := protocol.NotifySettings.Call(ctx, d, protocol.Empty{}) // not every daemon serves it
	return to.URL != "" || len(to.Command) > 0
}

// Reach connects to a machine's daemon, and first wakes a cloud machine that is stopped.
func (f Fleet) Reach(ctx context.Context, machine string) (Daemon, error) {
	return f.ReachAnd(ctx, machine, func(Daemon) {})
}

// ReachAnd also runs first, whose calls share a round trip with the greeting. They must be safe to repeat.
func (f Fleet) ReachAnd(ctx context.Context, machine string, first func(Daemon)) (Daemon, error) {
	if machine == "" {
		return f.connect(ctx, machine, first)
	}
	l, err := f.Link(ctx)
	if err != nil {
		return Daemon{}, err
	}
	defer l.Close()
	return link.Awake(ctx, l, func() (Daemon, error) { return f.connect(ctx, machine, first) })
}

func (f Fleet) connect(ctx context.Context, machine string, first func(Daemon)) (d Daemon, err error) {
	if machine != "" {
		if d, err = f.tunnel(ctx, machine, first); errors.Is(err, protocol.ErrClosed) {
			d, err = f.tunnel(ctx, machine, first) // the link had kept a tunnel whose far end has gone
		}
		if !errors.Is(err, link.ErrHere) {
			return d, err
		}
	}
	if d.Client, err = f.Home.Open(ctx, f.Options); err == nil {
		first(d)
	}
	return d, err
}

func (f Fleet) tunnel(ctx context.Context, machine string, first func(Daemon)) (Daemon, error) {
	socket, err := f.Home.Connect(ctx, f.Home.Link)
	if err != nil {
		return Daemon{}, err
	}
	stream, name, err := link.Connect(ctx, socket, machine)
	if err != nil {
		return Daemon{}, err
	}
	d := Daemon{Client: client.Start(stream, client.Options{Name: f.Options.Name, Version: f.Options.Version}), Machine: name}
	first(d)
	if err := d.Greeted(ctx); err != nil {
		return Daemon{}, errors.Join(err, d.Close())
	}
	return d, nil
}

// Redial is Reach, but does not start this machine's daemon, which the person
// may have stopped on purpose.
func (f Fleet) Redial(ctx context.Context, machine string) (d Daemon, err error) {
	if machine != "" {
		f.Progress = nil // the caller has the screen
		return f.Reach(ctx, machine)
	}
	d.Client, err = client.Dial(ctx, f.Home.Daemon.Socket, f.Options)
	return d, err
}

// Follow connects to the daemon that holds a chat now, and returns the chat's id.
// If the machine that it went to cannot be reached, it stops at the copy before.
func (f Fleet) Follow(ctx context.Context, key string) (d Daemon, id string, err error) {
	reached := map[string]Daemon{}
	var unreached error
	last, err := link.Locate(key, func(machine, key string) (chat protocol.Detail, err error) {
		if d, ok := reached[machine]; ok {
			return d.Chat(ctx, key)
		}
		var d Daemon
		if d, unreached = f.ReachAnd(ctx, machine, func(d Daemon) { chat, err = d.Chat(ctx, key) }); unreached != nil {
			return chat, unreached
		}
		reached[machine] = d
		return chat, err
	}, func(id string) []link.Sighting {
		seen, _, _ := f.sightings(ctx, []protocol.Summary{{SessionID: id}}) // Locate then fails as it would have
		return seen
	})
	if last.SessionID != "" && unreached != nil && (errors.Is(err, unreached) || link.IsNotFound(unreached)) {
		if _, failed := errors.AsType[link.WakeError](err); failed && f.Progress != nil {
			f.Progress(fmt.Sprintf("This is the copy from before it left: %v.", err))
		}
		err = nil
	}
	for machine, other := range reached {
		if err == nil && machine == last.Machine {
			d, id = other, last.SessionID
		} else {
			other.Close()
		}
	}
	return d, id, err
}

// Accept starts an offered chat on the machine that has the offer.
func (f Fleet) Accept(ctx context.Context, d Daemon, o offer.Open) (protocol.Summary, error) {
	if d.Machine == "" {
		return offer.Accept(ctx, d.Client, o, f.Home.Worktrees())
	}
	l, err := f.Link(ctx)
	if err != nil {
		return protocol.Summary{}, err
	}
	defer l.Close()
	return l.Accept(ctx, d.Machine, o, false)
}

// AcceptOn starts an offered chat on the machine that has the offer, and orders
// it moved to another with its folder. Its prompt first runs there.
func (f Fleet) AcceptOn(ctx context.Context, l *link.Client, d Daemon, o offer.Open, machine string) (report move.Report, err error) {
	if err := l.CheckTarget(ctx, machine); err != nil {
		return report, err
	}
	var child protocol.Summary
	if d.Machine == "" {
		child, err = offer.Prepare(ctx, d.Client, o, f.Home.Worktrees())
	} else {
		child, err = l.Accept(ctx, d.Machine, o, true)
	}
	if err != nil {
		return report, err
	}
	// The offer is answered, so its prompt is owed.
	report, err = l.Order(ctx, link.OrderParams{Chat: d.Key(child.SessionID), To: machine, SendDraft: true})
	if err != nil {
		err = fmt.Errorf("started the chat %s with the prompt as its draft, but did not move it: %w", d.Key(child.Name), err)
	}
	return report, err
}
