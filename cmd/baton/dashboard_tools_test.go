//go:build tools

package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/relay"
	rt "baton/relay/relaytest"
)

// obey runs the command that the open move's view offers for a machine, and that matches a pattern.
func (b tab) obey(s site, m *rig.Machine, pattern string, blanks ...string) {
	b.t.Helper()
	command := b.expect("#remedies", "On "+m.Name+" .*? baton ("+pattern+") Copy")
	s.run(m, strings.Fields(strings.NewReplacer(blanks...).Replace(command))...)
}

func TestDashboardSaysWhatSettlesAMove(t *testing.T) {
	t.Parallel()
	r := must(rig.Start(t.Context(), must(exec.LookPath("baton"))(t), t.TempDir(), "--max-parked-bytes", "6MB"))(t)
	t.Cleanup(r.Close)
	b, s := newTab(t), site{r, t}
	link := s.dashboardLink()
	origin, _, _ := strings.Cut(link, "#")
	b.do(chromedp.Navigate(origin + "#token=wrong"))
	b.expect("body", `^Baton / Theme: auto This page needs its link [^0-9]*$`)
	b.eval(fmt.Sprintf("location.href = %q", link))
	b.expect("#verdict", "Ready for the first machine")
	b.expect("#online", "baton join "+s.URL)
	if address := b.eval("location.href"); address != origin {
		t.Errorf("the address bar shows %s", address)
	}
	b.inspect("empty")

	desktop, train := s.add(rig.Spec{Name: "desktop"}), s.addSlow("train")
	builder := s.add(rig.Spec{Name: "builder", Cloud: true})
	s.lightChat(train.Machine, "docs")
	s.refusedMove(train.Machine, "docs", "desktop")
	b.expect(".verdict", "All is well .* 0 moves landed, and 1 was given back for its owner")
	b.follow("#recent", "train → desktop")
	b.expect("#title", "Given back · The target has no folder for it")
	b.obey(s, train.Machine, "move CHAT --to desktop --cwd DIR", "CHAT", "docs", "DIR", "~")

	// A parked chat, which all sleep through, and which is then cancelled and loses its target.
	builder.Link.Stop()
	b.open("")
	b.expect("#figures", "Online 2 of 3")
	s.run(desktop, "move", "docs", "--to", "builder", "--cwd", "~")
	b.expect("#waiting", "desktop → builder .* Parked Lands when builder wakes")
	desktop.Link.Stop()
	train.Link.Stop()
	b.expect(".verdict", "All machines are offline The relay keeps 1 parked chat")
	s.check(desktop.Link.Start(t.Context()))
	s.check(train.Link.Start(t.Context()))
	if _, err := desktop.Run(t.Context(), "cancel", "docs"); err == nil {
		t.Fatal("a parked chat came back without its target's word")
	}
	b.expect("#verdict", "1 chat is frozen and undecided")
	b.expect("#undecided", "desktop → builder .* Cancelled, still frozen Only builder can confirm")

	// The source dies with its chat frozen, and is removed.
	s.strandChat(train, "builder")
	b.expect("#undecided", "train → builder .* Frozen train and builder are offline")
	b.inspect("stuck")
	b.follow("#undecided", "train → builder")
	b.expect("#remedies", "On train .*? baton machines Copy .* baton machines remove train")
	b.inspect("frozen-move")
	s.run(desktop, "machines", "remove", "train")
	b.expect("#title", "Abandoned · train was removed")

	// The relay's own quota refuses a chat.
	s.heavyChat(desktop, "shop", 7)
	if _, err := desktop.Run(t.Context(), "move", "shop", "--to", "builder"); err == nil {
		t.Fatal("a chat over the quota was parked")
	}
	b.open("")
	b.expect("#recent", "desktop → builder .* Failed The account's quota .* train → builder .* Abandoned")
	b.follow("#problems", "Show the moves")
	b.follow("#found-moves", "desktop → builder")
	b.expect("#remedies", "On builder .* On the relay .* baton relay --max-parked-bytes 1GiB")

	s.run(desktop, "machines", "remove", "builder")
	b.open("")
	b.expect("#undecided", "Frozen builder was removed")
	b.follow("#undecided", "desktop → builder")
	b.obey(s, desktop, `cancel \S+ --force`)
	b.expect("#title", "Given back · Its owner took the chat back by force")
	b.expect("#verdict", `^1 of \d moves failed`)
}

func TestDashboardThroughAHangAndARestart(t *testing.T) {
	t.Parallel()
	b, s := newTab(t), newSite(t)
	laptop, _ := s.addSlow("laptop"), s.add(rig.Spec{Name: "desktop"})
	b.do(chromedp.Navigate(s.dashboardLink()))
	b.follow("#range", "5 min")
	s.heavyChat(laptop.Machine, "shop", 60)
	s.run(laptop.Machine, "move", "shop", "--to", "desktop", "--no-wait")
	b.expect("#flight", `laptop → desktop .* Copying [\d.]+ MB of 60 MB \d+ (s|min) left [\d.]+ [KM]B/s`)

	s.check(syscall.Kill(laptop.Link.PID(), syscall.SIGSTOP))
	wake := func() { _ = syscall.Kill(laptop.Link.PID(), syscall.SIGCONT) } // fails if it has ended
	defer wake()
	b.expect("#waiting", "laptop → desktop .* Stalled Both machines are connected, but nothing arrives")
	b.expect("#verdict", "1 move has stalled")
	relayed := b.expect("#throughput", `([\d.]+ MB) relayed`)

	s.Relay.Kill()
	b.expect(".verdict", `The relay does not answer What this page shows is from \d\d:`)
	b.inspect("silent")
	s.check(s.Relay.Start(t.Context()))
	b.expect("#waiting", "laptop → desktop .* Stalled laptop .*offline")
	b.expect("#verdict", "1 move has stalled")
	b.expect("#throughput", regexp.QuoteMeta(relayed)+" relayed")

	b.follow("#waiting", "laptop → desktop")
	laptop.line.Reshape(shaper.Shape{})
	wake()
	b.expect("#title", "Landed")
	b.expect("#timeline", "Check the target .* Copy .* Stalled .* Check the target .* Land .* Close the source")
	b.expect("#facts", `Sent (59|6\d) MB .* Resumed \d time`)
	b.inspect("landed-move")
}

func TestDashboardOnTwoNodes(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)><b>"&amp;`
	site := rt.StartCluster(t, 2, func(o *relay.Options) { o.Version = markup })
	here, there := site.Nodes[0], site.Nodes[1]
	plain, odd := site.Account("payments", "laptop", "desktop"), site.Account(markup, "laptop", "desktop")
	carry := func(account []*rt.Puppet, moves int, claimed int64, want move.State) {
		source := site.Connect(account[0], there.URL())
		for range moves {
			cargo := rt.NewCargo(1)
			cargo.Claimed = claimed
			must(relayproto.Drive.Call(t.Context(), source, account[0].Order(account[1], cargo)))(t)
			if result := rt.Receive(t, "a move's end", cargo.Ended); result.State != want {
				t.Fatalf("the move is %+v", result)
			}
		}
	}
	carry(odd, 2, 1<<40, move.GivenBack)
	site.Connect(plain[1], here.URL())
	carry(plain, 50, 1, move.Landed)

	b := newTab(t)
	for _, node := range site.Nodes {
		b.do(chromedp.Navigate(must(node.Operator().Dashboard(t.Context()))(t)))
		b.expect("#verdict", "2 of 52 moves failed in the last 15 minutes")
		b.expect("#throughput", "12 MB relayed")
		b.expect("#figures", "Online 3 of 4")
		if level := node.Metric(`baton_problem_level{problem="moves_failing"}`); level != 1 {
			t.Errorf("the metric has the level %v", level)
		}
	}
	for _, place := range []string{"#nodes", "#people", "#online"} {
		b.expect(place, regexp.QuoteMeta(markup))
	}
	b.follow("#advice", "Show the moves")
	b.expect("#found-moves", "^Moves 2 .* laptop → desktop "+regexp.QuoteMeta(markup))
	b.open("q=laptop")
	b.expect("#found-machines", "^Machines 2 laptop "+regexp.QuoteMeta(markup)+" .*online laptop payments .*online$")
	b.follow("#found-machines", "laptop")
	b.expect("#title", "^"+regexp.QuoteMeta(markup)+" 1 of 2 machines online")
	if elements := b.eval(`document.querySelectorAll("main img, b").length`); elements != "0" {
		t.Errorf("a label made %s elements", elements)
	}
	b.inspect("markup")
}

func TestDashboardOnAPhoneWithAMonthOfHistory(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("w", 63)
	site := rt.Start(t)
	node, accounts := site.Nodes[0], append([][]*rt.Puppet{site.Account("the lab", "laptop", long)}, site.Crowd(199)...)
	oldest := node.Remember(1000, accounts)
	for _, account := range accounts[1:120] {
		site.Connect(account[0], node.URL())
	}
	b, link := newTab(t), must(node.Operator().Dashboard(t.Context()))(t)
	b.do(chromedp.Navigate(link))
	b.expect(".verdict", "All is well No chat is stuck, and no move has ended in the last 15 minutes")
	b.follow("#range", "30 days")
	b.expect("#outcomes", "950 landed, 50 given back")
	b.expect("#people", `All accounts \(200\)`)
	b.inspect("crowd")
	b.do(chromedp.Focus("#outcomes"), chromedp.KeyEvent(kb.Home))
	b.expect("#outcomes", `\d+ \w+, \d\d:\d\d \d landed`)

	b.do(chromedp.EmulateViewport(phoneWidth, 844))
	if b.eval(`document.querySelector("#search").getBoundingClientRect().bottom + scrollY < 120`) != "true" {
		t.Error("the search box is not at the top")
	}
	for query, want := range map[string]string{
		oldest.ID.String()[:13]:       "^Moves 1 .* (28|29) days ago",
		oldest.Account.String():       "^Accounts 1 the lab .* Machines 2 .* Moves 5 ",
		"BUILDER-199":                 "^Machines 1 builder-199 support 25 · personal offline Moves ",
		"payments 03":                 "^Accounts 1 payments 03 3 machines, 1 online .* Machines 3 .* Moves 5 ",
		"nothing is called like this": "No move of the last 30 days matches",
	} {
		b.search(query)
		b.expect("#view", want)
	}

	// Every move can be reached, also after a reload and after a link with a wrong token.
	b.search("laptop")
	b.expect("#view", "^Machines 200 .* Moves 1,000 ")
	b.inspect("search")
	b.do(chromedp.EmulateViewport(phoneWidth, 844))
	b.eval(`location.hash = "token=wrong"`)
	b.do(chromedp.Reload())
	if address, text := b.eval("location.search + location.hash"), b.eval("search.value"); address != "?range=30d&q=laptop" || text != "laptop" {
		t.Errorf("after a reload the address has %q, and the search box %q", address, text)
	}
	seen := map[string]bool{}
	for page := 1; page <= 20; page++ {
		if !eventually(func() bool {
			for id := range strings.SplitSeq(b.eval(`[...document.querySelectorAll("#view .move")].map(row => row.dataset.key)`), ",") {
				seen[id] = true
			}
			delete(seen, "")
			return len(seen) == 50*page
		}) {
			t.Fatalf("%d pages have %d moves", page, len(seen))
		}
		if page < 20 {
			b.follow("#found-moves", "Next page")
		}
	}

	// From the search box to a move and its account, by keys alone. No name is cut short on the way.
	b.search(oldest.ID.String())
	b.expect("#found-moves", "^Moves 1 .*(laptop → "+long+"|"+long+" → laptop)")
	const clipped = `[...document.querySelectorAll("main *")].filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth).length`
	if n := b.eval(clipped); n != "0" {
		t.Errorf("%s elements reach past the screen", n)
	}
	b.do(chromedp.KeyEvent(kb.ArrowDown), chromedp.KeyEvent(kb.Enter))
	b.expect("#facts", "Owner the lab Move "+oldest.ID.String()+` Ordered \d+ \w+, \d\d:\d\d:\d\d`)
	b.inspect("old-move")
	b.follow("#facts", "the lab")
	b.expect("#view", "^the lab 0 of 2 machines online .*"+long+".* Parked 0 B of 8.6 GB .* Moves 5 ")
	b.inspect("account")
	b.eval("history.back()")
	b.expect("#facts", oldest.ID.String())
}
