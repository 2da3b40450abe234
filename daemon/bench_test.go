package daemon_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/daemon"
	"baton/daemon/protocol"
)

// BenchmarkStream passes updates from an agent's process to one reader.
func BenchmarkStream(b *testing.B) {
	const updates = 200_000
	h := start(b, realAgent(b, nil))
	id := h.newChat("")
	do(h.peer, protocol.Detach, ref(id))
	conn, err := net.Dial("unix", h.Socket)
	check(b, err)
	defer conn.Close()
	lines, got := bufio.NewReaderSize(conn, 1<<20), 0
	for b.Loop() {
		fmt.Fprintf(conn, `{"id":1,"method":"session/prompt","params":{"sessionId":%q,"text":"/stream %d"}}`+"\n", id, updates)
		for line := []byte(nil); !bytes.HasPrefix(line, []byte(`{"jsonrpc":"2.0","id":1`)); {
			line, err = lines.ReadSlice('\n')
			check(b, err)
			if bytes.HasPrefix(line, []byte(`{"jsonrpc":"2.0","method":"session/update"`)) {
				got++
			}
		}
	}
	equal(b, "updates", got, b.N*updates)
	b.ReportMetric(float64(got)/b.Elapsed().Seconds(), "updates/s")
}

// BenchmarkRoundTrip bounds what the daemon adds to a message: it logs and passes
// on two, one to the agent and one back.
func BenchmarkRoundTrip(b *testing.B) {
	h := start(b, realAgent(b, nil))
	chat := ref(h.newChat(""))
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		do(h.peer, protocol.Method[protocol.SessionRef, protocol.Empty]("_scripted/echo"), chat)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

// grow appends turns of small records to a chat's log, until it has about size bytes.
func (h *host) grow(id string, size int) {
	seq := h.info(id).LastSeq + 10
	h.Stop()
	f, err := os.OpenFile(h.logFile(id), os.O_WRONLY|os.O_APPEND, 0)
	check(h.t, err)
	w, written := bufio.NewWriter(f), 0
	record := func(dir, kind, msg string) {
		seq++
		n, _ := fmt.Fprintf(w, `{"seq":%d,"at":1790000000000,"dir":%q,"kind":%q,"msg":%s}`+"\n", seq, dir, kind, msg)
		written += n
	}
	for turn := 0; written < size; turn++ {
		ids := fmt.Sprintf(`"promptId":"p%d","turnId":"t%[1]d"`, turn)
		record("mux", "user_message", `{"text":"go on",`+ids+`}`)
		record("mux", "turn_started", `{`+ids+`}`)
		for range 200 {
			record("in", "agent_message_chunk",
				`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"0199c5a2-7b1e-7c3a-9f00-5e2d1c0b9a88",`+
					`"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"a few words of the reply "}}}}`)
		}
		record("mux", "turn_result", `{"status":"completed","stopReason":"end_turn",`+ids+`}`)
	}
	check(h.t, w.Flush())
	check(h.t, f.Close())
	check(h.t, os.Remove(h.Home+"/catalog"))
	h.restart()
}

// BenchmarkOpenListAttach measures what must not grow with the chats.
func BenchmarkOpenListAttach(b *testing.B) {
	for _, c := range []struct {
		name        string
		chats, size int
	}{{"small", 1, 1 << 20}, {"1000 chats", 1000, 1 << 20}, {"1 GB", 1, 1 << 30}} {
		b.Run(c.name, func(b *testing.B) {
			h := start(b)
			var id string
			for range c.chats {
				id = h.newChat("")
				h.ask(id, "hello")
				do(h.peer, protocol.SessionClose, ref(id))
			}
			h.grow(id, c.size)
			h.Stop()
			spent := map[string]time.Duration{}
			timed := func(unit string, f func()) {
				began := time.Now()
				f()
				spent[unit] += time.Since(began)
			}
			for b.Loop() {
				var d *daemon.Daemon
				var err error
				runtime.GC()
				timed("open-ms", func() { d, err = daemon.Open(b.Context(), h.Options) })
				check(b, err)
				ours, theirs := net.Pipe()
				d.Serve(theirs)
				replies := bufio.NewReaderSize(ours, 4<<20)
				for unit, method := range map[string]string{"ls-ms": "sessions", "attach-ms": "attach"} {
					timed(unit, func() {
						fmt.Fprintf(ours, `{"id":1,"method":"_acpmux/%s","params":{"sessionId":%q}}`+"\n", method, id)
						reply, err := replies.ReadSlice('\n')
						check(b, err)
						contains(b, string(reply[:40]), "result")
					})
				}
				check(b, d.Close())
			}
			for unit, total := range spent {
				b.ReportMetric(total.Seconds()*1000/float64(b.N), unit)
			}
		})
	}
}

// BenchmarkTransfer moves a 55 MB chat, two thirds of it log, one page at a time.
func BenchmarkTransfer(b *testing.B) {
	from, to := start(b), start(b)
	id := from.newChat("")
	from.ask(id, "hello")
	appendFile(b, from.memories()[0], strings.Repeat(`{"type":"filler","text":"`+strings.Repeat("words ", 162)+"\"}\n", 18_000))
	from.grow(id, 37e6)
	b.SetBytes(55e6)
	for b.Loop() {
		transfer(from, to, id)
		from, to = to, from
	}
}
