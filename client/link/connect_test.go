package link

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"baton/daemon/wait"
)

func TestAJumpOfTheWallClockIsTakenForSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slept atomic.Int64
		woke := wait.NewBell()
		go watchSleep(t.Context(), func() time.Time { return time.Now().Add(time.Duration(slept.Load())) }, woke)
		if time.Sleep(time.Hour + sleepCheck/2); woke.Rung() {
			t.Error("an hour awake is taken for sleep")
		}
		slept.Store(int64(time.Minute))
		if time.Sleep(sleepCheck); !woke.Rung() {
			t.Error("a minute of sleep is not noticed")
		}
	})
}
