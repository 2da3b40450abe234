package linktest_test

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"baton/client/link/linktest"
	"baton/daemon/wait"
)

var (
	schedules = flag.Int("schedules", 200, "how many schedules the simulation runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	timeLimit = flag.Duration("for", 0, "start no schedule after this long")
	failures  = flag.Int("failures", 1, "stop after this many schedules have failed")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)  // goroutines then mostly take their turns in one order
	debug.SetGCPercent(-1) // and a collection, which reorders them, is rare
	debug.SetMemoryLimit(256 << 20)
	goleak.VerifyTestMain(m)
}

// play runs one schedule, and returns its trace.
func play(t *testing.T, seed uint64) (trace []string) {
	// A goroutine that waits for a mutex stops the simulated clock for good.
	stuck := time.AfterFunc(5*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprint("deadlock with seed ", seed))
	})
	defer stuck.Stop()
	c := newChaos(seed)
	linktest.Run(t, seed, c, func(t *testing.T, w *linktest.World) {
		s := stories[seed%uint64(len(stories))]
		w.Note("seed %d: %s", seed, s.name)
		c.w, c.settling, c.called = w, make(chan struct{}), wait.NewBell()
		parks := pick(c.dice("parking"), 0, 0, 0.25, 0.75)
		w.Relay.Parks = func() bool { return c.dice("parks").Float64() < parks }
		p := &person{t: t, w: w, chaos: c, dice: c.dice("person"), settle: sync.OnceFunc(func() { close(c.settling) })}
		if strings.Contains(s.name, "cloud") {
			p.cloud = w.AddCloud("vm")
			synctest.Wait()
			c.called.Clear() // those calls were about no move
		}
		p.begin()
		c.raging.Store(true)
		if c.dice("hostility").IntN(3) == 0 {
			c.forgets.Store(true)
			w.Go(p.meddle)
		}
		s.play(p)
		p.settle()
		p.pause(time.Second)
		w.Relay.Redeliver(t.Context())
		c.raging.Store(false)
		w.Note("the faults stop")
		p.judge()
		trace = w.Trace()
	})
	return trace
}

func TestSimulation(t *testing.T) {
	began, ran, failed := time.Now(), 0, 0
	for ; ran < *schedules && failed < *failures && (*timeLimit == 0 || time.Since(began) < *timeLimit); ran++ {
		seed := *firstSeed + uint64(ran)
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { play(t, seed) }) {
			failed++
			t.Errorf("to replay: go test ./client/link/linktest -run TestSimulation -seed %d -schedules 1 -count 10", seed)
		}
	}
	fmt.Fprintf(t.Output(), "%d schedules in %v, %d failed\n%s", ran, time.Since(began).Round(time.Second), failed, totals.summary())
	if ran >= 2000 {
		totals.requireCoverage(t)
	}
}

// The seed fixes every fault, delay and key, but not how Go orders goroutines
// within one instant. This measures how much that leaves.
func TestSchedulesReplay(t *testing.T) {
	tried, same, never := max(*schedules/10, 1), 0, 0
	for seed := *firstSeed; seed < *firstSeed+uint64(tried); seed++ {
		runs := [][]string{outline(play(t, seed))}
		for { // a busy machine preempts goroutines, so a schedule gets four runs to repeat one
			next := outline(play(t, seed))
			if slices.ContainsFunc(runs, func(run []string) bool { return slices.Equal(run, next) }) {
				break
			} else if runs = append(runs, next); len(runs) == 4 {
				never++
				break
			}
		}
		if len(runs) == 1 {
			same++
		}
	}
	t.Logf("%d of %d schedules had the same events at the same times in two runs", same, tried)
	if tried >= 20 && never > tried/2 {
		t.Error("too few schedules replay")
	}
}

// unseeded matches the names that the seed does not fix: of scratch files, and the counter in a chat's id.
var unseeded = regexp.MustCompile(`(\.tmp-|baton|Replay)\d+|\.baton\.[0-9a-f-]+|-7[0-9a-f]{3}-`)

func outline(trace []string) []string {
	for i, line := range trace {
		trace[i] = unseeded.ReplaceAllString(line, "*")
	}
	slices.Sort(trace)
	return trace
}

// totals counts what the schedules have met, to show that they met it.
var totals = tally{counts: map[string]int{}}

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		t.counts[name]++
	}
}

func (t *tally) summary() string {
	var text strings.Builder
	kinds, crashed := 0, 0
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		if kind, ok := strings.CutPrefix(name, "step: "); ok {
			kinds, crashed = kinds+1, crashed+min(t.counts["crash: "+kind], 1)
			if testing.Verbose() {
				fmt.Fprintf(&text, "%9d crashes in %d: %s\n", t.counts["crash: "+kind], t.counts[name], kind)
			}
		} else if !strings.HasPrefix(name, "crash: ") {
			fmt.Fprintf(&text, "%9d %s\n", t.counts[name], name)
		}
	}
	return fmt.Sprintf("%s%9d of %d kinds of durable step met a crash\n", &text, crashed, kinds)
}

func (t *tally) requireCoverage(test *testing.T) {
	const common = 4000 // a step that is taken this often has had every chance
	for name, n := range t.counts {
		if kind, ok := strings.CutPrefix(name, "step: "); ok && n >= common && t.counts["crash: "+kind] == 0 {
			test.Errorf("no schedule crashed at %q", kind)
		}
	}
	for _, state := range []string{
		"back on A before the first commit", "round all three machines", "forced",
		"cancelled before the release", "cancelled after the release", "a cut turn continued",
		"home from the cloud", "revived", "a revived memory", "every turn at home",
		"a damaged standby", "a damaged log that was left behind", "a damaged memory that was left behind",
		"no key for _acpmux/transfer_read", "no key for _acpmux/transfer_commit", "no key for _acpmux/transfer_finish",
	} {
		if t.counts["reached: "+state] == 0 {
			test.Errorf("no schedule reached %q", state)
		}
	}
}
