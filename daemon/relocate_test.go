package daemon_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
)

// checkout makes a second folder, and returns the params that take the project's chats there.
func (h *host) checkout() protocol.RelocateParams {
	p := protocol.RelocateParams{From: h.Project, To: filepath.Join(h.UserHome, "checkout")}
	for _, top := range []string{p.From, p.To} {
		check(h.t, os.MkdirAll(filepath.Join(top, "sub"), 0o700))
	}
	return p
}

func TestRelocateTakesEveryChatOfAFolderAlong(t *testing.T) {
	h, id := single(t)
	p := h.checkout()
	p.Notes = []string{"a.go has a conflict"}
	inner := do(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: filepath.Join(p.From, "sub")}).SessionID
	other := do(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.UserHome}).SessionID
	h.ask(id, "the codeword is plum")

	turn := h.startTurn(inner, "/wait ../go", "waiting")
	refused(h.peer, protocol.HoldFolder, p, "is in a turn")
	equal(t, "a refusal holds nothing", h.ask(id, "/cwd"), p.From)
	h.unblock()
	_, err := turn()
	check(t, err)
	leaving := beginMove(h, nil, byLink(inner))
	refused(h.peer, protocol.HoldFolder, p, "is moving")
	leaving.abort()

	equal(t, "held", len(do(h.peer, protocol.HoldFolder, p)), 2)
	h.enqueue(id, "queued")
	refused(h.peer, protocol.TransferBegin, byLink(id), "`baton merge`")
	equal(t, "queue", h.queue(id), "queued")
	equal(t, "relocated", len(do(h.peer, protocol.Relocate, p)), 2)
	h.drain(id)
	equal(t, "ran in", glob(t, h.UserHome, "*/ran"), []string{filepath.Join(p.To, "ran")})
	equal(t, "folders", []string{h.ask(inner, "/cwd"), h.ask(other, "/cwd")}, []string{filepath.Join(p.To, "sub"), h.UserHome})
	contains(t, h.ask(id, "/recall"), "the codeword is plum")
	equal(t, "filed", len(glob(t, h.UserHome, ".claude/projects/*-checkout/*.jsonl")), 1)
	equal(t, "left", len(glob(t, h.UserHome, ".claude/projects/*-project*/*.jsonl")), 0)

	do(h.peer, protocol.Relocate, protocol.RelocateParams{From: p.To, To: p.From, Notes: p.Notes})
	contains(t, h.ask(id, "/context"), "was merged", p.From, p.Notes[0])
}

func TestAHeldFolderIsFreedWithItsConnection(t *testing.T) {
	h, id := single(t)
	holder := dial(t, h.Socket)
	do(holder, protocol.HoldFolder, h.checkout())
	h.enqueue(id, "queued")
	equal(t, "queue", h.queue(id), "queued")
	check(t, holder.conn.Close())
	h.drain(id)
	equal(t, "ran", h.ran(), "queued")
}

func TestOnlyThePersonRelocatesOrSweeps(t *testing.T) {
	h, _ := single(t, withKey)
	refused(h.peer, protocol.HoldFolder, h.checkout(), "only the person")
	refused(h.peer, protocol.Relocate, h.checkout(), "only the person")
	refused(h.peer, protocol.Sweep, protocol.SweepParams{}, "only the person")
}

func TestRelocateSurvivesAPowerCutAtEveryStep(t *testing.T) {
	t.Parallel()
	folders := map[string]int{}
	for step := 1; ; step++ {
		folder, wasCut := relocateUntilCut(t, step)
		if !wasCut {
			break
		}
		folders[folder]++
	}
	if folders["project"] == 0 || folders["checkout"] == 0 {
		t.Errorf("the cuts left the chat in %v", folders)
	}
}

// relocateUntilCut cuts the power before the given flush or rename, and returns where the chat is afterwards.
func relocateUntilCut(t *testing.T, step int) (folder string, wasCut bool) {
	h := start(t)
	id, p := h.newChat("docs"), h.checkout()
	h.ask(id, "the codeword is plum")
	do(h.peer, protocol.HoldFolder, p)

	var mu sync.Mutex
	var disk *durabletest.Disk
	var image durabletest.Image
	mu.Lock()
	disk, err := durabletest.Mount(h.UserHome, func(_ durabletest.Step, do func() error) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if step--; step == 0 {
			image, err = disk.AfterPowerCut(nil)
			wasCut = true
		}
		return errors.Join(err, do())
	})
	mu.Unlock()
	check(t, err)
	do(h.peer, protocol.Relocate, p)
	mu.Lock()
	step = 0
	mu.Unlock()
	h.Stop()
	if wasCut {
		check(t, image.Restore())
	}
	disk.Unmount()

	h.restart()
	defer h.Stop()
	folder = filepath.Base(h.ask(id, "/cwd"))
	contains(t, h.ask(id, "/recall"), "the codeword is plum")
	if memories := h.memories(); len(memories) != 1 || !strings.HasSuffix(filepath.Dir(memories[0]), "-"+folder) {
		t.Fatalf("the chat is in %s, and its memory in %q", folder, memories)
	}
	return folder, wasCut
}
