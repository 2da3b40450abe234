package jsonrpc

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	// the standard one is half the cost of a transfer

	"baton/daemon/protocol"
)

// MaxLine is the longest line that a [Lines] transport reads.
const MaxLine = 64 << 20

const (
	lineBuffer = 64 << 10
	// keptBuffer bounds what a connection holds on to after one long line.
	keptBuffer = 8 << 20
)

var errLineTooLong = protocol.Errorf(protocol.CodeInvalidRequest, "the line is longer than the limit of %d MiB: send less at once", MaxLine>>20).
	With(protocol.ErrorData{Reason: protocol.ReasonTooLarge})

// Lines returns a transport of one JSON object per line. A page travels as
// base64 in the member "data" of the params or result.
func Lines(rwc io.ReadWriteCloser) Transport {
	return &lines{Closer: rwc, r: bufio.NewReaderSize(rwc, lineBuffer), w: rwc}
}

type lines struct {
	io.Closer
	r        *bufio.Reader
	in       []byte
	overlong bool // the rest of a refused line is still to come
	w        io.Writer
	out      []byte
}

func (l *lines) Read() (Frame, error) {
	if l.overlong {
		return Frame{}, l.skipLine()
	}
	for {
		line, err := l.readLine()
		if errors.Is(err, errLineTooLong) {
			return Frame{}, err
		}
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			return Frame{Text: line}, nil
		}
		if err != nil {
			return Frame{}, err
		}
	}
}

func (l *lines) readLine() ([]byte, error) {
	l.in = reuse(l.in)
	for {
		part, err := l.r.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if !more && len(l.in) == 0 {
			return part, err
		}
		if len(l.in)+len(part) > MaxLine {
			l.in, l.overlong = nil, true
			if !more {
				_ = l.r.UnreadByte() // leaves the newline for skipLine
			}
			return nil, errLineTooLong
		}
		l.in = append(l.in, part...)
		if !more {
			return l.in, err
		}
	}
}

// skipLine lets the sender of a refused line finish writing it, so that it gets
// to read the refusal. Then the stream ends: a call of theirs has no answer.
func (l *lines) skipLine() error {
	for {
		if _, err := l.r.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return errors.New(errLineTooLong.Message)
		}
	}
}

func (l *lines) Write(frames []Frame) error {
	for i, f := range frames {
		l.out = append(splicePage(l.out, f), '\n')
		if len(l.out) >= lineBuffer || i == len(frames)-1 {
			if _, err := l.w.Write(l.out); err != nil {
				return err
			}
			l.out = reuse(l.out)
		}
	}
	return nil
}

func reuse(buf []byte) []byte {
	if cap(buf) > keptBuffer {
		return nil
	}
	return buf[:0]
}
