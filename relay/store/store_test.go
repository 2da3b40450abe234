package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store/natstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func tryOpen(t *testing.T, o Options) (*Store, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	o.Log = slog.New(slog.DiscardHandler)
	if o.NATS.URL == "" && o.Dir == "" {
		o.Dir = t.TempDir()
	}
	o.Witness = cmp.Or(o.Witness, filepath.Join(t.TempDir(), "witness"))
	s, err := Open(ctx, o)
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

func open(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := tryOpen(t, o)
	check(t, err)
	return s
}

func servers(t *testing.T, n int, settings string) *natstest.Cluster {
	t.Helper()
	c, err := natstest.New(t.TempDir(), n, settings)
	check(t, err)
	t.Cleanup(c.Stop)
	return c
}

func newMove() Move {
	return Move{Trace: Trace{Move: trust.Move{Account: trust.Hash{1}, ID: uuid.New()}}}
}

func page(index, size int) Page {
	return Page{Page: move.Page{Pass: "pass", Index: index, Data: []byte(strings.Repeat(string(rune('a'+index)), size))}}
}

// The limit on a file's size is the whole process's, so this test runs alone.
func TestAStoreWhoseDiskFailsLosesNothingAndRecovers(t *testing.T) {
	s, ctx, kept := open(t, Options{}), t.Context(), newMove()
	check(t, s.Moves.Add(ctx, kept))
	pass := s.Passes.Of(kept.Move)

	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	repair := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	defer repair()
	stored := 0
	var err error
	for ; err == nil; stored++ {
		err = pass.PutPage(ctx, page(stored, 200<<10))
	}
	stored--
	if stored != 5 || !errors.Is(err, errBroken) || s.Ready() {
		t.Fatalf("after %d pages the store is ready: %t, and says: %v", stored, s.Ready(), err)
	}
	if _, err := s.Moves.Get(ctx, kept.Move); err != nil {
		t.Errorf("a store that cannot write does not read: %v", err)
	}

	repair()
	eventually(t, "the store is ready", s.Ready)
	check(t, pass.PutPage(ctx, page(stored, 200<<10)))
	for i := range stored + 1 {
		if got, err := pass.Page(ctx, i); err != nil || string(got.Data) != string(page(i, 200<<10).Data) {
			t.Errorf("page %d is lost: %v", i, err)
		}
	}
	check(t, s.Moves.Delete(ctx, kept))
	added := newMove()
	_, err = s.Moves.table.create(ctx, moveKey(added.Move), added)
	check(t, err)
	eventually(t, "the mirror follows again", func() bool { moves := s.Moves.All(); return len(moves) == 1 && moves[0].ID == added.ID })
}

func TestAStoreThatIsFullOfPagesStillTakesMoves(t *testing.T) {
	t.Parallel()
	s, ctx, m := open(t, Options{ParkedBytes: 500 << 10}), t.Context(), newMove()
	pass := s.Passes.Of(m.Move)
	check(t, errors.Join(pass.PutPage(ctx, page(0, 200<<10)), pass.PutPage(ctx, page(1, 200<<10))))
	if err := pass.PutPage(ctx, page(2, 200<<10)); !errors.Is(err, ErrFull) {
		t.Fatalf("a page past the limit: %v", err)
	}
	if _, err := pass.Page(ctx, 0); err != nil {
		t.Errorf("the oldest page was pushed out: %v", err)
	}
	check(t, errors.Join(s.Moves.Add(ctx, m), pass.Drop(ctx), pass.PutPage(ctx, page(0, 200<<10))))
	if err := s.backend.embedded.checkRoom(1 << 60); !errors.Is(err, ErrFull) {
		t.Errorf("more than the disk holds: %v", err)
	}
}

func TestPagesAndMovesExpire(t *testing.T) {
	t.Parallel()
	s, ctx, m := open(t, Options{ParkTime: time.Second}), t.Context(), newMove()
	for _, config := range s.streams {
		if config.Name == "KV_"+moveBucket {
			config.MaxAge = time.Second
			_, err := s.backend.js.UpdateStream(ctx, config)
			check(t, err)
		}
	}
	check(t, errors.Join(s.Moves.Add(ctx, m), s.Passes.Of(m.Move).PutPage(ctx, page(0, 10))))
	eventually(t, "the page and the mirrored move are gone", func() bool {
		_, err := s.Passes.Of(m.Move).LastPage(ctx)
		return errors.Is(err, ErrNotFound) && len(s.Moves.All()) == 0
	})
	check(t, s.Moves.Add(ctx, m)) // over the mark that it left
}

func TestADeletedStreamStartsAgainEmpty(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, Options{}), t.Context()
	for range 3 {
		check(t, s.Moves.Add(ctx, newMove()))
	}
	check(t, s.backend.js.DeleteStream(ctx, "KV_"+moveBucket))
	eventually(t, "the mirror is empty", func() bool { return len(s.Moves.All()) == 0 })
	check(t, s.Moves.Add(ctx, newMove()))
	eventually(t, "the mirror has the new move", func() bool { return len(s.Moves.All()) == 1 })
}

func TestNodesOnAClusterAgree(t *testing.T) {
	t.Parallel()
	cluster, ctx := servers(t, 3, ""), t.Context()

	// The nodes start first, and so before there is a leader.
	nodes := make([]*Store, 3)
	var opening sync.WaitGroup
	for i := range nodes {
		opening.Go(func() {
			var err error
			if nodes[i], err = tryOpen(t, Options{NATS: NATS{URL: cluster.Servers[i].URL}}); err != nil {
				t.Error(err)
			}
		})
	}
	check(t, cluster.Start())
	opening.Wait()
	if t.Failed() {
		return
	}
	for _, config := range nodes[0].streams {
		stream, err := nodes[0].backend.js.Stream(ctx, config.Name)
		check(t, err)
		if got := stream.CachedInfo().Config; got.Replicas != 3 || got.AllowDirect {
			t.Errorf("%s has %d replicas, and followers answer reads: %t", got.Name, got.Replicas, got.AllowDirect)
		}
	}

	m := newMove()
	check(t, nodes[0].Moves.Add(ctx, m))
	for i := range int64(30) {
		check(t, nodes[i%3].Moves.Update(ctx, m.Move, func(m *Move) { m.Bytes = i }))
		if got, err := nodes[(i+1)%3].Moves.Get(ctx, m.Move); err != nil || got.Bytes != i {
			t.Fatalf("after write %d, another node reads %d: %v", i, got.Bytes, err)
		}
	}
	var racing sync.WaitGroup
	var firsts atomic.Int32
	for _, s := range nodes {
		racing.Go(func() {
			first, err := s.History.Add(ctx, Ended{Trace: m.Trace, At: time.Now()})
			if first {
				firsts.Add(1)
			}
			if err := errors.Join(err, s.Moves.Update(ctx, m.Move, func(m *Move) { m.Bytes += 100 })); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if firsts.Load() != 1 {
		t.Errorf("%d nodes were first to end the move", firsts.Load())
	}

	t.Log("the leader goes, and its node misses a delete")
	var leader *natstest.Server
	eventually(t, "no election is under way", func() bool {
		leader = cluster.Leader("KV_" + moveBucket)
		return leader != nil
	})
	var stranded, other *Store
	for i, s := range nodes {
		if cluster.Servers[i] == leader {
			stranded = s
		} else {
			other = s
		}
	}
	leader.Stop()
	if got, err := other.Moves.Get(ctx, m.Move); err != nil || got.Bytes < 300 {
		t.Fatalf("after the election the move is %+v: %v", got, err)
	}
	added := newMove()
	check(t, errors.Join(other.Moves.Delete(ctx, m), other.Moves.Add(ctx, added)))
	eventually(t, "the node has caught up through another server", func() bool {
		moves := stranded.Moves.All()
		return len(moves) == 1 && moves[0].ID == added.ID
	})
}

func TestNATSCredentials(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, []byte("sesame\n"), 0o600))
	for settings, right := range map[string]NATS{
		`authorization { user: baton, password: sesame }`: {User: "baton", PasswordFile: secret},
		`authorization { token: sesame }`:                 {TokenFile: secret},
	} {
		server := servers(t, 1, settings)
		check(t, server.Start())
		if _, err := tryOpen(t, Options{NATS: NATS{URL: server.URL}}); err == nil ||
			!strings.Contains(err.Error(), "Authorization") {
			t.Errorf("without the secret: %v", err)
		}
		right.URL = server.URL
		check(t, open(t, Options{NATS: right}).Moves.Add(t.Context(), newMove()))

		right.Replicas = 3
		if _, err := tryOpen(t, Options{NATS: right}); err == nil || !strings.Contains(err.Error(), "--nats-replicas 3") {
			t.Errorf("three replicas on one server: %v", err)
		}
	}
}
