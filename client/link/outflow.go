package link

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

// An outflow is the pass that is being read.
type outflow struct {
	id    string
	final bool
	total int64
	pages *pass.Pages
	aead  cipher.AEAD
	turn  *move.Sequencer
	ended atomic.Bool
}

// Open implements [move.Source].
func (d *departure) Open(ctx context.Context, r move.Request) (move.Page, error) {
	asked := time.Now().UnixMilli()
	d.sending.Lock()
	defer d.sending.Unlock()
	before := d.flow
	d.endPassLocked()
	e, err := d.goesOn()
	if err != nil {
		return move.Page{}, err
	}
	if r.Final && e.Stage == standing || !r.Final && !e.live() {
		return move.Page{}, move.ErrStale
	}
	var have inventory
	if !r.OnePass {
		if err := e.Secret.open(forInventory, r.Data, &have); err != nil {
			return move.Page{}, err
		}
	}
	if have.Pass != "" {
		if have.Files, err = d.sender.Inventory(); err != nil || before == nil || before.id != have.Pass {
			return move.Page{}, move.ErrStale
		}
	}
	if r.Final && e.live() && have.Pass == "" && len(have.Files) > 0 {
		d.planAhead(ctx, e, have.Files)
	}
	d.standbys.copying(d.id)
	page, err := d.openPass(ctx, e, r, have)
	if now, _ := d.journal.get(d.id); r.Final {
		page.FrozeAfterMs = max(now.Report.FrozenAt-asked, 0)
	}
	d.listed.Store(nil)
	if err != nil && !r.Final && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, pass.ErrShrunk)) {
		return page, err // the agent replaced a file just now
	}
	return page, d.refuse(move.ReasonFailed, err)
}

// planAhead compares the live chat with a target that has much of it, so that
// only what changes from now on is read while the chat is frozen.
func (d *departure) planAhead(ctx context.Context, e entry, have pass.Inventory) {
	if manifest, err := d.list(ctx, e, false); err == nil {
		_, _ = d.sender.Plan(bundleFiles(manifest), have) // the pass itself reports any fault
	}
}

// hashAhead hashes a chat that may be on its way back, while the target hashes its old copy.
func (d *departure) hashAhead(manifest protocol.Manifest) {
	d.sending.Lock()
	defer d.sending.Unlock()
	if d.flow == nil {
		_ = d.sender.HashAhead(bundleFiles(manifest)) // the pass itself reports any fault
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

func (d *departure) openPass(ctx context.Context, e entry, r move.Request, have inventory) (move.Page, error) {
	manifest, err := d.list(ctx, e, r.Final)
	if err != nil {
		return move.Page{}, err
	}
	work, err := d.fixWorkspace(e, manifest, r.Final, have.Have)
	if err != nil {
		return move.Page{}, err
	}
	files := slices.Concat(work.Files, bundleFiles(manifest))
	manifest.Files, manifest.LeftBehind = nil, slices.Concat(work.LeftBehind, manifest.LeftBehind)
	start := func(id string) error { return d.startPass(e, id, r.Final, manifest, files, have.Files) }

	if r.OnePass && r.Last != nil {
		if err := start(r.Last.Pass); err != nil {
			return move.Page{}, err
		}
		if same, err := d.flow.skipTo(ctx, *r.Last); err != nil {
			return move.Page{}, err
		} else if same {
			return d.read(ctx, d.flow, r.Last.Index+1)
		}
	}
	if err := start(rand.Text()); err != nil {
		return move.Page{}, err
	}
	return d.read(ctx, d.flow, 0)
}

func (d *departure) startPass(
	e entry, id string, final bool, manifest protocol.Manifest, files []protocol.BundleFile, have pass.Inventory,
) error {
	d.endPassLocked()
	plan, err := d.sender.Plan(files, have)
	if err != nil {
		return err
	}
	if err := checkPlan(plan); err != nil {
		return err
	}
	a := d.account.get()
	signed, err := json.Marshal(trust.Sign(a.signing, header{
		Scope: a.roster.Scope(e.Move), Pass: id, Final: final, Plan: plan, Manifest: manifest,
	}))
	if err != nil {
		return err
	}
	pages, err := d.sender.Pages(signed)
	if err != nil {
		return err
	}
	d.flow = &outflow{
		id: id, final: final, total: plan.Bytes(), pages: pages, aead: e.Secret.cipher(forPages), turn: move.NewSequencer(0),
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
func (d *departure) Read(ctx context.Context, id string, index int) (move.Page, error) {
	d.sending.Lock()
	flow := d.flow
	d.sending.Unlock()
	if flow == nil || flow.id != id {
		return move.Page{}, move.ErrStale
	}
	page, err := d.read(ctx, flow, index)
	if !flow.final {
		return page, err // the chat is live, so its files may change under a pass
	}
	return page, d.refuse(move.ReasonFailed, err)
}

func (d *departure) read(ctx context.Context, flow *outflow, index int) (page move.Page, err error) {
	err = flow.next(ctx, index, func(p move.Page, plain []byte) {
		page = p
		if !p.Past {
			page = sealPage(flow.aead, p, plain)
		}
	})
	d.journal.show(d.id, func(r *move.Report) { r.WireBytes += int64(len(page.Data)) })
	return page, err
}

// next hands use the page at index, in its turn.
func (f *outflow) next(ctx context.Context, index int, use func(page move.Page, plain []byte)) error {
	return f.turn.Do(ctx, index, func() (err error) {
		page := move.Page{Pass: f.id, Index: index, Total: f.total, Past: f.ended.Load()}
		var plain []byte
		if !page.Past {
			if plain, page.Last, err = f.pages.Next(); err != nil {
				return err
			}
			page.Done = f.pages.Done()
			f.ended.Store(page.Last)
		}
		use(page, plain)
		return nil
	})
}

// skipTo makes the pass again as far as a page that the store has, and reports
// whether it came out the same. That spends CPU where sending it again would spend the network.
func (f *outflow) skipTo(ctx context.Context, stored move.Page) (same bool, err error) {
	want, unsealed := openPage(f.aead, stored)
	for i := 0; unsealed == nil && i <= stored.Index && !f.ended.Load() && err == nil; i++ {
		err = errors.Join(ctx.Err(), f.next(ctx, i, func(p move.Page, plain []byte) {
			same = i == stored.Index && p.Last == stored.Last && bytes.Equal(plain, want)
		}))
	}
	return same, err
}

func (d *departure) endPass() {
	d.sending.Lock()
	defer d.sending.Unlock()
	d.endPassLocked()
}

func (d *departure) endPassLocked() {
	if d.flow != nil {
		d.flow.turn.Close()
		d.flow.pages.Close()
		d.flow = nil
	}
}
