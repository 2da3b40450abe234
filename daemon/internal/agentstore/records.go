package agentstore

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/tidwall/gjson"
)

// A nulFilter drops the runs of NUL bytes that a power cut leaves in a file, at
// which an agent stops reading. Where a run cut a record short, it
// ends that line so that the next record survives.
type nulFilter struct {
	r       io.Reader
	nuls    int64
	midLine bool
}

func (m *nulFilter) Read(p []byte) (n int, err error) {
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

func (m *nulFilter) mend(p []byte) (n int) {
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

// A recordEditor passes the start of each line through edit.
type recordEditor struct {
	r       *bufio.Reader
	edit    func([]byte) []byte
	pending []byte
	midLine bool
	err     error
}

func (e *recordEditor) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(e.pending) == 0 {
			if e.err != nil {
				return n, e.err
			}
			e.next()
		}
		copied := copy(p[n:], e.pending)
		e.pending, n = e.pending[copied:], n+copied
	}
	return n, nil
}

func (e *recordEditor) next() {
	e.pending, e.err = e.r.ReadSlice('\n')
	if !e.midLine && len(e.pending) > 0 {
		e.pending = e.edit(e.pending)
	}
	e.midLine = errors.Is(e.err, bufio.ErrBufferFull)
	if e.midLine {
		e.err = nil
	}
}

// isWhole reports whether a recordEditor gave all of a record.
func isWhole(record []byte) bool { return bytes.HasSuffix(record, []byte("\n")) }

// setField returns a copy of a record with a new value for a field that it has.
func setField(record []byte, field, value string) []byte {
	old := gjson.GetBytes(record, field)
	if old.Index == 0 {
		return record
	}
	return slices.Concat(record[:old.Index], []byte(value), record[old.Index+len(old.Raw):])
}
