package relayproto

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"nhooyr.io/websocket"

	"baton/daemon/jsonrpc"
)

const (
	// PingInterval is under half of the shortest idle timeout of common proxies.
	PingInterval = 20 * time.Second
	// silenceLimit ends a connection on which nothing arrives, or nothing can be
	// sent. WebSocket pings would not do: one that meets a slow write fails the reader.
	silenceLimit = 50 * time.Second

	challengeHeader = "Baton-Challenge"
	versionHeader   = "Baton-Protocol"
)

// A Meter stands between a socket and each message of a peer that has not logged in. From then on it returns nil.
type Meter func(message io.Reader) io.Reader

// Unmetered is for a peer that is known.
func Unmetered(io.Reader) io.Reader { return nil }

// Accept upgrades a link's request that has passed [CheckVersion], and returns the
// challenge that it must sign. On an error it has answered the request.
func Accept(w http.ResponseWriter, r *http.Request, meter Meter) (t jsonrpc.Transport, challenge string, err error) {
	challenge = rand.Text()
	w.Header().Set(challengeHeader, challenge)
	upgrade := &hijacker{ResponseWriter: w}
	ws, err := websocket.Accept(upgrade, r, nil)
	if err != nil {
		return nil, "", err
	}
	return newSocket(ws, upgrade.stream, meter), challenge, nil
}

// ErrNoLink means that a request names no version, as from a browser or a health check.
var ErrNoLink = errors.New("this path is for baton: run `baton join` with the relay's URL")

// CheckVersion refuses a request that is not from a link of this protocol version.
func CheckVersion(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set(versionHeader, strconv.Itoa(Version))
	theirs, err := strconv.Atoi(r.Header.Get(versionHeader))
	if err != nil {
		http.Error(w, ErrNoLink.Error(), http.StatusUpgradeRequired)
		return ErrNoLink
	} else if theirs == Version {
		return nil
	}
	older := "baton on this machine"
	if theirs > Version {
		older = "the relay"
	}
	err = fmt.Errorf("the relay speaks protocol %d and this machine %d: upgrade %s", Version, theirs, older)
	http.Error(w, err.Error(), http.StatusUpgradeRequired)
	return err
}

// Dial connects to a relay, and returns the challenge to sign. The context
// bounds only the handshake.
func (r Relay) Dial(ctx context.Context) (t jsonrpc.Transport, challenge string, err error) {
	client, err := r.client()
	if err != nil {
		return nil, "", err
	}
	upgrade := &upgrader{RoundTripper: client.Transport}
	client.Transport = upgrade
	ws, response, err := websocket.Dial(ctx, r.URL+LinkPath, &websocket.DialOptions{HTTPClient: client, HTTPHeader: r.header()}) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, "", r.failure(response, err)
	}
	return newSocket(ws, upgrade.stream, Unmetered), response.Header.Get(challengeHeader), nil
}

// A socket is a WebSocket as a [jsonrpc.Transport].
type socket struct {
	ws     *websocket.Conn
	stream *stream
	meter  Meter
}

func newSocket(ws *websocket.Conn, under *stream, meter Meter) *socket {
	ws.SetReadLimit(MaxFrame)
	return &socket{ws, under, meter}
}

// scratch takes a frame until its size is known, so that an idle connection has no buffer.
var scratch = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, MaxPage+4<<10)) }}

func (s *socket) Read() (jsonrpc.Frame, error) {
	kind, r, err := s.ws.Reader(context.Background())
	if err != nil {
		return jsonrpc.Frame{}, err
	}
	data, err := s.readAll(r)
	if err != nil {
		return jsonrpc.Frame{}, err
	} else if kind == websocket.MessageText {
		return jsonrpc.Frame{Text: data}, nil
	}
	return SplitFrame(data)
}

func (s *socket) readAll(message io.Reader) ([]byte, error) {
	if metered := s.meter(message); metered != nil {
		return io.ReadAll(metered) // a stranger could keep a scratch buffer with one byte
	}
	frame := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(frame)
	frame.Reset()
	_, err := frame.ReadFrom(message)
	return bytes.Clone(frame.Bytes()), err
}

func (s *socket) Write(frames []jsonrpc.Frame) error {
	return s.stream.batch(func() error {
		for _, f := range frames {
			if err := s.write(f); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *socket) write(f jsonrpc.Frame) error {
	switch size := frameSize(f); {
	case size > MaxFrame: // the peer would hang up, and could not say why
		return fmt.Errorf("a frame has %d bytes, and the limit is %d", size, MaxFrame)
	case f.Page == nil:
		return s.ws.Write(context.Background(), websocket.MessageText, f.Text)
	}
	// In two fragments, which spares a copy of the page.
	w, err := s.ws.Writer(context.Background(), websocket.MessageBinary)
	if err != nil {
		return err
	}
	for _, fragment := range [][]byte{JoinFrame(jsonrpc.Frame{Text: f.Text}), f.Page} {
		if _, err := w.Write(fragment); err != nil {
			return err
		}
	}
	return w.Close()
}

// Close skips the closing handshake, which waits 5 s for a peer that is gone.
func (s *socket) Close() error { return s.ws.CloseNow() }

// JoinFrame encodes a frame as one run of bytes.
func JoinFrame(f jsonrpc.Frame) []byte {
	data := binary.BigEndian.AppendUint32(make([]byte, 0, frameSize(f)), uint32(len(f.Text)))
	return append(append(data, f.Text...), f.Page...)
}

func frameSize(f jsonrpc.Frame) int { return 4 + len(f.Text) + len(f.Page) }

// SplitFrame decodes what JoinFrame made. The frame shares data.
func SplitFrame(data []byte) (jsonrpc.Frame, error) {
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return jsonrpc.Frame{}, errors.New("a binary frame is shorter than it says")
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return jsonrpc.Frame{Text: data[4:end], Page: data[end:]}, nil
}
