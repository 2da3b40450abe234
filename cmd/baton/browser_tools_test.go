//go:build tools

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "save pictures of the dashboard in this `folder`")

const phoneWidth = 390 // px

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

// open goes to one of the page's own addresses, as a link to it would.
func (b tab) open(query string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.eval("location.origin") + "/?" + query))
}

// follow presses Enter on the first link that has a text, in an element.
func (b tab) follow(selector, text string) {
	b.t.Helper()
	find := fmt.Sprintf(`[...document.querySelectorAll(%q)].find(a => a.checkVisibility() && a.innerText.includes(%q))`, selector+" a", text)
	if !eventually(func() bool {
		return b.eval(fmt.Sprintf(`(a => (a?.focus(), document.activeElement === a))(%s)`, find)) == "true"
	}) {
		b.t.Fatalf("%s has no link %q: %s", selector, text, b.eval("document.body.innerText"))
	}
	b.do(chromedp.KeyEvent(kb.Enter))
}

// search types into the search box.
func (b tab) search(text string) {
	b.t.Helper()
	// Unlike a keyboard, the driver types a character even if the page has taken its key.
	b.eval("document.activeElement.blur()")
	b.do(chromedp.KeyEvent("/" + kb.Backspace + text))
}

// inspect checks that nothing is wider than a phone, and takes the pictures that were asked for.
func (b tab) inspect(name string) {
	b.t.Helper()
	for _, width := range []int64{phoneWidth, 1360} {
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
