package agentstore

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"

	"baton/daemon/durable"
)

// An edit is what changes in a transcript when it moves. Its result depends
// only on the bytes before, so a longer transcript gives a longer result with
// the same prefix, and a returning chat need only send its tail.
type edit struct {
	dirs []dirChange // the first that matches applies
	// sealed opens a JSON string that must not change. A model's reasoning is
	// signed: one changed byte and the provider rejects the whole history. Text
	// that only quotes the opener has its quotes escaped, and does not match.
	sealed  string
	trailer func() string // records to append, made after the last has been read
	// record, if set, is given each record in turn, or the start of one that is
	// longer than longestEdit, and returns what takes its place.
	record func([]byte) []byte
}

// A dirChange renames a folder of the agent's that records point into. It does
// nothing if either name is unknown.
type dirChange struct{ old, new string }

const (
	windowSize  = 256 << 10
	longestEdit = 4 << 20
)

// writeItem copies an item to a new file, editing it if it is a journal, and
// returns the number of NUL bytes that it left out.
func writeItem(dst string, it item, e edit) (nuls int64, err error) {
	in, err := os.Open(it.local)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	if err := os.MkdirAll(filepath.Dir(dst), durable.DirMode); err != nil {
		return 0, err
	}
	mended := &nulFilter{r: io.LimitReader(in, it.size)}
	err = create(dst, func(out *os.File) error {
		if it.isJournal() {
			return e.apply(out, mended, int(min(it.size, windowSize)))
		}
		_, err := io.CopyN(out, in, it.size)
		return err
	})
	return mended.nuls, err
}

// apply copies JSON lines of any length through a window of fixed size.
func (e edit) apply(dst io.Writer, src io.Reader, window int) error {
	if e.record != nil {
		src = &recordEditor{r: bufio.NewReaderSize(src, longestEdit), edit: e.record}
	}
	rep := newReplacer(e)
	r := bufio.NewReaderSize(src, window+rep.lookahead)
	w := bufio.NewWriterSize(dst, window)
	var err error
	if !rep.changes {
		_, err = io.Copy(struct{ io.Writer }{w}, r) // a file's ReadFrom would write in small pieces
	} else {
		err = rep.copy(w, r)
	}
	if err != nil {
		return err
	}
	if e.trailer != nil {
		_, _ = w.WriteString(e.trailer()) // Flush reports it
	}
	return w.Flush()
}

// A replacer changes folders into others wherever JSON text names them.
type replacer struct {
	dirs      []dirChange // as JSON spells them
	changes   bool
	start     []byte // what the old names all begin with
	opener    []byte
	lookahead int  // how far past a position it needs to see
	sealed    bool // inside a string that began with opener
}

func newReplacer(e edit) *replacer {
	rep := &replacer{opener: []byte(e.sealed), lookahead: len(e.sealed) + 1}
	for _, d := range e.dirs {
		if d.old == "" || d.new == "" {
			continue
		}
		old := escape(d.old)
		if rep.dirs == nil {
			rep.start = []byte(old)
		}
		for !strings.HasPrefix(old, string(rep.start)) {
			rep.start = rep.start[:len(rep.start)-1]
		}
		rep.dirs = append(rep.dirs, dirChange{old, escape(d.new)})
		rep.changes, rep.lookahead = rep.changes || d.old != d.new, max(rep.lookahead, len(old)+1)
	}
	return rep
}

func (rep *replacer) copy(w *bufio.Writer, r *bufio.Reader) error {
	for {
		buf, err := r.Peek(r.Size())
		limit := len(buf) - rep.lookahead
		if err == io.EOF {
			limit = len(buf)
		} else if err != nil {
			return err
		}
		pos := 0
		for pos < limit {
			if rep.sealed {
				pos += rep.copySealed(w, buf[pos:], limit-pos)
			} else {
				pos += rep.copyPlain(w, buf[pos:], limit-pos)
			}
		}
		// A bufio.Writer keeps its first error, so one check serves all writes.
		if _, werr := w.Write(nil); werr != nil || err == io.EOF {
			return werr
		}
		_, _ = r.Discard(pos) // these bytes are buffered
	}
}

// copySealed copies buf unchanged up to the closing quote or to about limit,
// and returns how much it took.
func (rep *replacer) copySealed(w *bufio.Writer, buf []byte, limit int) int {
	n := 0
	for ; n < limit && rep.sealed; n++ {
		switch buf[n] {
		case '\\':
			n++
		case '"', '\n':
			rep.sealed = false
		}
	}
	n = min(n, len(buf))
	_, _ = w.Write(buf[:n])
	return n
}

// copyPlain copies and replaces up to the next sealed string or to about limit,
// and returns how much it took.
func (rep *replacer) copyPlain(w *bufio.Writer, buf []byte, limit int) int {
	if i := bytes.Index(buf, rep.opener); len(rep.opener) > 0 && 0 <= i && i < limit {
		limit, rep.sealed = i+len(rep.opener), true
	}
	n := 0
	for n < limit {
		i := bytes.Index(buf[n:min(limit+len(rep.start)-1, len(buf))], rep.start)
		if i < 0 {
			_, _ = w.Write(buf[n:limit])
			return limit
		}
		_, _ = w.Write(buf[n : n+i])
		n += i + rep.replace(w, buf[n+i:])
	}
	return n
}

// replace writes the new name of the folder that buf begins with, or else its
// first byte, and returns how much it took.
func (rep *replacer) replace(w *bufio.Writer, buf []byte) int {
	for _, d := range rep.dirs {
		rest, ok := bytes.CutPrefix(buf, []byte(d.old))
		if ok && (len(rest) == 0 || !continuesName(rest[0])) { // shop2 is not shop
			_, _ = w.WriteString(d.new)
			return len(d.old)
		}
	}
	_ = w.WriteByte(buf[0])
	return 1
}

func continuesName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// escape returns s as the agents write it inside a JSON string.
func escape(s string) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	return rawSeparators.Replace(b.String()[1 : b.Len()-len("\"\n")])
}

// rawSeparators undoes two escapes that only Go writes.
var rawSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")
