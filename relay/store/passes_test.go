package store

import (
	"errors"
	"syscall"
	"testing"
)

func TestCapacityIsWhereParkingIsRefused(t *testing.T) {
	const parked, room = 500 << 20, 44 << 20
	s := &Passes{moves: new(Moves), backend: &backend{embedded: &embedded{statfs: func(_ string, disk *syscall.Statfs_t) error {
		disk.Bsize, disk.Blocks, disk.Bavail = 1024, 100<<20, (diskReserve+room)/1024
		return nil
	}}}}
	check(t, s.CheckRoom(room))
	if err := s.CheckRoom(room + 1); !errors.Is(err, ErrFull) {
		t.Errorf("a byte past the room: %v", err)
	}
	for limit, want := range map[int64]int64{0: parked + room, 1 << 40: parked + room, parked + 1: parked + 1} {
		s.limit = limit
		if got := s.Capacity(parked); got != want {
			t.Errorf("with a limit of %d, the capacity is %d, not %d", limit, got, want)
		}
	}
}
