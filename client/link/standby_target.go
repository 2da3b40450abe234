package link

import (
	"os"
	"slices"
	"time"
)

// under returns the arrival that goes on with this standby under the given order.
func (a *arrival) under(o opened) (*arrival, error) {
	if o.Terms.Standby {
		return a, nil
	} else if !o.continues(a.opened) {
		return nil, errNotTheStandby
	}
	a.deciding.Lock()
	defer a.deciding.Unlock()
	a.endPassLocked()
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := a.arrivals[o.Move.ID]; now != a && now != nil {
		return now, nil
	}
	next := &arrival{Link: a.Link, opened: o, began: time.Now(), place: a.place, home: a.home, dir: a.dir, stage: a.stage}
	a.arrivals[o.Move.ID], a.stage = next, nil
	return next, nil
}

// keepWarm has a daemon that has restarted digest the stage again before any
// freeze, and keeps the arrival from looking abandoned.
func (a *arrival) keepWarm() {
	_ = a.digest() // the end of a pass reports what is wrong
	_ = os.Chtimes(a.arrivalDir(a.id()), time.Time{}, time.Now())
}

// hasStandby reports whether another machine keeps a copy of the chat here.
func (l *Link) hasStandby(chat string) bool {
	arrivals, _ := os.ReadDir(l.arrivalDir(""))
	return slices.ContainsFunc(arrivals, func(dir os.DirEntry) bool {
		place, _ := placementFormat.Load(l.placementFile(dir.Name()))
		return place.Standby && place.SessionID == chat
	})
}
