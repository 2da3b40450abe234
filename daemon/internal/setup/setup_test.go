package setup

import (
	"strings"
	"testing"

	"baton/daemon/durable/durabletest"
)

func TestStoredFormats(t *testing.T) { durabletest.Pin(t, doneFormat) }

func TestOutputIsShownInWholeLinesAsATerminalLeavesThem(t *testing.T) {
	var o output
	_, _ = o.Write([]byte("\x1b[32mok\x1b[0m\r\n10%\r100%\nhalf a li"))
	text, next := o.since(0)
	_, _ = o.Write([]byte("ne\n\xffend"))
	more, _ := o.since(next)
	if got := strings.Join([]string{text, more, o.rest()}, "|"); got != "ok\n100%|half a line|\uFFFDend" {
		t.Errorf("shown as %q", got)
	}
}

func TestLongOutputKeepsItsTwoEnds(t *testing.T) {
	var o output
	for _, part := range []string{"first\n", strings.Repeat("noise\n", 1<<18), "the cause\n"} {
		_, _ = o.Write([]byte(part))
	}
	head, _ := o.since(0)
	all := head + o.rest()
	if len(all) > headBytes+tailBytes+100 || !strings.HasPrefix(all, "first\n") || !strings.HasSuffix(all, "\nthe cause") ||
		!strings.Contains(all, "\n[1499152 bytes of output are left out]\n") {
		t.Errorf("%d bytes are shown, ending in %q", len(all), o.last())
	}
}
