//go:build agents

package main

import (
	"bytes"
	"flag"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

var realTurns = flag.Int("real-turns", 3, "how long a chat TestTheCostOfMovingARealChat makes")

// With -v, this gives the figures for real agents in docs/performance.md.
func TestTheCostOfMovingARealChat(t *testing.T) {
	sources := must(filepath.Glob(filepath.Join(build.Default.GOROOT, "src/*/*/[a-y]*.go")))(t)
	if len(sources) == 0 {
		sources = must(filepath.Glob("*.go"))(t) // the sandbox hides a Go that is in the home
	}
	for _, family := range []string{"claude", "codex"} {
		t.Run(family, func(t *testing.T) {
			s, model := newSite(t), agenttest.NewModel(t)
			a, b := s.addAgent(rig.Spec{Name: "a"}, family, model).Machine, s.addAgent(rig.Spec{Name: "b"}, family, model).Machine
			dir := s.folder(a, "shop")
			s.folder(b, "shop")
			s.run(a, "new", "--name", "work", "--cwd", dir, "--policy", "approve-all")
			for turn, next := 0, 0; turn < *realTurns; turn++ {
				var code []byte
				for ; len(code) < 25_000; next++ {
					code = append(code, must(os.ReadFile(sources[next%len(sources)]))(t)...)
				}
				s.check(os.WriteFile(filepath.Join(dir, "code"), bytes.ToValidUTF8(code[:25_000], nil), 0o600))
				s.run(a, "send", "work", agenttest.Run("cat code"))
			}
			reply := func(m *rig.Machine) time.Duration {
				began := time.Now()
				if said := s.run(m, "send", "work", agenttest.Say("heron")); !strings.Contains(said, "heron") {
					t.Errorf("the reply is %q", said)
				}
				return time.Since(began).Round(time.Millisecond)
			}
			running := reply(a)

			daemon := must(a.Dial(t.Context()))(t)
			defer daemon.Close()
			exported := must(protocol.Export.Call(t.Context(), daemon, protocol.ExportParams{SessionID: "work"}))(t).Path
			var inTurn bytes.Buffer
			encoder := must(zstd.NewWriter(&inTurn, zstd.WithWindowSize(8<<20), zstd.WithEncoderConcurrency(1)))(t)
			s.check(filepath.WalkDir(exported, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					_, err = encoder.Write(must(os.ReadFile(path))(t))
				}
				return err
			}))
			s.check(encoder.Close())

			report := s.move(a, "work", "--to", "b")
			t.Logf("%d bytes took %d, and would take %d file after file; moved in %d ms, frozen for %d ms",
				report.Bytes, report.WireBytes, inTurn.Len(), report.TotalMs, report.FrozenMs)
			t.Logf("a reply takes %v from the running agent, and %v after the move", running, reply(b))
			if report.WireBytes > int64(inTurn.Len())*11/10+10_000 {
				t.Error("interleaving made the chat larger")
			}
			back := s.move(b, "work", "--to", "a")
			s.run(a, "standby", "work", "--on", "b", "--wait")
			reply(a)
			s.run(a, "standby", "work", "--on", "b", "--wait")
			warm := s.move(a, "work", "--to", "b")
			t.Logf("the way back took %d bytes; a move to a standby %d, in %d ms", back.WireBytes, warm.WireBytes, warm.TotalMs)
			reply(b)
			if warm.WireBytes > 10_000 || model.Last(t).Contains("restored_transcript") {
				t.Error("a move to a standby sent more than the tail, or lost the agent's memory")
			}
		})
	}
}
