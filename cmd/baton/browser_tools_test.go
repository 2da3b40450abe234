//go:build tools

package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"baton/client/move"
	"baton/client/trust"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/relay/cluster"
	"baton/relay/dashboard"
	"baton/relay/store"
)

var screenshots = flag.String("screenshots", "", "save pictures of the dashboard in this `folder`")

// A tab is a page in a real Chromium. Whatever the page logs as an error, a
// breach of its content policy included, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	t.Helper()
	home := t.TempDir()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(must(exec.LookPath("chromium"))(t)),
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "PATH="+os.Getenv("PATH")),
		chromedp.WSURLReadTimeout(patience),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1360, 900))
	console, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range console {
			// A request that fails is logged too, and some are meant to.
			if err == nil && !strings.Contains(m.Text, "Failed to load resource") {
				t.Errorf("the page logged: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); closeBrowser(); <-done })
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) eval(script string) string {
	b.t.Helper()
	return must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")")))(b.t)
}

// expect waits until what a person sees of an element matches, and returns the first group.
func (b tab) expect(selector, pattern string) string {
	b.t.Helper()
	var text string
	re := regexp.MustCompile(pattern)
	if !eventually(func() bool {
		text = b.eval(fmt.Sprintf(`[document.querySelector(%q)].filter(e => e?.checkVisibility()).map(e => e.innerText.replace(/\s+/g, " "))`,
			selector))
		return re.MatchString(text)
	}) {
		b.t.Fatalf("%s shows %q, not %q", selector, text, pattern)
	}
	return re.FindStringSubmatch(text)[re.NumSubexp()]
}

// inspect checks that nothing is wider than a phone, and takes the pictures that were asked for.
func (b tab) inspect(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1360} {
		b.do(chromedp.EmulateViewport(width, 900))
		if wide := b.eval("document.documentElement.scrollWidth"); wide != fmt.Sprint(width) {
			b.t.Errorf("%s: the page is %s px wide in a window of %d", name, wide, width)
		}
		for _, theme := range []string{"dark", "light"} {
			if *screenshots != "" {
				b.eval(fmt.Sprintf("document.documentElement.dataset.theme = %q", theme))
				picture := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
				if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, theme)),
					picture, 0o600); err != nil {
					b.t.Fatal(err)
				}
			}
		}
	}
}

func TestDashboardInChromium(t *testing.T) {
	b, s := newTab(t), newSite(t)
	link := s.dashboardLink()
	origin, _, _ := strings.Cut(link, "#")
	for _, url := range []string{origin + "#token=wrong", origin} {
		b.do(chromedp.Navigate(url))
		b.expect("body", `^Baton Theme: auto This page needs its link [^0-9]*$`)
	}
	b.eval(fmt.Sprintf("location.href = %q", link))
	b.expect("#verdict", "Ready for the first machine")
	b.expect("#machines", "baton join "+s.URL)
	if address := b.eval("location.href"); address != origin {
		t.Errorf("the address bar shows %s", address)
	}
	b.inspect("empty")

	laptop, train := s.addSlow("laptop"), s.addSlow("train")
	desktop, builder := s.add(rig.Spec{Name: "desktop"}), s.add(rig.Spec{Name: "builder", Cloud: true})
	b.expect("#figures", "Machines 4 1 cloud")
	s.lightChat(desktop, "docs")
	s.refusedMove(desktop, "docs", "laptop")
	b.expect("#recent", "desktop → laptop .* Given back: folder The target has no folder for it")
	builder.Link.Stop()
	b.expect("#figures", "Machines 3 0 cloud")
	s.run(desktop, "move", "docs", "--to", "builder", "--cwd", "~")
	b.expect("#waiting", "desktop → builder .* Parked Lands when builder wakes")

	s.heavyChat(laptop.Machine, "shop", 40)
	s.run(laptop.Machine, "move", "shop", "--to", "desktop", "--no-wait")
	const progress = `laptop → desktop .* ([1-9]\d?)% of 40 MB [\d.]+ [KM]B/s`
	first := b.expect("#flight", progress)
	if !eventually(func() bool { return b.expect("#flight", progress) != first }) {
		t.Errorf("the move stays at %s%%", first)
	}
	b.inspect("busy")
	laptop.line.Reshape(shaper.Shape{})
	b.expect("#recent", "^laptop → desktop .* Landed in .* 40 MB sent")
	b.expect("#flight", "Nothing is moving")
	b.expect("#outcomes", "1 landed, 1 given back")
	b.expect("#throughput", "40 MB relayed")

	s.strandChat(train, "builder")
	b.expect("#verdict", "1 chat frozen and undecided")
	b.expect("#undecided", "train → builder .* Frozen train and builder are offline")
	b.inspect("stuck")

	// Unlike a keyboard, the driver types a character even if the page has taken its key.
	b.do(chromedp.KeyEvent("/" + kb.Backspace + "DESK"))
	b.expect("#machines", `^desktop personal \d+ (s|min)$`)
	b.do(chromedp.Focus("#range :checked"), chromedp.KeyEvent(kb.ArrowRight), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Home))
	b.expect("#throughput", `\d\d:\d\d 0 B relayed, 0 B/s .*60 min ago`)

	s.Relay.Kill()
	b.expect("#connection", "No answer since")
	s.check(s.Relay.Start(t.Context()))
	b.expect("#connection", "Live")
	b.expect("#outcomes", "1 landed, 1 given back")
	b.expect("#verdict", "1 chat frozen and undecided")
}

// markupRelay has names that no roster would take.
type markupRelay struct{}

const markup = `<img src=x onerror=alert(1)><b>"&amp;`

func (markupRelay) URL() string                                  { return markup }
func (markupRelay) Ready() bool                                  { return true }
func (markupRelay) Absent(context.Context, cluster.Address) bool { return true }
func (markupRelay) Nodes() []cluster.Node {
	return []cluster.Node{{Name: markup, Version: markup, Machines: map[trust.Role]int{}, Started: time.Now()}}
}

func (markupRelay) Unsettled(context.Context) []store.Move {
	return []store.Move{{Trace: store.Trace{
		From: markup, To: strings.Repeat("w", 63), Progress: move.Progress{Phase: move.PhaseStalled}, Since: time.Now(),
	}}}
}

func (markupRelay) Census(context.Context, cluster.Query) cluster.Census {
	return cluster.Census{Matched: 1, Machines: []cluster.Connected{{Name: markup, Since: time.Now()}}}
}

func TestDashboardShowsMarkupAsText(t *testing.T) {
	d, routes := dashboard.New(markupRelay{}), http.NewServeMux()
	d.Ended(store.Ended{Trace: store.Trace{From: markup, To: markup, Started: time.Now()}, At: time.Now(), State: move.Landed})
	routes.Handle("/", dashboard.Page())
	routes.HandleFunc(dashboard.OverviewPath, d.ServeOverview)
	routes.HandleFunc(dashboard.MachinesPath, d.ServeMachines)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	b := newTab(t)
	b.do(chromedp.Navigate(server.URL + "#token=any"))
	for _, place := range []string{"#url", "#waiting", "#recent", "#nodes", "#machines"} {
		b.expect(place, regexp.QuoteMeta(markup))
	}
	if elements := b.eval(`document.querySelectorAll("main img, b").length`); elements != "0" {
		t.Errorf("names made %s elements", elements)
	}
	b.inspect("markup")
}
