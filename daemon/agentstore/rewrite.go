package agentstore

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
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
	trailer        string // a record to append
}

const windowSize = 256 << 10

// writeItem copies an item to a new file, editing it if it is a journal. It
// returns the open file and the number of NUL bytes that it left out.
func writeItem(dst string, it item, e edit) (out *os.File, nuls int64, err error) {
	in, err := os.Open(it.local)
	if err != nil {
		return nil, 0, err
	}
	defer in.Close()
	if err := os.MkdirAll(filepath.Dir(dst), durable.DirMode); err != nil {
		return nil, 0, err
	}
	if out, err = os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, durable.FileMode); err != nil {
		return nil, 0, err
	}
	if it.isJournal() {
		mended := &mender{r: io.LimitReader(in, it.size)}
		err = e.apply(out, mended, int(min(it.size, windowSize)))
		nuls = mended.nuls
	} else {
		_, err = io.CopyN(out, in, it.size)
	}
	if err != nil {
		return nil, 0, errors.Join(err, out.Close(), os.Remove(dst))
	}
	return out, nuls, nil
}

// apply copies JSON lines of any length through a window of fixed size.
func (e edit) apply(dst io.Writer, src io.Reader, window int) error {
	rep := replacer{old: []byte(escape(e.oldDir)), new: []byte(escape(e.newDir))}
	r := bufio.NewReaderSize(src, window+rep.lookahead())
	w := bufio.NewWriterSize(dst, window)
	var err error
	if e.oldDir == "" || e.oldDir == e.newDir {
		_, err = r.WriteTo(w)
	} else {
		err = rep.copy(w, r)
	}
	if err != nil {
		return err
	}
	_, _ = w.WriteString(e.trailer) // Flush reports it
	return w.Flush()
}

// signedText opens the model's reasoning, which carries a signature: one
// changed byte and the provider rejects the whole history. Text that only
// quotes these bytes has its quotes escaped, and does not match.
var signedText = []byte(`"thinking":"`)

// A replacer changes one folder into another wherever JSON text names it.
type replacer struct {
	old, new []byte
	signed   bool // inside the string that signedText opened
}

// lookahead is how far past a position the replacer needs to see.
func (rep *replacer) lookahead() int { return max(len(rep.old), len(signedText)) + 1 }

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
			if rep.signed {
				pos += rep.copySigned(w, buf[pos:], limit-pos)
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

// copySigned copies buf unchanged up to the closing quote or to about limit,
// and returns how much it took.
func (rep *replacer) copySigned(w *bufio.Writer, buf []byte, limit int) int {
	n := 0
	for ; n < limit && rep.signed; n++ {
		switch buf[n] {
		case '\\':
			n++
		case '"', '\n':
			rep.signed = false
		}
	}
	n = min(n, len(buf))
	_, _ = w.Write(buf[:n])
	return n
}

// copyPlain copies and replaces up to the next signed text or to about limit,
// and returns how much it took.
func (rep *replacer) copyPlain(w *bufio.Writer, buf []byte, limit int) int {
	if i := bytes.Index(buf, signedText); 0 <= i && i < limit {
		limit, rep.signed = i+len(signedText), true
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

// A mender drops the runs of NUL bytes that a power cut leaves in a file, at
// which an agent stops reading. Where a run cut a record short, the mender
// ends that line so that the next record survives.
type mender struct {
	r       io.Reader
	nuls    int64
	midLine bool
}

func (m *mender) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		n, err = m.r.Read(p)
		if bytes.IndexByte(p[:n], 0) >= 0 {
			n = m.mend(p[:n])
		} else if n > 0 {
			m.midLine = p[n-1] != '\n'
		}
	}
	if n == 0 && err == io.EOF && m.midLine {
		p[0], m.midLine = '\n', false
		return 1, nil
	}
	return n, err
}

func (m *mender) mend(p []byte) (n int) {
	for _, c := range p {
		if c == 0 {
			m.nuls++
			if !m.midLine {
				continue
			}
			c = '\n'
		}
		p[n], m.midLine = c, c != '\n'
		n++
	}
	return n
}

// escape returns s as the agents write it inside a JSON string.
func escape(s string) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	return b.String()[1 : b.Len()-len("\"\n")]
}
