package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"baton/client/link"
	"baton/client/trust"
)

// surveyTime is how long a listing waits for the other machines.
const surveyTime = 3 * time.Second

// An Absence is a machine that a survey could not ask. With no name, it is all the others.
type Absence struct {
	Machine, Why string
}

func (a Absence) String() string {
	if a.Machine == "" {
		return "Other machines are left out: " + a.Why + "."
	}
	return a.Machine + " is left out: " + a.Why + "."
}

// Survey collects what ask finds on this machine and, unless onlyHere is set, on each
// other that is online. Only this machine's failure is an error, and ask may be repeated.
func Survey[T any](
	ctx context.Context, f Fleet, onlyHere bool, ask func(context.Context, Daemon) ([]T, error),
) (found []T, absent []Absence, err error) {
	askOne := func(ctx context.Context, m link.Machine) (items []T, person bool, err error) {
		d, unreached := f.connect(ctx, m.Name, func(d Daemon) {
			d.role = m.Role
			items, err = ask(ctx, d)
		})
		if unreached != nil {
			return nil, false, unreached
		}
		defer d.Close()
		return items, d.IsPerson(), err
	}
	here, person, err := askOne(ctx, link.Machine{})
	found = append([]T{}, here...)
	if err != nil || onlyHere || !person || !link.Joined(f.Home) {
		return found, nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	others, err := f.others(ctx)
	if err != nil {
		return found, []Absence{{Why: whyNot(err)}}, nil
	}
	answers, failures := make([][]T, len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, m := range others {
		asking.Go(func() { answers[i], _, failures[i] = askOne(ctx, m) })
	}
	asking.Wait()
	for i, m := range others {
		found = append(found, answers[i]...)
		if failures[i] != nil {
			absent = append(absent, Absence{m.Name, whyNot(failures[i])})
		}
	}
	return found, absent, nil
}

func whyNot(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer came within %v", surveyTime)
	} else if link.IsOffline(err) {
		return "it is offline"
	}
	return err.Error()
}

// others lists the machines that this one may reach.
func (f Fleet) others(ctx context.Context) (others []link.Machine, err error) {
	l, err := f.Link(ctx)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	machines, err := l.Members(ctx)
	for _, m := range machines {
		if m.Here && m.Role != trust.Personal {
			return nil, nil
		} else if !m.Here {
			others = append(others, m)
		}
	}
	return others, err
}
