package chatlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

const (
	readBuffer = 64 << 10
	// maxRecord holds the longest prompt twice, as text and as blocks, with
	// every character escaped.
	maxRecord = 12*protocol.MaxPrompt + jsonrpc.MaxLine
)

// A View is a log as it was at one moment. Reading it needs no lock, and finds
// a seq by bisection, so a page costs the same in a log of any size.
type View struct {
	LastSeq int64
	path    string
	size    int64
}

// View returns the records written so far.
func (l *Log) View() View { return View{l.State.LastSeq, l.Path(), l.State.Size} }

// After yields the records above seq, oldest first. Each is valid until the next.
func (v View) After(seq int64) iter.Seq2[Entry, error] {
	return v.records(seq+1, func(f *os.File, start int64) func() ([]byte, error) {
		return newLineReader(f, start, v.size).next
	})
}

// Before yields the records below seq, newest first. Each is valid until the next.
func (v View) Before(seq int64) iter.Seq2[Entry, error] {
	return v.records(seq, func(f *os.File, end int64) func() ([]byte, error) {
		return (&backReader{file: f, offset: end}).next
	})
}

func (v View) records(seq int64, lines func(*os.File, int64) func() ([]byte, error)) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var offset int64
		f, err := os.Open(v.path)
		if err == nil {
			defer f.Close()
			offset, err = v.seek(f, seq)
		}
		if err != nil {
			yield(Entry{}, err)
			return
		}
		for next := lines(f, offset); ; {
			e, err := nextRecord(next)
			if errors.Is(err, io.EOF) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func nextRecord(nextLine func() ([]byte, error)) (Entry, error) {
	for {
		line, err := nextLine()
		if err != nil {
			return Entry{}, err
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			return parse(line)
		}
	}
}

// seek returns the end of the last record below seq.
func (v View) seek(f *os.File, seq int64) (int64, error) {
	if max(seq, 1) > v.LastSeq {
		return v.size, nil
	}
	// low is always the end of a record below seq; high only narrows the search.
	low, high := int64(0), v.size
	for seq > 1 && high-low > readBuffer {
		middle := low + (high-low)/2
		lines := newLineReader(f, middle, v.size)
		_, err := lines.next() // the rest of the line that middle is in
		var e Entry
		if err == nil {
			e, err = nextRecord(lines.next)
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return 0, err
		case err == nil && e.Seq < seq:
			low = lines.offset
		default:
			high = middle
		}
	}
	for lines := newLineReader(f, low, v.size); ; low = lines.offset {
		if e, err := nextRecord(lines.next); err != nil || e.Seq >= seq {
			return low, err
		}
	}
}

type lineReader struct {
	r      *bufio.Reader
	offset int64 // of the next line
	long   []byte
}

func newLineReader(f *os.File, start, end int64) *lineReader {
	return &lineReader{r: bufio.NewReaderSize(io.NewSectionReader(f, start, end-start), readBuffer), offset: start}
}

// next returns a whole line, or what is left and [io.EOF].
func (r *lineReader) next() ([]byte, error) {
	line, err := r.r.ReadSlice('\n')
	for r.long = r.long[:0]; errors.Is(err, bufio.ErrBufferFull); {
		r.long = append(r.long, line...)
		if len(r.long) > maxRecord {
			return nil, fmt.Errorf("%w: a line is longer than %d MiB", ErrDamaged, maxRecord>>20)
		}
		line, err = r.r.ReadSlice('\n')
	}
	if len(r.long) > 0 {
		r.long = append(r.long, line...)
		line = r.long
	}
	r.offset += int64(len(line))
	return line, err
}

// A backReader reads the lines that end at or before offset, the last one first.
type backReader struct {
	file   *os.File
	offset int64 // of buf in the file
	buf    []byte
}

func (r *backReader) next() (line []byte, err error) {
	for {
		if i := bytes.LastIndexByte(r.buf, '\n'); i >= 0 {
			line, r.buf = r.buf[i+1:], r.buf[:i]
			return line, nil
		}
		if r.offset == 0 {
			line, r.buf = r.buf, nil
			if len(line) == 0 {
				return nil, io.EOF
			}
			return line, nil
		}
		n := min(r.offset, int64(max(readBuffer, len(r.buf)))) // doubles within a long line
		r.offset -= n
		r.buf = append(make([]byte, n, n+int64(len(r.buf))), r.buf...)
		if _, err := r.file.ReadAt(r.buf[:n], r.offset); err != nil {
			return nil, fmt.Errorf("%w: %s", ErrDamaged, err.Error())
		}
	}
}
