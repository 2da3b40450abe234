package mover

import (
	"bytes"
	"cmp"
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
	Standby  bool              `json:"standby,omitempty"`
	Plan     pass.Plan         `json:"plan"`
	Manifest protocol.Manifest `json:"manifest"` // without its files, which are in the plan
}

// Context implements [trust.Statement].
func (header) Context() string { return "baton.pass.v1" }

// A passWriter makes the pages of the pass under way.
type passWriter struct {
	header       header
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
		if have.Files, err = s.sender.Inventory(); err != nil || before == nil || before.header.Pass != have.Pass {
			return move.Page{}, move.ErrStale
		}
	}
	if r.Final && e.live() && have.Pass == "" && len(have.Files) > 0 {
		// The target has much of the chat. Comparing now leaves the freeze only what changes meanwhile.
		if manifest, err := s.list(ctx, e); err == nil {
			_, _ = s.sender.Plan(bundleFiles(manifest), have.Files) // the pass itself reports any fault
		}
	}
	s.keeper.Copying()
	page, err := s.openPass(ctx, e, r, have)
	if r.Final {
		page.FrozeAfterMs = max(s.entry().Report.FrozenAt-asked, 0)
	}
	s.listed.Store(nil)
	if err != nil && !r.Final && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, pass.ErrShrunk)) {
		return page, err // the agent replaced a file just now
	}
	return page, s.mover.refuse(move.ReasonFailed, err)
}

// hashAhead hashes a chat that may be on its way back, while the target hashes its old copy.
func (s *source) hashAhead(manifest protocol.Manifest) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.writer == nil {
		s.sender.HashAhead(bundleFiles(manifest))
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
	list := s.list
	if r.Final {
		list = s.freezeInParty
	}
	manifest, err := list(ctx, e)
	if err != nil {
		return move.Page{}, err
	}
	work, err := s.fixWorkspace(e, manifest, r.Final, have.Have)
	if err != nil {
		return move.Page{}, err
	}
	files := slices.Concat(work.Files, bundleFiles(manifest))
	manifest.Files, manifest.LeftBehind = nil, slices.Concat(work.LeftBehind, manifest.LeftBehind)
	start := func(id string) error {
		return s.startPass(e, header{Pass: id, Final: r.Final, Standby: e.Step == standing, Manifest: manifest}, files, have.Files)
	}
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

// startPass completes the header with a plan, and makes the writer.
func (s *source) startPass(e Entry, h header, files []protocol.BundleFile, have pass.Inventory) (err error) {
	s.endPassLocked()
	if h.Plan, err = s.sender.Plan(files, have); err != nil {
		return err
	}
	if err := checkPlan(h.Plan); err != nil {
		return err
	}
	a := s.mover.account()
	h.Scope = a.Roster.Scope(e.Move)
	signed, err := json.Marshal(trust.Sign(a.Signing, h))
	if err != nil {
		return err
	}
	pages, err := s.sender.Pages(signed)
	if err == nil {
		s.writer = &passWriter{header: h, pages: pages, aead: e.Secret.cipher(forPages), pagesInOrder: move.NewSequencer(0)}
	}
	return err
}

func checkPlan(plan pass.Plan) error {
	return plan.Check(protocol.MaxBundleFiles+workspace.MaxFiles, protocol.MaxBundleBytes)
}

// Read implements [move.Source].
func (s *source) Read(ctx context.Context, id string, index int) (move.Page, error) {
	s.sendMu.Lock()
	w := s.writer
	s.sendMu.Unlock()
	if w == nil || w.header.Pass != id || s.entry().Step == dropped {
		return move.Page{}, move.ErrStale
	}
	page, err := s.read(ctx, w, index)
	if !w.header.Final {
		return page, err // the chat is live, so its files may change under a pass
	}
	return page, s.mover.refuse(move.ReasonFailed, err)
}

func (s *source) read(ctx context.Context, w *passWriter, index int) (move.Page, error) {
	page, err := w.page(ctx, index)
	s.mover.journal.show(s.id, func(r *move.Report) { r.WireBytes += int64(len(page.Data)) })
	return page, err
}

// page makes and seals the page at index, after all earlier ones.
func (w *passWriter) page(ctx context.Context, index int) (page move.Page, err error) {
	err = w.pagesInOrder.Do(ctx, index, func() error {
		if page = (move.Page{Pass: w.header.Pass, Index: index, Total: w.header.Plan.Bytes(), Past: w.ended.Load()}); page.Past {
			return nil
		}
		plain, last, err := w.pages.Next()
		if err == nil {
			page.Last, page.Done = last, w.pages.Done()
			page = sealPage(w.aead, page, plain)
			w.ended.Store(last)
		}
		return err
	})
	return page, err
}

// skipTo makes the pass again as far as a page that the relay has, and reports
// whether it came out the same. That spends CPU where sending it again would spend the network.
func (w *passWriter) skipTo(ctx context.Context, stored move.Page) (same bool, err error) {
	want, unsealed := openPage(w.aead, stored)
	var page move.Page
	for i := 0; unsealed == nil && i <= stored.Index && !page.Last && err == nil; i++ {
		page, err = w.page(ctx, i)
		err = cmp.Or(err, ctx.Err())
	}
	stored.Data = page.Data // which opens only in its own place
	got, misplaced := openPage(w.aead, stored)
	return misplaced == nil && bytes.Equal(got, want), err
}

func (s *source) endPassLocked() {
	if s.writer != nil {
		s.writer.pagesInOrder.Close()
		s.writer = nil
	}
}
