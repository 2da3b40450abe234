package mover_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"baton/client/link/linktest"
	"baton/client/move"
	"baton/daemon/protocol"
)

func (p *plot) logOn(m *linktest.Machine) string {
	return filepath.Join(m.Home.Dir, "sessions", p.chat, "events.ndjson")
}

func (p *plot) read(path string) []byte {
	p.Helper()
	data, err := os.ReadFile(path)
	p.must(err)
	return data
}

// damage changes eight bytes of a fattened log's first prompt, so that the log still parses.
func (p *plot) damage(log string) {
	p.Helper()
	f, err := os.OpenFile(log, os.O_WRONLY, 0)
	p.must(err)
	defer f.Close()
	_, err = f.WriteAt([]byte("-damage-"), 200<<10)
	p.must(err)
	p.must(os.Chtimes(log, time.Time{}, time.Now())) // the disk's clock may not have ticked since the last write
}

func TestDamagedOldCopyIsRepaired(t *testing.T) {
	hatch(t, func(p *plot) {
		for len(p.read(p.logOn(p.A))) < 5<<20 {
			p.fatten()
		}
		out, _ := p.order(p.A, p.B)
		p.expectEnd(p.A, out, p.B, "")
		p.damage(p.logOn(p.A))

		want := p.read(p.logOn(p.B))
		back, _ := p.order(p.B, p.A)
		p.expectEnd(p.B, back, p.A, "")
		if !bytes.HasPrefix(p.read(p.logOn(p.A)), want) {
			p.Error("the chat landed with the damage")
		}
	})
}

func TestDamageInTheStagingFolderIsRepaired(t *testing.T) {
	for name, afterFreeze := range map[string]bool{"before the freeze": false, "before the finish": true} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				p.fatten()
				want := p.read(p.logOn(p.A))
				report, m := p.order(p.A, p.B)
				staged := filepath.Join(p.B.Home.Dir, "transfers", "in-"+report.MoveID, protocol.BundleDir, protocol.LogFile)
				p.must(move.Copy(p.ctx, m.Source, m.Target))
				if !afterFreeze {
					p.damage(staged)
				}
				release := p.released(m)
				if afterFreeze {
					p.damage(staged)
				}
				_, _ = m.Target.Finish(p.ctx, release) // it lands the chat whole, or has the move run again
				p.expectEnd(p.A, report, p.B, "")
				if !bytes.HasPrefix(p.read(p.logOn(p.B)), want) {
					p.Error("the chat landed with the damage")
				}
			})
		})
	}
}

func TestCachesOfEarlierVersionsAreRemoved(t *testing.T) {
	hatch(t, func(p *plot) {
		caches := []string{filepath.Join(p.B.Home.Dir, "link", "hashes")}
		for _, dir := range caches {
			p.must(os.MkdirAll(dir, 0o700))
			p.must(os.WriteFile(filepath.Join(dir, "0"), nil, 0o600))
		}
		p.B.Crash(linktest.Fate{Crash: linktest.KillLink, Down: time.Second})
		time.Sleep(time.Minute)
		for _, dir := range caches {
			if _, err := os.Stat(dir); !os.IsNotExist(err) {
				p.Errorf("%s is left: %v", dir, err)
			}
		}
	})
}
