package move_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"baton/client/move"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// leg is the round trip from the mover to either end.
const leg = 20 * time.Millisecond

// ends are a source and a target that keep the rules, each a leg away.
type ends struct {
	live, pages int // of a live pass, and of the final one
	have        move.Inventory
	fail        map[string]error // by method, once

	mu             sync.Mutex
	calls          []string
	pass           string
	read, arrived  int
	flying, most   int
	frozen, thawed time.Time
	released       bool
	landed         bool
	state          move.State
}

// call runs f half a leg from now, and returns half a leg later.
func (e *ends) call(name string, f func()) error {
	time.Sleep(leg / 2)
	defer time.Sleep(leg / 2)
	e.mu.Lock()
	defer e.mu.Unlock()
	if name != "Read" && name != "Write" {
		e.calls = append(e.calls, name)
	}
	err := e.fail[name]
	delete(e.fail, name)
	if err == nil {
		f()
	}
	return err
}

func (e *ends) size() int {
	if e.pass == "final" {
		return e.pages
	}
	return e.live
}

func (e *ends) page(index int) move.Page {
	if index >= e.size() {
		return move.Page{Past: true}
	}
	e.read, e.flying = e.read+1, e.flying+1
	e.most = max(e.most, e.flying)
	return move.Page{
		Pass: e.pass, Index: index, Last: index == e.size()-1, Done: int64(index + 1), Total: int64(e.size()), Data: []byte("page"),
	}
}

func (e *ends) Describe(context.Context) (d move.Description, err error) {
	err = e.call("Describe", func() { d.Live = e.frozen.IsZero() })
	return d, err
}

func (e *ends) Open(_ context.Context, r move.Request) (p move.Page, err error) {
	name := map[bool]string{false: "live", true: "final"}[r.Final]
	err = e.call(name, func() {
		e.pass, e.read, e.arrived, e.flying = name, 0, 0, 0
		if r.Final && e.frozen.IsZero() {
			e.frozen = time.Now()
		}
		p = e.page(0)
	})
	return p, err
}

func (e *ends) Read(_ context.Context, _ string, index int) (p move.Page, err error) {
	err = e.call("Read", func() { p = e.page(index) })
	return p, err
}

func (e *ends) Release(context.Context) ([]byte, error) {
	return []byte("release"), e.call("Release", func() { e.released = e.pass == "final" && e.read == e.pages })
}

func (e *ends) Withdraw(context.Context, *move.Refusal) (r move.Result, err error) {
	err = e.call("Withdraw", func() {
		r.State = move.Moving
		if !e.released {
			e.state, r.State = move.GivenBack, move.GivenBack
		}
	})
	return r, err
}

func (e *ends) Settle(_ context.Context, receipt []byte) (r move.Result, err error) {
	err = e.call("Settle", func() { e.state, r.State, e.thawed = move.State(receipt), move.State(receipt), time.Now() })
	return r, err
}

func (e *ends) Check(context.Context, move.Description) (move.Inventory, error) {
	return e.have, e.call("Check", func() {})
}

func (e *ends) Write(context.Context, move.Page) (move.Inventory, error) {
	return e.have, e.call("Write", func() { e.arrived, e.flying = e.arrived+1, e.flying-1 })
}

func (e *ends) receipt() []byte {
	if e.landed {
		return []byte(move.Landed)
	}
	return []byte(move.GivenBack)
}

func (e *ends) Finish(context.Context, []byte) (receipt []byte, err error) {
	err = e.call("Finish", func() {
		e.landed = e.released && e.arrived == e.pages
		receipt = e.receipt()
	})
	return receipt, err
}

func (e *ends) Forget(context.Context, *move.Refusal) (receipt []byte, err error) {
	err = e.call("Forget", func() { receipt = e.receipt() })
	return receipt, err
}

func (e *ends) run(t *testing.T) (move.Result, error) {
	return move.Run(t.Context(), e, e, func(move.Progress) {})
}

func (e *ends) wantCalls(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(e.calls, " "); got != want {
		t.Errorf("the calls were %q, and not %q", got, want)
	}
}

func TestTheFreezeTakesThreeLegsWhateverTheSize(t *testing.T) {
	for _, live := range []int{1, 1000} {
		synctest.Test(t, func(t *testing.T) {
			e := &ends{live: live, pages: 1}
			var phases []move.Phase
			var wire int64
			result, err := move.Run(t.Context(), e, e, func(p move.Progress) { phases, wire = append(phases, p.Phase), p.Wire })
			if err != nil || result.State != move.Landed || e.thawed.Sub(e.frozen) != 3*leg {
				t.Errorf("%v after %v frozen: %v", result, e.thawed.Sub(e.frozen), err)
			}
			e.wantCalls(t, "Describe Check live final Release Finish Settle")
			if got := fmt.Sprint(slices.Compact(phases)); got != "[check copy wait freeze finish commit]" || wire != int64(4*(live+1)) {
				t.Errorf("it showed %s and %d bytes", got, wire)
			}
			if e.most > move.Window || live > move.Window && e.most < move.Window/2 {
				t.Errorf("%d pages were on their way at once", e.most)
			}
		})
	}
}

func TestAWarmTargetGetsNoLivePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, began := &ends{pages: 1, have: move.Inventory{Warm: true}}, time.Now()
		if result, err := e.run(t); err != nil || result.State != move.Landed || time.Since(began) != 6*leg {
			t.Errorf("%v after %v: %v", result, time.Since(began), err)
		}
		e.wantCalls(t, "Describe Check final Release Finish Settle")
	})
}

func TestCopyNeverFreezesOrGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &ends{live: 40, have: move.Inventory{Warm: true}, fail: map[string]error{"Check": refusal}}
		if err := move.Copy(t.Context(), e, e); !errors.Is(err, refusal) {
			t.Errorf("a refusal gave %v", err)
		}
		if err := move.Copy(t.Context(), e, e); err != nil || e.arrived != 40 {
			t.Errorf("%d pages arrived: %v", e.arrived, err)
		}
		e.wantCalls(t, "Describe Check Describe Check live")
	})
}

var refusal = move.ReasonSpace.Refuse("full")

func TestARefusalGivesTheChatBack(t *testing.T) {
	for _, c := range []struct {
		at, calls string
		have      move.Inventory
	}{
		{"Check", "Describe Check Withdraw Forget", move.Inventory{}},
		{"Write", "Describe Check live Withdraw Forget", move.Inventory{}},
		{"Release", "Describe Check live final Release Withdraw Forget", move.Inventory{}},
		{"Finish", "Describe Check live final Release Finish Withdraw Forget Settle", move.Inventory{}},
		// A released chat needs the target's word, which a store cannot give.
		{"Write", "Describe Check final Release Withdraw Forget Settle", move.Inventory{Warm: true}},
		{"Write", "Describe Check final Withdraw Forget", move.Inventory{OnePass: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := &ends{live: 1, pages: 1, have: c.have, fail: map[string]error{c.at: refusal}}
			if result, err := e.run(t); err != nil || result.State != move.GivenBack || e.state != move.GivenBack {
				t.Errorf("a refusal at %s gave %v: %v", c.at, result, err)
			}
			e.wantCalls(t, c.calls)
		})
	}
}

func TestAnyOtherFailureDecidesNothing(t *testing.T) {
	lost := errors.New("lost")
	for at := range strings.FieldsSeq("Describe Check live Read Write final Release Finish Settle") {
		synctest.Test(t, func(t *testing.T) {
			e := &ends{live: 3, pages: 3, fail: map[string]error{at: lost}}
			if _, err := e.run(t); !errors.Is(err, lost) || e.state != "" {
				t.Errorf("a failure at %s left the move %q: %v", at, e.state, err)
			}
			if result, err := e.run(t); err != nil || result.State != move.Landed {
				t.Errorf("after a failure at %s, the next run gave %v: %v", at, result, err)
			}
		})
	}
}

func TestGivingUpFindsAChatThatHasLanded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &ends{released: true, landed: true}
		if result, err := move.GiveUp(t.Context(), e, e, refusal); err != nil || result.State != move.Landed {
			t.Errorf("got %v: %v", result, err)
		}
	})
}

func TestASequencerOrdersPagesAndStopsAtAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := move.NewSequencer(2)
		var through []int
		errs := make([]error, 7)
		var pages sync.WaitGroup
		for _, index := range []int{6, 5, 4, 1, 3, 2} {
			pages.Go(func() {
				errs[index] = turn.Do(t.Context(), index, func() error {
					through = append(through, index)
					if index == 4 {
						return refusal
					}
					return nil
				})
			})
			synctest.Wait()
		}
		pages.Wait()
		if !slices.Equal(through, []int{2, 3, 4}) ||
			!slices.Equal(errs[1:], []error{move.ErrStale, nil, nil, refusal, refusal, refusal}) {
			t.Errorf("%v went through, with %v", through, errs)
		}

		turn = move.NewSequencer(0)
		pages.Go(func() { errs[0] = turn.Do(t.Context(), 1, nil) })
		synctest.Wait()
		turn.Close()
		pages.Wait()
		if !errors.Is(errs[0], move.ErrStale) {
			t.Errorf("closing gave a waiting page %v", errs[0])
		}
	})
}
