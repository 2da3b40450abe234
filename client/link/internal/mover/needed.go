package mover

import (
	"time"
)

// arrivalTime is how long an arrival counts as under way with no call: its source may be waiting for a turn to end.
const arrivalTime = time.Hour

// NeededAt is when a move last needed this machine, which is now while one goes on. One that
// waits, as a parked one does, needs nothing. Nor does a standby.
func (m *Mover) NeededAt() (at time.Time) {
	for _, r := range m.Reports() {
		if !r.State.Ended() && r.Waiting == "" {
			return time.Now()
		} else if ended := time.UnixMilli(r.StartedAt + r.TotalMs); ended.After(at) {
			at = ended
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.targets {
		if !t.Terms.Standby && time.Since(t.used) < arrivalTime {
			return time.Now()
		}
	}
	return at
}
