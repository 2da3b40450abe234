package wire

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
	"time"

	"nhooyr.io/websocket"

	"baton/daemon/protocol"
)

const (
	// PingInterval is under half of the shortest idle timeout of common proxies.
	PingInterval = 20 * time.Second
	// silenceLimit ends a connection on which nothing arrives. WebSocket pings
	// would not do: one that meets a slow write fails the reader.
	silenceLimit = 50 * time.Second

	challengeHeader = "Baton-Challenge"
	versionHeader   = "Baton-Protocol"
)

// Accept upgrades a link's request, and returns the challenge that it must sign.
// On an error it has answered the request.
func Accept(w http.ResponseWriter, r *http.Request) (t protocol.Transport, challenge string, err error) {
	if err := CheckVersion(w, r); err != nil {
		return nil, "", err
	}
	challenge = rand.Text()
	w.Header().Set(challengeHeader, challenge)
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, "", err
	}
	return newSocket(ws), challenge, nil
}

// CheckVersion refuses a request from a link of another protocol version.
func CheckVersion(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set(versionHeader, strconv.Itoa(Version))
	theirs, _ := strconv.Atoi(r.Header.Get(versionHeader)) // no header reads as version 0
	if theirs == Version {
		return nil
	}
	older := "baton on this machine"
	if theirs > Version {
		older = "the relay"
	}
	err := fmt.Errorf("the relay speaks protocol %d and this machine %d: upgrade %s", Version, theirs, older)
	http.Error(w, err.Error(), http.StatusUpgradeRequired)
	return err
}

// Dial connects to a relay, and returns the challenge to sign. The context
// bounds only the handshake.
func (r Relay) Dial(ctx context.Context) (t protocol.Transport, challenge string, err error) {
	ws, response, err := websocket.Dial(ctx, r.URL+LinkPath, &websocket.DialOptions{HTTPClient: r.Client, HTTPHeader: header()}) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, "", r.failure(response, err)
	}
	return newSocket(ws), response.Header.Get(challengeHeader), nil
}

func header() http.Header { return http.Header{versionHeader: {strconv.Itoa(Version)}} }

// A socket is a WebSocket as a [protocol.Transport].
type socket struct {
	ws      *websocket.Conn
	silence *time.Timer
}

func newSocket(ws *websocket.Conn) *socket {
	ws.SetReadLimit(MaxFrame)
	s := &socket{ws: ws}
	s.silence = time.AfterFunc(silenceLimit, func() { _ = ws.CloseNow() })
	return s
}

func (s *socket) Read() (protocol.Frame, error) {
	kind, r, err := s.ws.Reader(context.Background())
	if err != nil {
		s.silence.Stop()
		return protocol.Frame{}, err
	}
	s.silence.Reset(silenceLimit)
	if kind == websocket.MessageText {
		text, err := io.ReadAll(r)
		return protocol.Frame{Text: text}, err
	}
	var frame bytes.Buffer
	frame.Grow(MaxPage / 2)
	if _, err := frame.ReadFrom(r); err != nil {
		return protocol.Frame{}, err
	}
	return SplitFrame(frame.Bytes())
}

func (s *socket) Write(frames []protocol.Frame) error {
	for _, f := range frames {
		kind, data := websocket.MessageText, f.Text
		if f.Page != nil {
			kind, data = websocket.MessageBinary, JoinFrame(f)
		}
		if err := s.ws.Write(context.Background(), kind, data); err != nil {
			return err
		}
	}
	return nil
}

// Close skips the closing handshake, which waits 5 s for a peer that is gone.
func (s *socket) Close() error {
	s.silence.Stop()
	return s.ws.CloseNow()
}

// JoinFrame encodes a frame as one run of bytes.
func JoinFrame(f protocol.Frame) []byte {
	data := make([]byte, 0, 4+len(f.Text)+len(f.Page))
	data = binary.BigEndian.AppendUint32(data, uint32(len(f.Text)))
	return append(append(data, f.Text...), f.Page...)
}

// SplitFrame decodes what JoinFrame made. The frame shares data.
func SplitFrame(data []byte) (protocol.Frame, error) {
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return protocol.Frame{}, errors.New("a binary frame is shorter than it says")
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return protocol.Frame{Text: data[4:end], Page: data[end:]}, nil
}
