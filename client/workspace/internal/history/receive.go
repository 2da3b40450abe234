package history

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

var packName = regexp.MustCompile(`^[A-Z0-9]{1,64}$`)

func (p parcel) valid(asks []ask) bool {
	badID := func(id string) bool { return !tree.SHA1.ValidIDs(id) && !tree.SHA256.ValidIDs(id) }
	return p.Ask >= 0 && p.Ask < len(asks) && packName.MatchString(p.Pack) && !slices.ContainsFunc(p.Shallow, badID) &&
		(p.From == 0 || p.Pack == asks[p.Ask].Pack && p.From == asks[p.Ask].Has) && p.From <= p.Size
}

// Receive asks for all that is wanted, and takes what comes. One call may run at a time.
func (b Books) Receive(ctx context.Context, conn io.ReadWriter) (failures error) {
	from, wants := newPeer(conn), b.wants()
	asks := make([]ask, len(wants))
	for i, w := range wants {
		asks[i].Cut = w.Cut
		for _, begun := range b.packs(b.wantFile(w)) {
			if info, err := os.Stat(begun); err == nil {
				asks[i].Pack, asks[i].Has = strings.TrimPrefix(begun, b.wantFile(w)+"-"), info.Size()
			}
		}
	}
	for err := from.say(asks); ; {
		var p parcel
		if err == nil {
			err = from.hear(&p)
		}
		if errors.Is(err, io.EOF) {
			return failures
		}
		if err == nil && !p.valid(asks) {
			err = errors.New("the sender's account of a history is damaged")
		} else if err == nil {
			err = b.store(from, wants[p.Ask], p)
		}
		if err != nil {
			return errors.Join(failures, err)
		}
		var r receipt
		if failure := b.take(ctx, wants[p.Ask], p); failure != nil {
			failures, r.Error = errors.Join(failures, failure), failure.Error()
		}
		err = from.say(r)
	}
}

// store adds a parcel's bytes to its pack. They are not flushed: git checks them, and damage costs another try.
func (b Books) store(from peer, w Want, p parcel) error {
	if p.From == 0 {
		if err := b.removePacks(b.wantFile(w)); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(b.wantFile(w)+"-"+p.Pack, os.O_WRONLY|os.O_CREATE|os.O_APPEND, durable.FileMode)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, from.Reader, p.Size-p.From)
	return errors.Join(err, f.Close())
}

func (b Books) take(ctx context.Context, w Want, p parcel) error {
	record := b.wantFile(w)
	err := git.Store(w.Store).TakeBelow(ctx, record+"-"+p.Pack, w.Commits, p.Shallow)
	switch {
	case err == nil:
		return b.remove(record)
	case ctx.Err() != nil:
		return err
	}
	return errors.Join(err, b.removePacks(record))
}
