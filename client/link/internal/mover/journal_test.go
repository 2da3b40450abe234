package mover

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestCompactingTheJournalDropsOnlyWhatHasExpired(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	j, err := loadJournal(dir)
	if err != nil {
		t.Fatal(err)
	}
	add := func(at step, age time.Duration) uuid.UUID {
		e := Entry{Step: at}
		e.Move.ID, e.Report.StartedAt = uuid.New(), time.Now().Add(-age).UnixMilli()
		if err := j.put(e); err != nil {
			t.Fatal(err)
		}
		return e.Move.ID
	}
	open, old := add(released, 2*keepTime), add(settled, 2*keepTime)
	for range 10 {
		add(settled, time.Hour)
	}
	if err := j.compact(); err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("%d files are left: %v", len(files), err)
	}
	reloaded, err := loadJournal(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, j := range []*journal{j, reloaded} {
		e, _ := j.get(open)
		if _, kept := j.get(old); kept || e.Step != released || len(j.list(func(Entry) bool { return true })) != 11 {
			t.Errorf("%d moves are listed, the open one is %q, and the expired one is kept: %t", len(j.list(func(Entry) bool { return true })), e.Step, kept)
		}
	}
}
