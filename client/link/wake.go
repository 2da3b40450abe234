package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// wakeTime is how long a machine has to boot.
	wakeTime = 5 * time.Minute
	// wakeFailures is how many calls of the wake URL may fail while a command waits.
	wakeFailures = 4
	// A command asks every wakePoll, and says every wakeReminder that it still waits.
	wakePoll, wakeReminder = 200 * time.Millisecond, 15 * time.Second
)

const wakeMethod protocol.Method[named, relayproto.Woken] = "wake"

const reasonStopped = "link.stopped"

// stopped is the error of a call that needs a cloud machine to be started. A link never does
// that unasked, so that no listing or standby costs a boot: see [Awake].
func stopped(machine, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeRefused, format, args...).With(protocol.ErrorData{Reason: reasonStopped, Machine: machine})
}

// wake goes by name, since the machine that answers the call may be a new one.
func (l *Link) wake(ctx context.Context, p named) (relayproto.Woken, error) {
	machine, err := findMachine(l.account.Get(), p.Name)
	if err != nil && protocol.Data(err).Reason != reasonStopped {
		return relayproto.Woken{}, err
	}
	return relayproto.Wake.Call(ctx, &l.uplink, relayproto.WakeParams{Machine: machine.Key})
}

// checkAwake keeps an order from being parked for a machine that a reusable code may replace. That
// boots on an empty disk, with new keys, and could then neither open the order nor refuse it.
func (l *Link) checkAwake(ctx context.Context, target trust.Machine) error {
	if target.Role != trust.Cloud || !l.account.Get().Roster.Reusable() {
		return nil
	}
	woken, err := l.wake(ctx, named{target.Name})
	if err != nil || woken.State == relayproto.WakeOnline || woken.State == relayproto.WakeOff {
		return err
	}
	return stopped(target.Name, "%s is offline", target.Name)
}

// Awake runs work, and again once it has woken a cloud machine for lack of which work failed.
// Callers that need the same machine at once share one wait, and so should share ctx.
func Awake[R any](ctx context.Context, c *Client, work func() (R, error)) (R, error) {
	result, err := work()
	// A machine may stop again, or the work may need two.
	for tries := 0; tries < 10 && protocol.Data(err).Reason == reasonStopped; tries++ {
		machine := protocol.Data(err).Machine
		switch _, failure, _ := c.wakes.Do(strings.ToLower(machine), func() (any, error) { return nil, c.wakeOnce(ctx, machine) }); {
		case errors.Is(failure, errNoWakeURL):
			return result, err
		case failure != nil:
			return result, failure
		}
		result, err = work()
	}
	return result, err
}

var errNoWakeURL = errors.New("the relay has no wake URL")

// A WakeError says why a machine did not come online.
type WakeError struct{ error }

// wakeOnce does not wait again for a machine that has failed this client, as each of ten chats would.
func (c *Client) wakeOnce(ctx context.Context, machine string) error {
	if failure, failed := c.unwoken.Load(machine); failed {
		return failure.(WakeError)
	}
	err := c.wake(ctx, machine)
	if err == nil || ctx.Err() != nil || errors.Is(err, errNoWakeURL) {
		return err
	}
	c.unwoken.Store(machine, WakeError{err})
	return WakeError{err}
}

// wake returns once the machine is online.
func (c *Client) wake(ctx context.Context, machine string) error {
	began, said, failed := time.Now(), 0, map[int]bool{}
	say := func(format string, args ...any) {
		if said++; c.Progress != nil {
			c.Progress(fmt.Sprintf(format, args...))
		}
	}
	for {
		woken, err := wakeMethod.Call(ctx, c.conn, named{machine})
		if woken.State == relayproto.WakeFailing {
			failed[woken.Calls] = true
		}
		switch waited := time.Since(began); {
		case err != nil:
			return fmt.Errorf("cannot wake %s: %w", machine, err)
		case woken.State == relayproto.WakeOff:
			return errNoWakeURL
		case woken.State == relayproto.WakeOnline:
			if said > 0 {
				say("%s is up, after %v.", machine, waited.Round(time.Second/10))
			}
			return nil
		case len(failed) >= wakeFailures:
			return fmt.Errorf("cannot wake %s: the relay's wake URL failed %d times, and the relay's log says why: "+
				"tell its operator, or start the machine yourself", machine, len(failed))
		case waited > wakeTime:
			return fmt.Errorf("%s did not come online within %.0f minutes of its wake call: see its log, and try again", machine, wakeTime.Minutes())
		case said == 0:
			say("Waking %s. This waits for up to %.0f minutes.", machine, wakeTime.Minutes())
		case waited > time.Duration(said)*wakeReminder:
			say("Still waiting for %s, after %v.", machine, waited.Round(time.Second))
		}
		if !wait.For(ctx, wakePoll) {
			return ctx.Err()
		}
	}
}
