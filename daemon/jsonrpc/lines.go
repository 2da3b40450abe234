package jsonrpc

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/segmentio/asm/base64" // the standard one is half the cost of a transfer
	"github.com/tidwall/gjson"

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
			return liftPage(line), nil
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

// splicePage appends f's text, with its page as the first member of the body.
func splicePage(line []byte, f Frame) []byte {
	if f.Page == nil {
		return append(line, f.Text...)
	}
	body := gjson.GetBytes(f.Text, "params")
	if !body.Exists() {
		body = gjson.GetBytes(f.Text, "result")
	}
	open := body.Index + 1
	line = append(line, f.Text[:open]...)
	line = append(line, `"data":"`...)
	start, size := len(line), base64.StdEncoding.EncodedLen(len(f.Page))
	line = slices.Grow(line, size+len(f.Text))[:start+size]
	base64.StdEncoding.Encode(line[start:], f.Page)
	line = append(line, '"')
	if body.Raw != "{}" {
		line = append(line, ',')
	}
	return append(line, f.Text[open:]...)
}

// liftPage takes the page out of a transfer_write request or a transfer_read
// reply. It leaves any other line whole, and also a page that is escaped or is
// not base64: encoding/json then decodes it slowly, or says what is wrong.
func liftPage(line []byte) Frame {
	start, end := findData(line)
	if start == end {
		return Frame{Text: line}
	}
	text := append(bytes.Clone(line[:start]), line[end:]...)
	if ValidJSON(text) && (gjson.GetBytes(text, "method").Str == string(protocol.TransferWrite) || gjson.GetBytes(text, "result.eof").Exists()) {
		page := make([]byte, base64.StdEncoding.DecodedLen(end-start))
		if n, err := base64.StdEncoding.Decode(page, line[start:end]); err == nil {
			return Frame{Text: text, Page: page[:n]}
		}
	}
	return Frame{Text: line}
}

// findData returns the span of the first string member "data" of an object
// directly inside the message. It jumps over strings instead of reading them.
func findData(line []byte) (start, end int) {
	depth := 0
	var key []byte
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '{', '[':
			depth, key = depth+1, nil
		case '}', ']':
			depth, key = depth-1, nil
		case ',':
			key = nil
		case '"':
			start, end = i+1, stringEnd(line, i+1)
			if depth == 2 && string(key) == "data" {
				return start, end
			}
			key, i = line[start:end], end
		}
	}
	return 0, 0
}

// stringEnd returns the index of the quote that closes the string whose content
// begins at start, or the end of the line.
func stringEnd(line []byte, start int) int {
	for i := start; ; i++ {
		n := bytes.IndexByte(line[i:], '"')
		if n < 0 {
			return len(line)
		}
		i += n
		content := line[start:i]
		if backslashes := len(content) - len(bytes.TrimRight(content, `\`)); backslashes%2 == 0 {
			return i
		}
	}
}
