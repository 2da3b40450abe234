package workspace

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/client/workspace/internal/git"
)

// bigPair shares a history of files source files, 50 to a folder.
func bigPair(t tb, files int) (p pair, names []string) {
	p.a, p.b = newMachine(t), newMachine(t)
	p.src = p.a.init("shop")
	var script strings.Builder
	script.WriteString("commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n")
	for i := range files {
		names = append(names, fmt.Sprintf("pkg%d/part%d/file%d.go", i/1000, i/50, i))
		text := strings.Repeat(fmt.Sprintf("// line of file %d\n", i), 40)
		fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", names[i], len(text), text)
	}
	_, err := git.At(p.src.dir).Feed(t.Context(), script.String(), "fast-import", "--quiet")
	must(t, err)
	p.src.git("reset", "--quiet", "--hard")
	p.dst = p.b.clone(p.src, "shop")
	return p, names
}

// BenchmarkTenFiles moves a change to ten files, in two passes as a link does,
// and reports each side's median time, also as a multiple of git status.
func BenchmarkTenFiles(b *testing.B) {
	for _, files := range []int{100, 50_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			p, names := bigPair(b, files)
			must(b, exec.Command("sync").Run())
			time.Sleep(time.Second) // git rereads files that are as young as its index
			p.src.git("update-index", "--really-refresh", "--force-write-index")
			p.dst.git("update-index", "--really-refresh", "--force-write-index")
			for i := range 10 {
				name := names[i*files/10]
				p.src.write(name, p.src.read(name)+"// edited\n")
			}
			measure(b, p)
		})
	}
}

func measure(b *testing.B, p pair) {
	times := map[string][]time.Duration{}
	var size int64
	for b.Loop() {
		spent := map[string]time.Duration{}
		timed := func(step func(), sums ...string) {
			start := time.Now()
			step()
			for _, sum := range sums {
				spent[sum] += time.Since(start)
			}
		}
		timed(func() {
			status := exec.Command("git", "--no-optional-locks", "status")
			status.Dir, status.Stdout = p.src.dir, io.Discard
			must(b, status.Run())
		}, "status")
		m, ctx := p.move(), b.Context()
		var err error
		timed(func() { m.Description, err = m.leaving.Describe(ctx); must(b, err) }, "source")
		timed(func() { m.Plan, m.have, err = p.b.Check(ctx, m.Request); must(b, err) }, "target")
		timed(func() { _, err = m.leaving.CaptureLive(ctx, m.have); must(b, err) }, "source")
		timed(func() { must(b, m.Receive(ctx)) }, "target")
		timed(func() { m.capture() }, "source", "frozen")
		timed(func() { must(b, m.Receive(ctx)); equal(b, "folder", m.restore().Dir, p.dst.dir) }, "target", "frozen")
		timed(func() { must(b, m.Done(ctx)) }, "target")
		timed(func() { must(b, m.leaving.Done(ctx)) }, "source")
		for sum, d := range spent {
			times[sum] = append(times[sum], d)
		}
		size = m.bytes()
		p.dst.git("checkout", "--quiet", ".")
		must(b, os.RemoveAll(m.Staging))
	}
	median := func(sum string) float64 {
		slices.Sort(times[sum])
		return times[sum][len(times[sum])/2].Seconds() * 1000
	}
	for sum := range times {
		b.ReportMetric(median(sum), sum+"-ms")
	}
	b.ReportMetric(median("source")/median("status"), "source/status")
	b.ReportMetric(median("target")/median("status"), "target/status")
	b.ReportMetric(float64(size), "bytes")
	b.ReportMetric(0, "ns/op")
}
