package mover

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// An inventory is what the target has of the chat and of its repository.
type inventory struct {
	Files pass.Inventory `json:"files,omitempty"`
	// Pass, in place of Files, names a pass that the target has all of.
	Pass string         `json:"pass,omitempty"`
	Have workspace.Have `json:"have"`
}

// A header opens a pass.
type header struct {
	trust.Scope
	Pass     string            `json:"pass"`
	Final    bool              `json:"final,omitempty"`
	Plan     pass.Plan         `json:"plan"`
	Manifest protocol.Manifest `json:"manifest"` // without its files, which are in the plan
}

// Context implements [trust.Statement].
func (header) Context() string { return "baton.pass.v1" }

// A passWriter makes the pages of the pass under way.
type passWriter struct {
	id           string
	final        bool
	total        int64
	pages        *pass.Pages
	aead         cipher.AEAD
	pagesInOrder *move.Sequencer
	ended        atomic.Bool
}

// Open implements [move.Source].
func (s *source) Open(ctx context.Context, r move.Request) (move.Page, error) {
	asked := time.Now().UnixMilli()
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	before := s.writer
	s.endPassLocked()
	e, err := s.checkActive()
	if err != nil {
		return move.Page{}, err
	}
	if r.Final && e.Step == standing || !r.Final && !e.live() {
		return move.Page{}, move.ErrStale
	}
	var have inventory
	if !r.OnePass {
		if err := e.Secret.open(forInventory, r.Data, &have); err != nil {
			return move.Page{}, err
		}
	}
	if have.Pass != "" {
		if have.Files, err = s.sender.Inventory(); err != nil || before == nil || before.id != have.Pass {
			return move.Page{}, move.ErrStale
		}
	}
	if r.Final && e.live() && have.Pass == "" && len(have.Files) > 0 {
		s.planAhead(ctx, e, have.Files)
	}
	s.mover.standbys.Copying(s.id)
	page, err := s.openPass(ctx, e, r, have)
	if now, _ := s.mover.journal.get(s.id); r.Final {
		page.FrozeAfterMs = max(now.Report.FrozenAt-asked, 0)
	}
	s.listed.Store(nil)
	if err != nil && !r.Final && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, pass.ErrShrunk)) {
		return page, err // the agent replaced a file just now
	}
	return page, s.mover.refuse(move.ReasonFailed, err)
}

// planAhead compares the live chat with a target that has much of it, so that
// only what changes from now on is read while the chat is frozen.
func (s *source) planAhead(ctx context.Context, e Entry, have pass.Inventory) {
	if manifest, err := s.list(ctx, e, false); err == nil {
		_, _ = s.sender.Plan(bundleFiles(manifest), have) // the pass itself reports any fault
	}
}

// hashAhead hashes a chat that may be on its way back, while the target hashes its old copy.
func (s *source) hashAhead(manifest protocol.Manifest) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.writer == nil {
		_ = s.sender.HashAhead(bundleFiles(manifest)) // the pass itself reports any fault
	}
}

// bundleFiles returns a manifest's files under their paths in a pass.
func bundleFiles(manifest protocol.Manifest) []protocol.BundleFile {
	files := slices.Clone(manifest.Files)
	for i, f := range files {
		files[i].Path = path.Join(protocol.BundleDir, f.Path)
	}
	return files
}

func (s *source) openPass(ctx context.Context, e Entry, r move.Request, have inventory) (move.Page, error) {
	manifest, err := s.list(ctx, e, r.Final)
	if err != nil {
		return move.Page{}, err
	}
	work, err := s.fixWorkspace(e, manifest, r.Final, have.Have)
	if err != nil {
		return move.Page{}, err
	}
	files := slices.Concat(work.Files, bundleFiles(manifest))
	manifest.Files, manifest.LeftBehind = nil, slices.Concat(work.LeftBehind, manifest.LeftBehind)
	start := func(id string) error { return s.startPass(e, id, r.Final, manifest, files, have.Files) }

	if r.OnePass && r.Last != nil {
		if err := start(r.Last.Pass); err != nil {
			return move.Page{}, err
		}
		if same, err := s.writer.skipTo(ctx, *r.Last); err != nil {
			return move.Page{}, err
		} else if same {
			return s.read(ctx, s.writer, r.Last.Index+1)
		}
	}
	if err := start(rand.Text()); err != nil {
		return move.Page{}, err
	}
	return s.read(ctx, s.writer, 0)
}

func (s *source) startPass(
	e Entry, id string, final bool, manifest protocol.Manifest, files []protocol.BundleFile, have pass.Inventory,
) error {
	s.endPassLocked()
	plan, err := s.sender.Plan(files, have)
	if err != nil {
		return err
	}
	if err := checkPlan(plan); err != nil {
		return err
	}
	a := s.mover.account()
	signed, err := json.Marshal(trust.Sign(a.Signing, header{
		Scope: a.Roster.Scope(e.Move), Pass: id, Final: final, Plan: plan, Manifest: manifest,
	}))
	if err != nil {
		return err
	}
	pages, err := s.sender.Pages(signed)
	if err != nil {
		return err
	}
	s.writer = &passWriter{
		id: id, final: final, total: plan.Bytes(), pages: pages, aead: e.Secret.cipher(forPages), pagesInOrder: move.NewSequencer(0),
	}
	return nil
}

func checkPlan(plan pass.Plan) error {
	err := plan.Check(protocol.MaxBundleFiles+workspace.MaxFiles, protocol.MaxBundleBytes)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pass.ErrCorrupt):
		return move.ReasonCorrupt.Refuse("%v", err)
	}
	return move.ReasonSize.Refuse("the chat and its workspace are too large: %v", err)
}

// Read implements [move.Source].
func (s *source) Read(ctx context.Context, id string, index int) (move.Page, error) {
	s.sendMu.Lock()
	w := s.writer
	s.sendMu.Unlock()
	if w == nil || w.id != id {
		return move.Page{}, move.ErrStale
	}
	page, err := s.read(ctx, w, index)
	if !w.final {
		return page, err // the chat is live, so its files may change under a pass
	}
	return page, s.mover.refuse(move.ReasonFailed, err)
}

func (s *source) read(ctx context.Context, w *passWriter, index int) (page move.Page, err error) {
	err = w.next(ctx, index, func(p move.Page, plain []byte) {
		page = p
		if !p.Past {
			page = sealPage(w.aead, p, plain)
		}
	})
	s.mover.journal.show(s.id, func(r *move.Report) { r.WireBytes += int64(len(page.Data)) })
	return page, err
}

// next makes the page at index, after all earlier ones, and hands it to use.
func (w *passWriter) next(ctx context.Context, index int, use func(page move.Page, plain []byte)) error {
	return w.pagesInOrder.Do(ctx, index, func() (err error) {
		page := move.Page{Pass: w.id, Index: index, Total: w.total, Past: w.ended.Load()}
		var plain []byte
		if !page.Past {
			if plain, page.Last, err = w.pages.Next(); err != nil {
				return err
			}
			page.Done = w.pages.Done()
			w.ended.Store(page.Last)
		}
		use(page, plain)
		return nil
	})
}

// skipTo makes the pass again as far as a page that the relay has, and reports
// whether it came out the same. That spends CPU where sending it again would spend the network.
func (w *passWriter) skipTo(ctx context.Context, stored move.Page) (same bool, err error) {
	want, unsealed := openPage(w.aead, stored)
	for i := 0; unsealed == nil && i <= stored.Index && !w.ended.Load() && err == nil; i++ {
		err = errors.Join(ctx.Err(), w.next(ctx, i, func(p move.Page, plain []byte) {
			same = i == stored.Index && p.Last == stored.Last && bytes.Equal(plain, want)
		}))
	}
	return same, err
}

func (s *source) endPass() {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.endPassLocked()
}

func (s *source) endPassLocked() {
	if s.writer != nil {
		s.writer.pagesInOrder.Close()
		s.writer.pages.Close()
		s.writer = nil
	}
}
