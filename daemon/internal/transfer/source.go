package transfer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// A Source is a daemon as the machine that chats leave.
type Source struct {
	home     *home.Home
	chats    Chats
	outcomes *outcomes
	lease    time.Duration

	mu      sync.Mutex
	exports map[string]*export // by transfer id; one whose claim has ended counts as none
}

func (s *Source) dir(transferID string) string {
	return s.home.Path(home.TransfersDir, outbound+transferID)
}

// export returns the move that is under way with this id, or nil.
func (s *Source) export(transferID string) *export {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.exports, func(_ string, e *export) bool { return e.claim.Err() != nil })
	return s.exports[transferID]
}

// exportOf returns the move that has this claim on a chat.
func (s *Source) exportOf(c Chat, claim *chat.Claim) (*export, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exports[claim.ID]; e == nil || e.claim != claim && e.claim.Err() != nil {
		s.exports[claim.ID] = &export{source: s, home: s.home, chat: c, claim: claim, dir: s.dir(claim.ID)}
	} else if e.claim != claim {
		return nil, protocol.Invalidf("transferId %s is in use for another chat", claim.ID)
	}
	return s.exports[claim.ID], nil
}

// join starts or joins a move, unless it has ended (R2). The caller must release its claim.
func (s *Source) join(c Chat, transferID string, to protocol.Place) (*export, error) {
	defer s.home.LockChat(c.ID())()
	if o, err := s.outcomes.get(outbound, transferID); err != nil {
		return nil, err
	} else if o.State != protocol.OutcomeNone {
		return nil, chat.EndedError(transferID)
	}
	claim, err := c.Claim(transferID, to)
	if err != nil {
		return nil, err
	}
	e, err := s.exportOf(c, claim)
	if err != nil {
		claim.Release()
	}
	return e, err
}

// Prepare lists the bundle of a live chat and, unless it is for a standby, claims the chat until the caller hangs up.
func (s *Source) Prepare(c Chat, r *chat.Call, p protocol.PrepareParams) (protocol.Manifest, error) {
	if p.Standby {
		return s.listForStandby(c, p.TransferID, p.Backup && agentstore.NeedsExporter(c.Standing().About.Family))
	}
	e, err := s.join(c, p.TransferID, p.To)
	if err != nil {
		return protocol.Manifest{}, err
	}
	defer e.claim.Release()
	manifest, err := e.preview()
	if err == nil {
		e.claim.KeepFor(r.Context())
		manifest.Delay = e.claim.Delay()
	}
	return manifest, err
}

// listForStandby keeps only the newest listing.
func (s *Source) listForStandby(c Chat, transferID string, whole bool) (protocol.Manifest, error) {
	defer s.home.LockChat(c.ID())()
	dir := filepath.Join(s.dir(transferID), "standby")
	err := cmp.Or(c.Standing().Unsettled, bundle.CheckID("transferId", transferID))
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		return protocol.Manifest{}, err
	}
	return list(c, transferID, dir, whole)
}

// Begin brings a chat to rest, freezes it, and returns its bundle. It may be repeated.
func (s *Source) Begin(ctx context.Context, c Chat, p protocol.BeginParams) (manifest protocol.Manifest, err error) {
	e, err := s.join(c, cmp.Or(p.TransferID, uuid.NewString()), p.To)
	if err != nil {
		return manifest, err
	}
	defer e.claim.Release()
	defer func() {
		if err != nil && p.TransferID == "" { // nobody can come back for these files
			s.home.Warn("cannot remove a refused move", s.home.Discard(e.dir))
		}
	}()
	if now := c.Summary(); now.Status == protocol.StatusClosed && !isLink(p.Key) {
		return manifest, protocol.RefusedClosed.Errorf("chat %s is closed: send it a prompt to open it again", now.Name)
	}
	if !e.previewed.Load() { // a chat that is too large is refused before its turn is cut
		if _, err := e.preview(); err != nil {
			return manifest, err
		}
	}
	if err := e.claim.AwaitTurn(ctx, p, isLink(p.Key)); err != nil {
		return manifest, err
	}
	if err := e.claim.CatchUp(ctx); err != nil {
		return manifest, err
	}
	if err := e.freeze(p.Key); err != nil {
		return manifest, err
	}
	if manifest = e.fixed.Load().Manifest; !isLink(p.Key) {
		manifest.Files = slices.Clone(manifest.Files)
		for i, f := range manifest.Files {
			manifest.Files[i] = protocol.BundleFile{Path: f.Path, Size: f.Size}
		}
	}
	return manifest, nil
}

// Read returns a page of a frozen chat's bundle.
func (s *Source) Read(p protocol.ReadParams) (page protocol.ReadResult, err error) {
	if err := bundle.CheckPath(p.Path); err != nil {
		return page, err
	}
	e := s.export(p.TransferID)
	if e == nil || e.fixed.Load() == nil {
		return page, unknownMove("no move %.140q is under way here", p.TransferID)
	}
	// A link reads the files itself. Any other reader could land them, and make a second owner.
	if err := checkKey(e.chat.Standing().Frozen, ""); err != nil {
		return page, err
	}
	file, found := bundle.Find(e.fixed.Load().Manifest.Files, p.Path)
	if !found {
		return page, protocol.RefusedRead.Errorf("the bundle has no file %q", p.Path)
	}
	offset := min(max(p.Offset, 0), file.Size)
	limit := min(max(*cmp.Or(p.Limit, new(int64(protocol.DefaultPage))), 1), protocol.MaxPage)
	page.Next = min(offset+limit, file.Size)
	page.Data, page.EOF = make([]byte, page.Next-offset), page.Next == file.Size
	f, err := os.Open(file.Local)
	if err == nil {
		defer f.Close()
		_, err = f.ReadAt(page.Data, offset)
	}
	if err != nil {
		return page, protocol.RefusedRead.Errorf("cannot read %q: %v", p.Path, err)
	}
	e.lease.renew(p.Path, page.EOF)
	return page, nil
}

// Resume takes up the move that froze a chat before a restart. It may be repeated.
func (s *Source) Resume(c Chat) error {
	standing := c.Standing()
	e, err := s.exportOf(c, standing.Claim)
	if err != nil {
		return err
	}
	if fixed, err := fixedFormat.LoadFlushed(filepath.Join(e.dir, fixedFile)); err == nil {
		e.fixed.Store(&fixed)
	} else if !errors.Is(err, fs.ErrNotExist) { // there is none if begin never answered
		return err
	}
	if o, err := s.outcomes.get(outbound, e.claim.ID); err != nil {
		return err
	} else if o.State != protocol.OutcomeNone {
		return s.settle(c, e.claim.ID, o)
	}
	if !isLink(standing.Frozen.KeyHash) {
		e.lease.unknown = e.fixed.Load() != nil
		s.home.Tasks.Go(e.watch)
	}
	return nil
}
