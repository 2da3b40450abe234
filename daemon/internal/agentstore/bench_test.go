package agentstore_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func benchmarkPrepare(b *testing.B, from, to *machine) {
	sent := from.pack(chatID)
	var size int64
	for _, f := range sent.Files {
		size += f.Size
	}
	b.SetBytes(size)
	for b.Loop() {
		plan, _ := to.prepare(sent)
		b.StopTimer()
		check(b, plan.Discard())
		b.StartTimer()
	}
}

func BenchmarkPrepare(b *testing.B) {
	for _, f := range journals {
		b.Run(f.family+"/small", func(b *testing.B) {
			from, to := f.pair(b)
			benchmarkPrepare(b, from, to)
		})
		b.Run(f.family+"/256MiB", func(b *testing.B) {
			from, to := f.pair(b)
			// Source code is as full of quotes and slashes as a real transcript.
			turn := claudePrompt(from.cwd, read("export.go")[:3000]) + record(from.export(chatID).Origin.Dir+"/memory")
			appendTo(b, from.transcript(chatID), strings.Repeat(turn, 256<<20/len(turn)))
			benchmarkPrepare(b, from, to)
		})
	}
	b.Run("claude/5000files", func(b *testing.B) {
		from, to := claudeFixture.pair(b)
		dir := from.export(chatID).Origin.Dir
		for i := range 5000 {
			write(b, fmt.Sprintf("%s/%s/subagents/agent-%d.jsonl", dir, chatID, i), record("done"))
		}
		benchmarkPrepare(b, from, to)
	})
}

func BenchmarkList(b *testing.B) {
	for _, f := range adoptable {
		b.Run(f.family+"/1000chats", func(b *testing.B) {
			m, filler := newMachine(b, f.family, "shop"), strings.Repeat(record(read("export.go")), 30)
			for n := range 1000 {
				file, _ := f.plant(m, filepath.Join(m.home, f.root), numberedID(n), "task")
				appendTo(b, file, filler)
			}
			for b.Loop() {
				must(m.catalog().List(b.Context(), m.cwd))
			}
		})
	}
}
