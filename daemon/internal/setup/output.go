package setup

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// A log lasts as long as its chat, so it gets only the two ends of a long output.
const (
	headBytes = 64 << 10
	tailBytes = 8 << 10
	lastBytes = 900 // for the model
	showEvery = 250 * time.Millisecond
)

// An output is what a command has printed.
type output struct {
	mu         sync.Mutex
	head, tail []byte
	skipped    int // bytes between the two
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	fits := min(len(p), headBytes-len(o.head))
	o.head, o.tail = append(o.head, p[:fits]...), append(o.tail, p[fits:]...)
	extra := max(len(o.tail)-tailBytes, 0)
	o.tail, o.skipped = o.tail[extra:], o.skipped+extra
	return len(p), nil
}

// wholeLines is the part of the head that ends in a newline.
func (o *output) wholeLines() int { return bytes.LastIndexByte(o.head, '\n') + 1 }

// since returns the whole lines of the head from an offset on, and the offset after them.
func (o *output) since(offset int) (text string, next int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return readable(string(o.head[offset:o.wholeLines()])), o.wholeLines()
}

// rest returns what [output.since] never does.
func (o *output) rest() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var gap string
	if o.skipped > 0 {
		gap = fmt.Sprintf("\n[%d bytes of output are left out]\n", o.skipped)
	}
	return readable(string(o.head[o.wholeLines():]) + gap + string(o.tail))
}

// last returns the end of the output.
func (o *output) last() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := string(o.head) + string(o.tail)
	return readable(all[max(len(all)-lastBytes, 0):])
}

// readable drops colours, and all but the last state of a line that was redrawn.
func readable(text string) string {
	lines := strings.Split(ansi.Strip(strings.ToValidUTF8(text, "\uFFFD")), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return strings.Trim(strings.Join(lines, "\n"), "\n")
}
