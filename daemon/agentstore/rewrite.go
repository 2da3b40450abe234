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
	oldDir, newDir string // the agent's folder, which records point into
	// sealed opens a JSON string that must not change. A model's reasoning is
	// signed: one changed byte and the provider rejects the whole history. Text
	// that only quotes the opener has its quotes escaped, and does not match.
	sealed  string
	trailer string // a record to append
	// record, if set, is given each record in turn, or the start of one that is
	// longer than longestEdit, and returns what takes its place.
	record func([]byte) []byte
}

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
	mended := &mender{r: io.LimitReader(in, it.size)}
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
	rep := replacer{old: []byte(escape(e.oldDir)), new: []byte(escape(e.newDir)), opener: []byte(e.sealed)}
	r := bufio.NewReaderSize(src, window+rep.lookahead())
	w := bufio.NewWriterSize(dst, window)
	var err error
	if e.oldDir == "" || e.oldDir == e.newDir {
		_, err = io.Copy(struct{ io.Writer }{w}, r) // a file's ReadFrom would write in small pieces
	} else {
		err = rep.copy(w, r)
	}
	if err != nil {
		return err
	}
	_, _ = w.WriteString(e.trailer) // Flush reports it
	return w.Flush()
}

// A replacer changes one folder into another wherever JSON text names it.
type replacer struct {
	old, new []byte
	opener   []byte
	sealed   bool // inside a string that began with opener
}

// lookahead is how far past a position the replacer needs to see.
func (rep *replacer) lookahead() int { return max(len(rep.old), len(rep.opener)) + 1 }

func (rep *replacer) copy(w *bufio.Writer, r *bufio.Reader) error {
	for {
		buf, err := r.Peek(r.Size())
		limit := len(buf) - rep.lookahead()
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
		i := bytes.Index(buf[n:min(limit+len(rep.old)-1, len(buf))], rep.old)
		if i < 0 {
			_, _ = w.Write(buf[n:limit])
			return limit
		}
		_, _ = w.Write(buf[n : n+i])
		n += i + len(rep.old)
		if n < len(buf) && continuesName(buf[n]) { // shop2 is not shop
			_, _ = w.Write(rep.old)
		} else {
			_, _ = w.Write(rep.new)
		}
	}
	return n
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
	return b.String()[1 : b.Len()-len("\"\n")]
}
