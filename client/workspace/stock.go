package workspace

// A large file travels once. The target's stock is the large files that it still has as
// they were in the newest state that both share, and the source sends only what those lack.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"baton/client/workspace/internal/blobs"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
	"baton/daemon/protocol"
)

// A Stocked is a file of the stock.
type Stocked struct {
	ID     string      `json:"id"`
	Top    string      `json:"top"`
	Path   tree.Path   `json:"path"`
	Format tree.Format `json:"format"`
	Stamp  string      `json:"stamp"`
}

func (s Stocked) tree() tree.Tree { return tree.Tree{Top: s.Top, Format: s.Format} }

func (s Stocked) touched() bool {
	stamp, _ := tree.Stamp(s.tree().Abs(s.Path))
	return stamp != s.Stamp
}

func (h Host) catalog() blobs.Catalog { return blobs.Catalog{Dir: h.records("catalog")} }

// takeStock finds the stock of a checkout and its nested repositories, for a source
// of the given descent. A file that cannot be read is only sent again.
func (h Host) takeStock(ctx context.Context, c checkout, from state.Descent) (stock []Stocked) {
	if !tree.IsDir(h.catalog().Dir) {
		return nil
	}
	ledger, err := h.ledger(c)
	if err != nil {
		return nil
	}
	shared := ledger.Shared(from)
	stock = h.stockOf(c, ledger, shared)
	for _, p := range ledger.Nested {
		if in, err := h.openTop(ctx, c.Abs(p)); err == nil && shared.Time > 0 {
			if inner, err := h.ledger(in); err == nil { // a description has no descent for it
				stock = append(stock, h.stockOf(in, inner, inner.Shared(inner.Descent))...)
			}
		}
	}
	return stock
}

func (h Host) stockOf(c checkout, ledger *state.Ledger, id state.ID) (stock []Stocked) {
	shared, err := ledger.Load(id)
	if shared == nil || err != nil {
		return nil
	}
	for _, change := range shared.Changes {
		if !h.catalog().Has(change.Path) {
			continue
		}
		stamp, _ := tree.Stamp(c.Abs(change.Path))
		if e, err := h.catalog().Look(c.Tree, change.Path); err == nil && e.IsRegular() && e.ID == onDisk(change) {
			stock = append(stock, Stocked{e.ID, c.Top, change.Path, c.Format, stamp})
		}
	}
	return stock
}

// onDisk returns the id of a change's bytes, as far as it is known.
func onDisk(c state.Change) string { return cmp.Or(c.Raw, c.Work.ID) }

// stockKeys names a stock to the source. To take pieces of a file that must give its
// id, so a cloud machine can use only what it has seen, and learns nothing of the rest.
func stockKeys(stock []Stocked) (keys []string) {
	for _, s := range stock {
		keys = append(keys, key(s.ID))
	}
	slices.Sort(keys)
	return keys
}

func (h Have) inStock(id string) bool {
	_, found := slices.BinarySearch(h.Stock, key(id))
	return found
}

// supply gives the shipment the files of the stock that it needs, and that are still as they were.
func (r *restore) supply() error {
	for _, s := range r.stock {
		if !r.shipment.blobs.Wants(s.ID) {
			continue
		}
		if e, err := r.journal.host.catalog().Look(s.tree(), s.Path); err == nil && e.ID == s.ID {
			_ = r.shipment.blobs.Supply(s.ID, s.tree().Abs(s.Path)) // a file that needs it is named then
		}
	}
	var total int64
	for _, p := range r.shipment.last().parts() {
		for _, c := range p.Changes {
			total += r.shipment.blobs.Size(onDisk(c))
		}
	}
	if total > 2*protocol.MaxBundleBytes { // a few pieces can stand for any amount
		return errors.New("its files are larger than a move carries")
	}
	return nil
}

// dropLacking makes unknown each file that cannot be put together, and returns a note on those.
func (r *restore) dropLacking() (notes []string) {
	var dropped []string
	drop := func(p *part) {
		p.Changes = slices.DeleteFunc(p.Changes, func(c state.Change) bool {
			lacking := r.shipment.blobs.Lacks(onDisk(c))
			if lacking {
				p.Unknown, dropped = append(p.Unknown, c.Path), append(dropped, tree.Show(p.Path.Join(c.Path)))
			}
			return lacking
		})
	}
	last := &r.shipment.layers[len(r.shipment.layers)-1]
	drop(&last.part)
	for i := range last.Nested {
		drop(&last.Nested[i])
	}
	if dropped == nil {
		return nil
	}
	return []string{"The chat's versions of these large files are lost, since the copy held only their difference from yours, which have changed since: " +
		strings.Join(dropped[:min(len(dropped), maxNamed)], ", ") + "."}
}
