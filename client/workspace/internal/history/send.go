package history

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"baton/client/workspace/internal/git"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// On a connection the receiver says a line of asks. For each that it can meet, the sender
// says a parcel and then the bytes that the receiver lacks, and hears a receipt.
type (
	ask struct {
		Cut
		Pack string `json:"pack,omitempty"` // that has begun to arrive
		Has  int64  `json:"has,omitempty"`
	}
	parcel struct {
		Ask     int      `json:"ask"`
		Pack    string   `json:"pack"` // stands for its bytes
		From    int64    `json:"from,omitempty"`
		Size    int64    `json:"size"`
		Shallow []string `json:"shallow,omitempty"` // where the sender's own history ends
	}
	receipt struct {
		Error string `json:"error,omitempty"`
	}
)

// A peer is the other end of a connection.
type peer struct {
	*bufio.Reader
	io.Writer
}

func newPeer(conn io.ReadWriter) peer {
	const maxLine = 1 << 20
	return peer{bufio.NewReaderSize(conn, maxLine), conn}
}

func (p peer) say(v any) error { return json.NewEncoder(p.Writer).Encode(v) }

func (p peer) hear(v any) error {
	line, err := p.ReadSlice('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(line, v)
}

// A Sender pays debts, over any number of connections at once.
type Sender struct {
	Books
	packing wait.Mutex
}

// Send gives a machine what it asks for of debts, which must have been listed before it was called.
func (s *Sender) Send(ctx context.Context, conn io.ReadWriter, machine string, debts []Debt) (failures error) {
	to := newPeer(conn)
	var asks []ask
	if err := to.hear(&asks); err != nil {
		return err
	}
	for _, d := range slices.DeleteFunc(slices.Clone(debts), Debt.Resting) {
		var failed error
		for i, a := range asks {
			if a.ID != d.ID || len(a.Commits) == 0 || len(git.Without(a.Commits, d.Commits)) > 0 {
				continue
			}
			failure, err := s.meet(ctx, to, d, i, a)
			if err != nil {
				return err
			}
			failed = errors.Join(failed, failure)
		}
		if failed != nil {
			d.Failures, d.FailedAt = d.Failures+1, time.Now()
			failures = errors.Join(failures, failed, DebtFormat.Save(s.debtFile(d), d))
		} else if d.Machine == machine {
			failures = errors.Join(failures, s.Pay(d))
		}
	}
	return failures
}

// meet answers one ask. After a failure the connection is still good, and after an error it is not.
func (s *Sender) meet(ctx context.Context, to peer, d Debt, i int, a ask) (failure, err error) {
	pack, p, failure := s.openPack(ctx, d, a.Commits)
	if failure != nil {
		return fmt.Errorf("cannot pack the history of %q: %w", d.Store, failure), ctx.Err()
	}
	defer pack.Close()
	if p.Ask = i; a.Pack == p.Pack {
		p.From = min(max(a.Has, 0), p.Size)
	}
	if err := to.say(p); err != nil {
		return nil, err
	} else if _, err := io.Copy(to.Writer, io.NewSectionReader(pack, p.From, p.Size-p.From)); err != nil {
		return nil, err
	}
	var r receipt
	if err := to.hear(&r); err != nil {
		return nil, err
	} else if r.Error != "" {
		failure = fmt.Errorf("the history of %q was rejected: %.1000q", d.Store, r.Error)
	}
	return errors.Join(failure, os.RemoveAll(pack.Name())), nil
}

// openPack returns the pack of the history below commits. Git would not write the same
// bytes twice, so it is kept until it has arrived.
func (s *Sender) openPack(ctx context.Context, d Debt, commits []string) (pack *os.File, p parcel, err error) {
	s.packing.Lock()
	defer s.packing.Unlock()
	record, store := s.debtFile(d), git.Store(d.Store)
	prefix := record + "-" + digest(commits...) + "-"
	packs := s.packs(record)
	name := prefix + rand.Text()
	if i := slices.IndexFunc(packs, func(name string) bool { return strings.HasPrefix(name, prefix) }); i >= 0 {
		name = packs[i]
	} else if err := s.writePack(ctx, d, commits, name); err != nil {
		return nil, p, err
	}
	if p.Shallow, err = store.Shallow(); err != nil {
		return nil, p, err
	} else if pack, err = os.Open(name); err != nil {
		return nil, p, err
	}
	p.Pack = strings.TrimPrefix(name, prefix)
	if p.Size, err = pack.Seek(0, io.SeekEnd); err != nil {
		pack.Close()
	}
	return pack, p, err
}

func (s *Sender) writePack(ctx context.Context, d Debt, commits []string, name string) error {
	record := s.debtFile(d)
	if err := s.removePacks(record); err != nil {
		return err
	}
	f, err := os.OpenFile(record+"-new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, durable.FileMode)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := git.Store(d.Store).PackBelow(ctx, commits, f); err != nil {
		return err
	} else if err := durable.Sync(f); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
