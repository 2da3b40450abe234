package relayproto

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// batchSize is how much goes into one system call.
	batchSize = 64 << 10
	// idleBuffer is all that a relay's end of a connection keeps in each direction.
	idleBuffer = 512
)

var batches = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, batchSize) }}

// A stream is the connection under a WebSocket. The library writes to it a few
// KiB at a time, which a batch joins. It closes itself when it stops moving.
type stream struct {
	conn    io.ReadWriteCloser
	silence *time.Timer

	mu      sync.Mutex // the library also writes from its reader, to answer a ping
	pending *bufio.Writer
}

func newStream(conn io.ReadWriteCloser) *stream {
	s := &stream{conn: conn}
	s.silence = s.closeLater()
	return s
}

func (s *stream) closeLater() *time.Timer {
	return time.AfterFunc(silenceLimit, func() { s.conn.Close() })
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	if err == nil {
		s.silence.Reset(silenceLimit)
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		return s.pending.Write(p)
	}
	return bounded{s}.Write(p)
}

// bounded gives up on a peer that does not read, even if it keeps sending.
type bounded struct{ stream *stream }

func (b bounded) Write(p []byte) (int, error) {
	defer b.stream.closeLater().Stop()
	return b.stream.conn.Write(p)
}

func (s *stream) batch(write func() error) error {
	buffer := batches.Get().(*bufio.Writer)
	buffer.Reset(bounded{s})
	s.mu.Lock()
	s.pending = buffer
	s.mu.Unlock()

	err := write()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		err = buffer.Flush()
	}
	s.pending = nil
	buffer.Reset(nil)
	batches.Put(buffer)
	return err
}

func (s *stream) Close() error {
	s.silence.Stop()
	return s.conn.Close()
}

// An upgrader puts a stream under the WebSocket that a link dials.
type upgrader struct {
	http.RoundTripper
	stream *stream
}

func (u *upgrader) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := u.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if conn, upgraded := response.Body.(io.ReadWriteCloser); upgraded {
		u.stream = newStream(conn)
		response.Body = u.stream
	}
	return response, nil
}

// A hijacker puts a stream under the WebSocket that a relay accepts, and smaller
// buffers than net/http's around it.
type hijacker struct {
	http.ResponseWriter
	stream *stream
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.stream = newStream(conn)
	// The library takes over what is buffered, and reads the rest from the connection.
	early, _ := buffers.Peek(buffers.Reader.Buffered())
	reader := bufio.NewReaderSize(bytes.NewReader(early), max(idleBuffer, len(early)))
	_, _ = reader.Peek(len(early)) // they are all there
	return streamConn{conn, h.stream}, bufio.NewReadWriter(reader, bufio.NewWriterSize(h.stream, idleBuffer)), nil
}

type streamConn struct {
	net.Conn
	stream *stream
}

func (c streamConn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c streamConn) Write(p []byte) (int, error) { return c.stream.Write(p) }
func (c streamConn) Close() error                { return c.stream.Close() }
