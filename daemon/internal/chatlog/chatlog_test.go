package chatlog

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"baton/daemon/protocol"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLog(t testing.TB) *Log {
	l, err := Create(filepath.Join(t.TempDir(), "chat"))
	check(t, err)
	t.Cleanup(func() { _ = l.Rest() })
	return l
}

func write(t testing.TB, l *Log, records ...protocol.Record) {
	l.KeepOpen() // so that tests can reach its file
	t.Helper()
	_, err := l.Append(records...)
	check(t, err)
}

func chunk(text string) protocol.Record {
	return protocol.Record{Dir: protocol.DirIn, Kind: KindAgentChunk, Msg: fmt.Appendf(nil,
		`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%q}}}}`,
		text)}
}

func turn(promptID string) []protocol.Record {
	p := protocol.PromptRecord{PromptID: promptID, TurnID: "t" + promptID, Text: "hello"}
	return []protocol.Record{
		Mux(protocol.KindQueued, p), Mux(protocol.KindUserMessage, p), Mux(protocol.KindTurnStarted, p), chunk("hi"),
		Mux(protocol.KindTurnResult, protocol.TurnResult{Status: protocol.TurnCompleted, PromptID: promptID, TurnID: p.TurnID}),
	}
}

func firstSeqs(t testing.TB, records iter.Seq2[Entry, error], n int) (seqs []int64) {
	t.Helper()
	for e, err := range records {
		check(t, err)
		seqs = append(seqs, e.Seq)
		if len(seqs) == n {
			break
		}
	}
	return seqs
}

func TestViewFindsEverySeqAmongRecordsOfAnySize(t *testing.T) {
	l, random := newLog(t), rand.New(rand.NewPCG(1, 2))
	const last = 200
	for range last {
		write(t, l, chunk(strings.Repeat("x", random.IntN(1<<random.IntN(19)))))
	}
	view := l.View()
	write(t, l, chunk("too late for the view"))
	for seq := int64(-1); seq <= last+2; seq++ {
		var after, before []int64
		for i := range int64(2) {
			if next := max(seq, 0) + 1 + i; next <= last {
				after = append(after, next)
			}
			if previous := min(seq, last+1) - 1 - i; previous >= 1 {
				before = append(before, previous)
			}
		}
		if got := firstSeqs(t, view.After(seq), 2); !slices.Equal(got, after) {
			t.Fatalf("after %d: got %v, want %v", seq, got, after)
		}
		if got := firstSeqs(t, view.Before(seq), 2); !slices.Equal(got, before) {
			t.Fatalf("before %d: got %v, want %v", seq, got, before)
		}
	}
}

func TestOpenAgreesWithTheLiveState(t *testing.T) {
	for name, spoil := range map[string]func(checkpoint []byte) []byte{
		"checkpoint and tail": func(c []byte) []byte { return c },
		"no checkpoint":       func([]byte) []byte { return nil },
		"cut checkpoint":      func(c []byte) []byte { return c[:len(c)-3] },
		"newer checkpoint":    func(c []byte) []byte { return bytes.Replace(c, []byte(`"version":1`), []byte(`"version":2`), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t)
			write(t, l, turn("a")...)
			check(t, l.Rest())
			write(t, l, append(turn("b"), turn("c")[0])...)
			_, err := l.file.WriteAt([]byte(`{"seq":12,"at`), l.State.Size)
			check(t, err)
			path := filepath.Join(l.dir, checkpointFile)
			saved, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, spoil(saved), 0o600))

			reopened, err := Open(l.dir)
			check(t, err)
			if !reflect.DeepEqual(reopened.State, l.State) {
				t.Errorf("got %+v, want %+v", reopened.State, l.State)
			}
			if info, err := os.Stat(l.Path()); err != nil || info.Size() != l.State.Size {
				t.Errorf("the torn line was not cut off: %v", err)
			}
			for id, want := range map[string]int64{"a": 5, "b": 10, "c": 0} {
				if e, _, err := reopened.Spent(id); err != nil || e.Seq != want {
					t.Errorf("prompt %s was settled by record %d (%v), want %d", id, e.Seq, err, want)
				}
			}
		})
	}
}

func TestOpenReadsOnlyTheTail(t *testing.T) {
	l := newLog(t)
	write(t, l, turn("a")...)
	check(t, l.Rest())
	write(t, l, turn("b")...)
	_, err := l.file.WriteAt(make([]byte, 8), 0)
	check(t, err)
	if reopened, err := Open(l.dir); err != nil || reopened.State.Turns != 2 {
		t.Errorf("got %d turns and the error %v", reopened.State.Turns, err)
	}
}

func TestDamage(t *testing.T) {
	const first = `{"seq":1,"at":1,"dir":"mux","kind":"created","msg":{}}` + "\n"
	for _, line := range []string{
		"\x00\x00", "[]", "7", first[:len(first)-1], `{"seq":2,"at":1,"dir":"mux","kind":"x"}`,
		`{"seq":2,"at":1,"dir":"up","kind":"x","msg":1}`, `{"seq":2.5,"at":1,"dir":"in","kind":"x","msg":1}`,
	} {
		l := newLog(t)
		check(t, os.WriteFile(l.Path(), []byte(first+line+"\n"), 0o600))
		if _, err := Open(l.dir); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "after record 1") {
			t.Errorf("%q: got the error %v", line, err)
		}
	}
}

// FuzzFold checks that any log that folds can be read both ways and checkpointed.
func FuzzFold(f *testing.F) {
	l := newLog(f)
	write(f, l, append(turn("a"), turn("b")[0], Mux(protocol.KindTransferOut, protocol.TransferRecord{TransferID: "m"}))...)
	seed, err := os.ReadFile(l.Path())
	check(f, err)
	f.Add(seed)
	f.Add([]byte("\n { \"msg\": null, \"kind\": \"usage_update\", \"dir\": \"in\", \"at\": 1, \"seq\": 9 }\r\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(l.Path(), data, 0o600))
		var s State
		if _, err := s.CatchUp(l.Path()); err != nil {
			return
		}
		view := View{s.LastSeq, l.Path(), s.Size}
		forward, backward := firstSeqs(t, view.After(0), -1), firstSeqs(t, view.Before(s.LastSeq+1), -1)
		slices.Reverse(backward)
		if int64(len(forward)) != s.Records || !slices.Equal(forward, backward) {
			t.Errorf("folded %d records, read %v forward and %v backward", s.Records, forward, backward)
		}
		check(t, s.Checkpoint(l.dir))
	})
}

func BenchmarkFold(b *testing.B) {
	l := newLog(b)
	for i := range 500 {
		records := turn(fmt.Sprint(i))
		write(b, l, slices.Insert(records, 3, slices.Repeat([]protocol.Record{chunk("a few words of the reply ")}, 200)...)...)
	}
	b.SetBytes(l.State.Size)
	for b.Loop() {
		_, err := new(State).CatchUp(l.Path())
		check(b, err)
	}
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	l := newLog(t)
	write(t, l, turn("a")...)
	before := l.State
	check(t, l.file.Close())
	if _, err := l.Commit(turn("b")...); err == nil || !reflect.DeepEqual(l.State, before) {
		t.Errorf("got the error %v and the state %+v", err, l.State)
	}
}
