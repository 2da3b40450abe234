package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A login or a join carries a roster, which can fill a frame. So a node reads only smallHandshake
// bytes from each stranger, and more from a few at a time. The others' bytes wait in the network.
const (
	smallHandshake               = 32 << 10 // a roster of 16 entries
	largePerNode, largePerClient = 32, 8
)

var errNoTurn = errors.New("the relay is reading too many large rosters: try again")

// A handshake is the gate's place for a client that has not shown who it is.
type handshake struct {
	ctx   context.Context // ends with the handshake, or when its time is up
	ended atomic.Bool
	end   func() // gives the place back; it may be repeated

	// Of its one reader.
	large []*semaphore.Weighted // the turns that it has yet to take
	read  int
}

func newHandshake(ctx context.Context, release func(), large ...*semaphore.Weighted) *handshake {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	h := &handshake{ctx: ctx, large: large}
	h.end = sync.OnceFunc(func() {
		h.ended.Store(true)
		cancel()
		release()
	})
	return h
}

// meter limits a reader of what the client sends. It returns nil once the handshake has ended.
func (h *handshake) meter(r io.Reader) io.Reader {
	if h.ended.Load() {
		return nil
	}
	return metered{r, h}
}

type metered struct {
	from io.Reader
	*handshake
}

func (m metered) Read(p []byte) (int, error) {
	for ; m.read >= smallHandshake && len(m.large) > 0; m.large = m.large[1:] {
		turn := m.large[0]
		if err := turn.Acquire(m.ctx, 1); err != nil {
			return 0, errNoTurn
		}
		context.AfterFunc(m.ctx, func() { turn.Release(1) })
	}
	n, err := m.from.Read(p)
	m.read += n
	return n, err
}
