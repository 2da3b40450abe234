package pass

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"baton/client/move"
	"baton/daemon/protocol"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line has another
	goleak.VerifyTestMain(m)
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func noise(seed uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

// A pair is a folder of files, a sender of them and a receiver.
type pair struct {
	t        fataler
	from, to string
	sender   Sender
	receiver *Receiver
}

func newPair(t fataler, dir string) *pair {
	p := &pair{t: t, from: filepath.Join(dir, "from"), to: filepath.Join(dir, "to")}
	check(t, errors.Join(os.MkdirAll(p.from, 0o700), os.MkdirAll(p.to, 0o700)))
	p.reopen()
	return p
}

func (p *pair) reopen() {
	if p.receiver != nil {
		p.receiver.Close()
	}
	var err error
	p.receiver, err = OpenReceiver(p.to, ".")
	check(p.t, err)
}

func (p *pair) path(name string) string { return filepath.Join(p.from, name) }

func (p *pair) write(name string, data []byte) {
	check(p.t, errors.Join(os.MkdirAll(filepath.Dir(p.path(name)), 0o700), os.WriteFile(p.path(name), data, 0o600)))
}

func (p *pair) append(name string, data []byte) {
	f, err := os.OpenFile(p.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(p.t, err)
	_, err = f.Write(data)
	check(p.t, errors.Join(err, f.Close()))
}

func contents(t fataler, dir string) map[string][]byte {
	files := map[string][]byte{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// stream makes the pass that brings the receiver up to date. The file "log" is append-only.
func (p *pair) stream() (plan Plan, stream []byte) {
	var files []protocol.BundleFile
	all := contents(p.t, p.from)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		files = append(files, protocol.BundleFile{Path: name, Size: int64(len(all[name])), Local: p.path(name), AppendOnly: name == "log"})
	}
	plan, err := p.sender.Plan(files, p.receiver.Inventory())
	check(p.t, err)
	header, _ := json.Marshal(plan)
	pages, err := p.sender.Pages(header)
	check(p.t, err)
	for last := false; !last; {
		var page []byte
		page, last, err = pages.Next()
		check(p.t, err)
		if len(page) > MaxPage {
			p.t.Fatalf("a page has %d bytes", len(page))
		}
		stream = append(stream, page...)
	}
	return plan, stream
}

func accept(header []byte) (plan Plan, err error) {
	if err := json.Unmarshal(header, &plan); err != nil {
		return nil, err
	}
	return plan, plan.Check(100, 64<<20)
}

// sync sends a pass, and fails unless both ends then have the same bytes and digest.
func (p *pair) sync() (plan Plan, wire int) {
	p.t.Helper()
	plan, stream := p.stream()
	check(p.t, p.receiver.Apply(bytes.NewReader(stream), accept))
	sent, err := p.sender.Inventory()
	check(p.t, err)
	fresh, err := OpenReceiver(p.to, ".")
	check(p.t, err)
	defer fresh.Close()
	if !maps.EqualFunc(contents(p.t, p.from), contents(p.t, p.to), bytes.Equal) {
		p.t.Fatalf("the copies differ after %+v", plan)
	}
	if digest := sent.Digest(nil); digest != p.receiver.Inventory().Digest(nil) || digest != fresh.Inventory().Digest(nil) {
		p.t.Fatalf("the digests differ after %+v", plan)
	}
	return plan, len(stream)
}

// kind names an error of Apply: a refusal's reason, "stale", or nothing.
func kind(err error) move.Reason {
	if refusal, ok := errors.AsType[*move.Refusal](err); ok {
		return refusal.Reason
	} else if errors.Is(err, move.ErrStale) {
		return "stale"
	}
	return ""
}

func TestAnyHistoryEndsInTheSameFiles(t *testing.T) {
	root := t.TempDir()
	sizes := rapid.SampledFrom([]int{0, 1, 900, stride/2 + 1, blockSize - 1, blockSize, 2*blockSize + 7})
	names := rapid.SampledFrom([]string{"store.jsonl", "side", "deep/er/side"})
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "") //nolint:usetesting // each case frees its own
		check(t, err)
		defer os.RemoveAll(dir)
		p := newPair(t, dir)
		defer func() { p.receiver.Close() }()
		data := func() []byte { return noise(rapid.Uint64Range(0, 3).Draw(t, "seed"), sizes.Draw(t, "size")) }
		for range rapid.IntRange(1, 6).Draw(t, "steps") {
			switch rapid.IntRange(0, 7).Draw(t, "step") {
			case 0:
				p.append(rapid.SampledFrom([]string{"log", "store.jsonl", "side"}).Draw(t, "name"), data())
			case 1:
				name := names.Draw(t, "name")
				p.write(name+".new", data())
				check(t, os.Rename(p.path(name+".new"), p.path(name)))
			case 2:
				p.write("side", data()) // in place
			case 3:
				check(t, os.RemoveAll(p.path(names.Draw(t, "name"))))
			case 4:
				_, stream := p.stream()
				part := stream[:len(stream)*rapid.IntRange(0, 99).Draw(t, "percent")/100]
				if err := p.receiver.Apply(io.MultiReader(bytes.NewReader(part), iotest.ErrReader(move.ErrStale)),
					accept); !errors.Is(err, move.ErrStale) {
					t.Fatalf("a pass that broke off gave %v", err)
				}
			case 5:
				p.reopen()
				p.sender = Sender{}
			default:
				p.sync()
			}
		}
		p.sync()
		if plan, _ := p.sync(); plan.Bytes() != 0 {
			t.Fatalf("with nothing changed, the plan is %+v", plan)
		}
	})
}

func TestOnlyWhatIsLackingIsSent(t *testing.T) {
	p := newPair(t, t.TempDir())
	defer func() { p.receiver.Close() }()
	p.write("log", noise(1, 3*blockSize+500))
	_, stream := p.stream()
	if err := p.receiver.Apply(bytes.NewReader(stream[:len(stream)/2]), accept); kind(err) != move.ReasonCorrupt {
		t.Fatalf("half a pass gave %v", err)
	}
	arrived := p.receiver.Inventory()["log"].Size
	if plan, _ := p.sync(); arrived < blockSize || plan[0].Keep != arrived {
		t.Errorf("with %d bytes there, the plan is %+v", arrived, plan)
	}
	p.append("log", []byte("tail"))
	if plan, wire := p.sync(); plan.Bytes() != 4 || wire > 200 {
		t.Errorf("a tail of 4 bytes took %d, as %+v", wire, plan)
	}
}

// A file's first block is changed after it was sent, so the plan shows whether it was read again.
func TestAChangedFileIsReadAgain(t *testing.T) {
	const size = 4*blockSize + 100
	original := noise(1, size)
	changed := slices.Concat([]byte("x"), original[1:])
	old := time.Now().Add(-time.Minute)
	for what, change := range map[string]func(*pair, string){
		"grew too":      func(p *pair, name string) { p.write(name, slices.Concat(changed, []byte("!"))) },
		"kept its size": func(p *pair, name string) { p.write(name, changed) },
		"kept its size and time": func(p *pair, name string) {
			p.write(name, changed)
			check(t, os.Chtimes(p.path(name), time.Time{}, old))
		},
		"was replaced": func(p *pair, name string) {
			p.write("new", changed)
			check(t, os.Rename(p.path("new"), p.path(name)))
		},
	} {
		p := newPair(t, t.TempDir())
		p.write("store.jsonl", original)
		check(t, os.Chtimes(p.path("store.jsonl"), time.Time{}, old))
		time.Sleep(clockTick)
		p.sync()
		change(p, "store.jsonl")
		if plan, _ := p.stream(); plan[0].Keep != 0 {
			t.Errorf("of a file that changed and %s, %d bytes are kept", what, plan[0].Keep)
		}
		p.receiver.Close()
	}
}

func TestAReceiverNoticesAChangeToItsFiles(t *testing.T) {
	original := noise(1, 2*blockSize+100)
	for what, next := range map[string][]byte{"append to": slices.Concat(original, []byte("tail")), "cut": original[:blockSize+1]} {
		p := newPair(t, t.TempDir())
		staged := filepath.Join(p.to, "side")
		p.write("side", original)
		p.sync()
		check(t, os.Chtimes(staged, time.Time{}, time.Now().Add(-time.Minute)))
		if !p.receiver.Intact() {
			t.Error("a file that was only touched counts as changed")
		}
		p.write("side", next)
		_, stream := p.stream()
		check(t, os.WriteFile(staged, slices.Concat([]byte("x"), original[1:]), 0o600))
		if err := p.receiver.Apply(bytes.NewReader(stream), accept); !errors.Is(err, move.ErrStale) {
			t.Errorf("a pass that would %s a damaged file gave %v", what, err)
		}
		p.sync()
		check(t, os.Remove(staged))
		if p.receiver.Intact() {
			t.Error("a file that has gone counts as intact")
		}
		p.receiver.Close()
	}
}

func TestTwoTellingsOfOneStoryCostOne(t *testing.T) {
	p, story := newPair(t, t.TempDir()), noise(1, window+blockSize)
	defer p.receiver.Close()
	p.write("log", story)
	p.write("store.jsonl", story)
	if _, wire := p.sync(); wire > len(story)*11/10 {
		t.Errorf("%d bytes, told twice, took %d", len(story), wire)
	}
}

func TestAFileThatShrinksIsNoticed(t *testing.T) {
	p := newPair(t, t.TempDir())
	defer p.receiver.Close()
	p.write("side", []byte("short"))
	_, err := p.sender.Plan([]protocol.BundleFile{{Path: "side", Size: 100, Local: p.path("side")}}, nil)
	check(t, err)
	pages, err := p.sender.Pages(nil)
	check(t, err)
	if _, _, err := pages.Next(); !errors.Is(err, ErrShrunk) {
		t.Errorf("got %v", err)
	}
	if _, err := p.sender.Inventory(); err == nil {
		t.Error("a pass that failed has an inventory")
	}
}

func TestTheDigestCoversNamesSizesBytesAndSalt(t *testing.T) {
	one, two := Blocks{1, noise(1, 32)}, Blocks{1, noise(2, 32)}
	seen := map[[32]byte]bool{Inventory{"a": one}.Digest([]byte("salt")): true}
	for _, other := range []Inventory{{}, {"a": one}, {"b": one}, {"a": two}, {"a": {2, one.Hashes}}, {"a": one, "b": {}}} {
		if seen[other.Digest(nil)] {
			t.Errorf("%v has the digest of another", other)
		}
		seen[other.Digest(nil)] = true
	}
}

// raw is a pass before compression.
func raw(plan, body string) []byte {
	return fmt.Appendf([]byte{0, 0, 0, byte(len(plan))}, "%s%s", plan, body)
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w, _ := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstd.MinWindowSize))
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

var badPasses = map[string]struct {
	pass []byte
	want move.Reason
}{
	"a path that climbs":   {raw(`[{"path":"../out","size":1}]`, "x"), move.ReasonCorrupt},
	"an absolute path":     {raw(`[{"path":"/out","size":1}]`, "x"), move.ReasonCorrupt},
	"a path twice":         {raw(`[{"path":"a","size":1},{"path":"a","size":1}]`, "xx"), move.ReasonCorrupt},
	"a negative size":      {raw(`[{"path":"a","size":-1}]`, ""), move.ReasonCorrupt},
	"too few bytes":        {raw(`[{"path":"a","size":2}]`, "x"), move.ReasonCorrupt},
	"too many bytes":       {raw(`[{"path":"a","size":1}]`, "xx"), move.ReasonCorrupt},
	"a giant header":       {[]byte{255, 255, 255, 255}, move.ReasonCorrupt},
	"a prefix that is not": {raw(`[{"path":"a","keep":1,"size":2}]`, "x"), "stale"},
}

func TestBadPassesAreRefused(t *testing.T) {
	for name, c := range badPasses {
		p := newPair(t, t.TempDir())
		if err := p.receiver.Apply(bytes.NewReader(compress(c.pass)), accept); kind(err) != c.want {
			t.Errorf("%s gave %v", name, err)
		}
		p.receiver.Close()
	}
	for _, plan := range []Plan{
		{{"a", 0, 6}, {"b", 0, 5}}, {{"a", 0, 1 << 62}, {"b", 0, 1 << 62}}, {{Path: "a"}, {Path: "b"}, {Path: "c"}},
	} {
		if plan.Check(2, 10) == nil {
			t.Errorf("%v is within 2 files and 10 bytes", plan)
		}
	}
}

func TestALinkInTheStagingFolderLeadsNowhere(t *testing.T) {
	p := newPair(t, t.TempDir())
	defer p.receiver.Close()
	check(t, os.Symlink(p.from, filepath.Join(p.to, "link")))
	if p.receiver.Apply(bytes.NewReader(compress(raw(`[{"path":"link/a","size":1}]`, "x"))), accept) == nil ||
		len(contents(t, p.from)) > 0 {
		t.Error("a pass wrote outside its folder")
	}
}

// Whatever a pass says, the receiver stays in its folder and its inventory stays true.
func FuzzApply(f *testing.F) {
	f.Add(raw(`[{"path":"old","keep":2,"size":3},{"path":"d/new","size":2}]`, "abc"), true)
	f.Add(compress(raw(`[{"path":"empty"}]`, "")), false)
	for _, c := range badPasses {
		f.Add(c.pass, true)
	}
	f.Fuzz(func(t *testing.T, stream []byte, plain bool) {
		dir := t.TempDir()
		p := newPair(t, dir)
		defer func() { p.receiver.Close() }()
		check(t, os.WriteFile(filepath.Join(p.to, "old"), []byte("old bytes"), 0o600))
		p.reopen()
		if plain {
			stream = compress(stream)
		}
		_ = p.receiver.Apply(bytes.NewReader(stream), accept)
		claimed := p.receiver.Inventory()
		p.reopen()
		for name, actual := range p.receiver.Inventory() {
			if !bytes.Equal(claimed[name].Hashes, actual.Hashes) {
				t.Errorf("the inventory is wrong about %q", name)
			}
			delete(claimed, name)
		}
		if len(claimed) > 0 || len(contents(t, dir)) != len(contents(t, p.to)) {
			t.Errorf("it claims %v besides its files, or wrote outside", claimed)
		}
	})
}
