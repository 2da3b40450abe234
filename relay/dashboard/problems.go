package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"baton/client/trust"
	"baton/relay/cluster"
	"baton/relay/store"
)

const (
	// window is how far back failures count, in whole steps of windowRange.
	window      = 15 * time.Minute
	windowRange = "1h"

	longFreeze = 5 * time.Minute
	nearlyFull = 0.85
	// Failures raise an alert from this many on, if they are over this share.
	manyFailures = 3
	failingShare = 0.2
)

// A Level says how much a problem matters.
type Level int

// The levels. The page shows a problem from Notice on, and the alerts fire on Alert.
const (
	Fine Level = iota
	Notice
	Alert
)

func level(notice, alert bool) Level {
	switch {
	case alert:
		return Alert
	case notice:
		return Notice
	}
	return Fine
}

func failing[N int | int64](failed, all N) Level {
	return level(failed > 0, failed >= manyFailures && float64(failed) > failingShare*float64(all))
}

// A Problem is one of the conditions that a relay checks in itself.
type Problem struct {
	Name  string `json:"name"`
	Level Level  `json:"level"`
	Title string `json:"title"`
	Text  string `json:"text"`
	// Only is the filter that finds its moves, and Account the account that has it.
	Only    string `json:"only,omitempty"`
	Account string `json:"account,omitempty"`
}

// Problems judges every condition, for the metrics. Those that do not hold are [Fine].
func (d *Dashboard) Problems(ctx context.Context) []Problem { return d.survey(ctx).problems() }

// A survey is all that the relay is judged by, at one time.
type survey struct {
	now            time.Time
	storage        Storage
	nodes, missing []cluster.Node
	accounts       directory
	tally          store.Tally
	moves          map[Standing][]standingMove // oldest first
	parked         int64
	parkedBy       map[trust.Hash]int64

	historyRead bool
	// Within the window.
	ended   Point
	counted store.Counts
}

// survey goes on without what the store does not give: that is a problem of its own.
func (d *Dashboard) survey(ctx context.Context) *survey {
	s := &survey{
		now: time.Now(), storage: d.relay.Storage(), nodes: d.relay.Nodes(), missing: d.relay.Missing(),
		moves: map[Standing][]standingMove{}, parkedBy: map[trust.Hash]int64{},
	}
	unsettled := d.relay.Unsettled(ctx)
	if !s.storage.Ready {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel() // the page must not wait for a store that is known to be away
	}
	s.accounts, _ = d.directory(ctx)
	s.tally, _ = d.relay.Tally(ctx)
	for i := range unsettled {
		m := stand(&unsettled[i], s.accounts, s.now)
		s.moves[m.standing] = append(s.moves[m.standing], m)
		s.parked += m.ParkedBytes()
		s.parkedBy[m.Account] += m.ParkedBytes()
	}
	for _, group := range s.moves {
		slices.SortFunc(group, func(a, b standingMove) int {
			return cmp.Or(a.since.Compare(b.since), slices.Compare(a.ID[:], b.ID[:]))
		})
	}
	var chart Chart
	_, chart, s.historyRead = d.past(windowRange, s.tally, s.now)
	for _, p := range chart.Points[len(chart.Points)-int(window/store.Ranges[windowRange].Step):] {
		s.ended.Landed, s.ended.GivenBack, s.ended.Failed = s.ended.Landed+p.Landed, s.ended.GivenBack+p.GivenBack, s.ended.Failed+p.Failed
		s.counted = s.counted.Plus(1, s.tally.Steps[windowRange][p.At])
	}
	return s
}

// problems is the one list of what can be wrong, the worst first.
func (s *survey) problems() []Problem {
	const lately = " in the last 15 minutes"
	c, ended, stalled := s.counted, s.ended.Landed+s.ended.GivenBack, len(s.moves[Stalled])
	problems := []Problem{
		{
			Name: "store_lost", Level: level(false, s.storage.Lost), Title: "The store has lost its data",
			Text: "No machine can connect. Run `baton relay restore FILE`, or with no backup `baton relay restore --empty`.",
		},
		s.unreachable(),
		s.frozen(),
		{
			Name: "moves_failing", Level: failing(s.ended.Failed, ended), Only: onlyFailed,
			Title: fmt.Sprintf("%d of %s failed%s", s.ended.Failed, plural(ended, "move"), lately),
			Text:  "Each chat was given back, and can be used where it was.",
		},
		{
			Name: "wakes_failing", Level: failing(c.FailedWakes, c.Wakes),
			Title: fmt.Sprintf("%d of %s failed%s", c.FailedWakes, plural(c.Wakes, "wake call"), lately),
			Text:  "Cloud machines may not start. Check `--wake-url`; the relay's log has its answers.",
		},
		{
			Name: "store_full", Level: level(false, isNearlyFull(s.parked, s.storage.Capacity)),
			Title: fmt.Sprintf("Parked chats fill %d%% of the store", 100*s.parked/max(s.storage.Capacity, 1)), Only: onlyOpen,
			Text: "Past that, moves to sleeping machines fail. Wake their targets, or raise `--max-store-bytes` and the disk.",
		},
		s.fullestAccount(),
		{
			Name: "clients_outdated", Level: level(c.Outdated > 0, c.Outdated >= manyFailures),
			Title: "A machine was turned away for its version",
			Text:  "It cannot move chats until it or the relay is upgraded. `baton relay machines` lists the versions.",
		},
		{
			Name: "standbys_failing", Level: level(false, failing(c.FailedRefreshes, c.Refreshes) == Alert),
			Title: fmt.Sprintf("%d of %s broke off%s", c.FailedRefreshes, plural(c.Refreshes, "standby update"), lately),
			Text:  "Each is tried again. Until then that standby is behind its chat.",
		},
		{
			Name: "node_missing", Level: level(len(s.missing) > 0, false), Title: plural(len(s.missing), "node") + " stopped answering",
			Text: "The other nodes carry the machines of " + names(s.missing) + ".",
		},
		{
			Name: "move_stalled", Level: level(stalled > 0, false), Only: onlyOpen,
			Title: plural(stalled, "move") + oneOr(stalled, " has", " have") + " stalled",
			Text:  oneOr(stalled, "Its chat is", "Their chats are") + " not frozen, but queued prompts wait.",
		},
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(b.Level, a.Level) })
	return problems
}

func (s *survey) unreachable() Problem {
	p := Problem{
		Name: "store_unreachable", Level: level(false, !s.storage.Ready && !s.storage.Lost), Title: "The store is unreachable",
		Text: "No move can go on through this node, and what it shows may be old. Its log names the cause.",
	}
	if cut := slices.DeleteFunc(slices.Clone(s.nodes), func(n cluster.Node) bool { return n.Ready }); s.storage.Ready && len(cut) > 0 {
		p.Level, p.Title = Alert, plural(len(cut), "node")+" cannot use the store"
		p.Text = "No move can go on through " + names(cut) + ". The log there names the cause."
	}
	return p
}

// frozen raises no alert for a cancelled move: it waits for a sleeping target, as a parked one does.
func (s *survey) frozen() Problem {
	undecided := s.moves[Undecided]
	long := slices.ContainsFunc(undecided, func(m standingMove) bool { return m.cause != Cancelled && s.now.Sub(m.since) > longFreeze })
	return Problem{
		Name: "chat_frozen", Level: level(len(undecided) > 0, long), Only: onlyOpen,
		Title: plural(len(undecided), "chat") + oneOr(len(undecided), " is", " are") + " frozen and undecided",
		Text:  "Nobody can use a frozen chat. Open its move for the command that settles it.",
	}
}

func (s *survey) fullestAccount() Problem {
	var fullest trust.Hash
	for account, parked := range s.parkedBy {
		if parked > s.parkedBy[fullest] {
			fullest = account
		}
	}
	parked, limit := s.parkedBy[fullest], s.storage.AccountBytes
	return Problem{
		Name: "account_full", Level: level(false, isNearlyFull(parked, limit)), Account: fullest.String(),
		Title: fmt.Sprintf("Parked chats fill %d%% of an account's quota", 100*parked/max(limit, 1)),
		Text:  "Past that, its moves to sleeping machines fail. Wake their targets, or raise `--max-parked-bytes`.",
	}
}

func isNearlyFull(used, limit int64) bool {
	return limit > 0 && float64(used) > nearlyFull*float64(limit)
}

// headline is the worst of the problems that hold, or else what the relay is doing.
func (s *survey) headline(problems []Problem) Headline {
	online, parked := 0, len(s.moves[Parked])
	for _, n := range s.nodes {
		for _, machines := range n.Machines {
			online += machines
		}
	}
	accounts, _ := s.accounts.size()
	switch {
	case len(problems) > 0:
		return Headline{map[Level]string{Notice: "warn", Alert: "bad"}[problems[0].Level], problems[0].Title, problems[0].Text}
	case !s.historyRead || s.accounts == nil:
		return Headline{"idle", "Reading the store", "This node cannot yet tell whether all is well."}
	case accounts == 0:
		return Headline{"idle", "Ready for the first machine", "The relay is up, and has no account yet."}
	case online == 0 && parked > 0:
		return Headline{"idle", "All machines are offline", "The relay keeps " + plural(parked, "parked chat") + " for them."}
	case online == 0:
		return Headline{"idle", "All machines are offline", "The relay is up, and no chat waits on it."}
	}
	text := "No chat is stuck, and no move has ended in the last 15 minutes."
	if back := s.ended.GivenBack; back > 0 {
		text = fmt.Sprintf("No chat is stuck. In the last 15 minutes %s landed, and %d %s given back for %s to put right.",
			plural(s.ended.Landed, "move"), back, oneOr(back, "was", "were"), oneOr(back, "its owner", "their owners"))
	} else if s.ended.Landed > 0 {
		text = "No chat is stuck, and " + plural(s.ended.Landed, "move") + " landed in the last 15 minutes."
	}
	return Headline{"good", "All is well", text}
}

func oneOr[N int | int64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func plural[N int | int64](n N, noun string) string {
	return fmt.Sprint(n, " ", noun, oneOr(n, "", "s"))
}

func names(nodes []cluster.Node) string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return strings.Join(all, ", ")
}
