package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
)

// TestTheRelayIsBlind plants words in all that belongs to a chat, takes it along
// every road through a relay, and looks for them in all that the relay gets.
func TestTheRelayIsBlind(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	tap := newWiretap(t, strings.TrimPrefix(s.URL, "http://"))
	machine := func(name string) *rig.Machine {
		return s.add(rig.Spec{
			Name: name, UserHome: filepath.Join(s.Dir, "private-home-"+name[:1]), URL: "http://" + tap.Addr().String(),
		})
	}
	a, b := machine("alpha-laptop"), machine("beta-laptop")
	var chat protocol.Summary
	s.check(a.JSON(ctx, &chat, "new", "--name", "private-name", "--cwd", s.repository(a, "private-folder", "private-file")))
	s.run(a, "send", chat.Name, "private-prompt")
	s.run(a, "send", chat.Name, "/big 400000") // enough for a pass before the freeze
	c := must(a.Dial(ctx))(t)
	defer c.Close()
	s.check(c.SetDraft(ctx, chat.Name, "private-draft"))

	if _, err := a.Run(ctx, "move", chat.Name, "--to", b.Name, "--cwd", "~/private-missing"); err == nil ||
		!strings.Contains(err.Error(), "private-missing") {
		t.Fatalf("a move to a missing folder: %v", err)
	}
	s.move(a, chat.Name, "--to", b.Name, "--name", "private-rename")
	if reply := s.run(a, "send", b.Name+":"+chat.SessionID, "/recall"); !strings.Contains(reply, "private-prompt") {
		t.Fatalf("from afar: %q", reply)
	}
	s.move(a, b.Name+":"+chat.SessionID, "--to", "here")
	b.Link.Stop()
	if !eventually(func() bool { return strings.Contains(s.run(a, "machines"), "offline") }) {
		t.Fatal("the target is still online")
	}
	var parked move.Report
	s.check(a.JSON(ctx, &parked, "move", chat.SessionID, "--to", b.Name))
	if parked.State != move.Parked {
		t.Fatalf("the move is %+v", parked)
	}

	metrics := must(http.Get("http://" + s.Admin + "/metrics"))(t) //nolint:bodyclose // on the next line
	defer metrics.Body.Close()
	places := map[string][]byte{"metrics": must(io.ReadAll(metrics.Body))(t)}
	a.Link.Stop()
	s.Relay.Stop()
	places["log"], places["traffic"] = []byte(s.Relay.Output()), tap.heard()
	s.check(filepath.WalkDir(s.RelayData(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places["store"] = append(places["store"], must(os.ReadFile(path))(t)...)
		}
		return err
	}))

	// The search can see what the relay is meant to know.
	for place, known := range map[string]string{
		"traffic": b.Name, "store": b.Name, "log": b.Name, "metrics": `outcome="landed",reason="none"} 2`,
	} {
		if !mentions(places[place], known) {
			t.Errorf("the %s has no %q", place, known)
		}
	}
	const zstdFrame = "\x28\xb5\x2f\xfd" // would mean compressed, but not sealed
	for place, data := range places {
		for _, secret := range []string{"private-", chat.SessionID, *chat.AgentSessionID, "session.json", "ndjson", ".jsonl"} {
			if mentions(data, secret) {
				t.Errorf("the relay's %s has %q", place, secret)
			}
		}
		if bytes.Count(data, []byte(zstdFrame)) > 1 { // one may be chance
			t.Errorf("the relay's %s has compressed data", place)
		}
	}
}

// mentions finds text as it is, in hex, or anywhere inside base64.
func mentions(data []byte, text string) bool {
	forms := []string{text, hex.EncodeToString([]byte(text))}
	for skip := range 3 {
		whole := text[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	for _, form := range forms {
		if len(form) >= len("ndjson") && bytes.Contains(data, []byte(form)) {
			return true
		}
	}
	return false
}

// A wiretap passes connections on to a relay, and keeps what machines send.
type wiretap struct {
	net.Listener
	open    sync.WaitGroup
	streams []*bytes.Buffer
}

func newWiretap(t *testing.T, relay string) *wiretap {
	w := &wiretap{Listener: must(net.Listen("tcp", "127.0.0.1:0"))(t)}
	t.Cleanup(func() { w.Close() })
	w.open.Go(func() {
		for in, err := w.Accept(); err == nil; in, err = w.Accept() {
			sent := new(bytes.Buffer)
			w.streams = append(w.streams, sent)
			w.open.Go(func() {
				defer in.Close()
				if out, err := net.Dial("tcp", relay); err == nil {
					splice(out, struct {
						io.Reader
						io.WriteCloser
					}{io.TeeReader(in, sent), in})
				}
			})
		}
	})
	return w
}

// splice copies both ways until either stream ends, and closes both.
func splice(a, b io.ReadWriteCloser) {
	var copying sync.WaitGroup
	for _, way := range [][2]io.ReadWriteCloser{{a, b}, {b, a}} {
		copying.Go(func() {
			_, _ = io.Copy(way[0], way[1])
			a.Close()
			b.Close()
		})
	}
	copying.Wait()
}

// heard returns what was sent, with WebSocket's masks taken off. The relay must have stopped.
func (w *wiretap) heard() (all []byte) {
	w.Close()
	w.open.Wait()
	for _, stream := range w.streams {
		plain, frames := stream.Bytes(), []byte(nil)
		if at := bytes.Index(plain, []byte("GET /v1/link")); at >= 0 {
			end := at + bytes.Index(plain[at:], []byte("\r\n\r\n")) + 4
			plain, frames = plain[:end], plain[end:]
		}
		all = append(append(all, plain...), unmask(frames)...)
	}
	return all
}

func unmask(frames []byte) (payloads []byte) {
	for len(frames) >= 14 {
		size, start := int(frames[1]&0x7f), 2
		switch size {
		case 126:
			size, start = int(binary.BigEndian.Uint16(frames[2:])), 4
		case 127:
			size, start = int(binary.BigEndian.Uint64(frames[2:])), 10
		}
		mask, rest := frames[start:start+4], frames[start+4:]
		size = min(size, len(rest))
		for i, b := range rest[:size] {
			payloads = append(payloads, b^mask[i%4])
		}
		frames = rest[size:]
	}
	return payloads
}
