package chatlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/daemon/protocol"
)

// shapedLog makes a line of every three bytes: one for its form and its gap in seq, and
// two for its length. Lengths reach past readBuffer, which the fuzzer's own inputs never would.
func shapedLog(shape []byte) (log []byte) {
	forms := []string{
		`{"seq":%d,"at":1,"dir":"in","kind":"x","msg":"%s"}` + "\n",
		`{"seq":%d,"at":1,"dir":"in","kind":"x","msg":"%s"}` + "\r\n\n",
		` {"kind":"x\n","at":1,"seq":%d,"dir":"out","msg":{"seq":1,"text":"%s"}}` + "\n",
		"\n \n" + `{"seq":%d,"at":1,"dir":"mux","kind":"x","msg":["\n{\"seq\":1","%s"]}` + "\n",
	}
	seq := 0
	for ; len(shape) >= 3 && len(log) < 6*readBuffer; shape = shape[3:] {
		length := int(shape[1])<<8 | int(shape[2])
		if shape[0]&4 != 0 {
			length += readBuffer
		}
		if shape[0]&8 != 0 {
			log = append(append(log, strings.Repeat(" ", length)...), '\n')
			continue
		}
		seq += 1 + int(shape[0]>>6)
		log = fmt.Appendf(log, forms[shape[0]&3], seq, strings.Repeat("x", length))
	}
	return log
}

// scanForward decodes the head of every whole line.
func scanForward(t *testing.T, log []byte) (entries []Entry) {
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			var r protocol.Record
			check(t, json.Unmarshal(line, &r))
			entries = append(entries, Entry{r.Seq, r.At, r.Dir, r.Kind, line})
		}
	}
	return entries
}

// Seeking a seq and reading on, in either direction, must yield what a scan from the start does.
func FuzzView(f *testing.F) {
	f.Add([]byte{}, int16(-1), uint8(0))
	f.Add([]byte{0, 0, 0, 65, 0, 9, 130, 0, 1, 195, 1, 0}, int16(3), uint8(5))
	for seq := range int16(9) {
		// Some lines are exactly as long as the buffer, or a byte off.
		f.Add([]byte{0, 255, 208, 0, 255, 209, 0, 255, 210, 12, 0, 0, 70, 200, 0, 3, 0, 0, 1, 9, 0}, seq, uint8(seq%2))
	}
	f.Add(bytes.Repeat([]byte{64, 4, 0}, 300), int16(401), uint8(0))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, shape []byte, at int16, torn uint8) {
		log, seq := shapedLog(shape), int64(at)
		log = log[:max(len(log)-int(torn), 0)]
		check(t, os.WriteFile(filepath.Join(dir, File), log, 0o600))
		l, err := Open(dir)
		check(t, err)
		expect := func(name string, read iter.Seq2[Entry, error], want []Entry) {
			n := 0
			for e, err := range read {
				check(t, err)
				if n == len(want) || e.Seq != want[n].Seq || e.Dir != want[n].Dir || e.Kind != want[n].Kind || !bytes.Equal(e.Line, want[n].Line) {
					t.Fatalf("%s(%d) has %.80s in place %d of %d", name, seq, e.Line, n, len(want))
				}
				n++
			}
			if n != len(want) {
				t.Errorf("%s(%d) has %d records; want %d", name, seq, n, len(want))
			}
		}
		all := scanForward(t, log)
		expect("After", l.View().After(seq), slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.Seq <= seq }))
		slices.Reverse(all)
		expect("Before", l.View().Before(seq), slices.DeleteFunc(all, func(e Entry) bool { return e.Seq >= seq }))
	})
}
