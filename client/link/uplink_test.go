package link

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"baton/daemon/jsonrpc"
	"baton/daemon/wait"
)

func TestACommandWaitsOutARestartAndNothingElse(t *testing.T) {
	down := errors.New("connection refused")
	for name, c := range map[string]struct {
		lostAgo, wait time.Duration
		err           error
	}{
		"just lost": {0, restartTime + restartPause, down},
		"long lost": {time.Minute, 0, down},
		"dismissed": {0, 0, haltError{down}},
	} {
		synctest.Test(t, func(t *testing.T) {
			u := &uplink{redial: wait.NewBell()}
			u.set(new(jsonrpc.Conn), nil)
			u.set(nil, c.err)
			time.Sleep(c.lostAgo)
			go func() {
				for {
					select {
					case <-u.redial:
						u.begin()
						u.set(nil, c.err)
					case <-t.Context().Done():
						return
					}
				}
			}()
			began := time.Now()
			if _, err := u.Connection(t.Context()); !errors.Is(err, down) || time.Since(began) != c.wait {
				t.Errorf("%s: %v after %v; want it after %v", name, err, time.Since(began), c.wait)
			}
		})
	}
}
