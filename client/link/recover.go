package link

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// abandonTime is how long an arrival may stay untouched before it is given up.
// It is longer than a relay keeps a parked pass.
const abandonTime = 8 * 24 * time.Hour

// recover completes what an earlier process had decided and not finished. All
// else waits for the relay, which hears of it on connecting.
func (l *Link) recover() {
	departures, _ := os.ReadDir(filepath.Join(l.dir, "departures")) // missing until the first move
	for _, dir := range departures {
		id, _ := uuid.Parse(dir.Name())
		if e, _ := l.journal.get(id); e.Stage == settled {
			l.departureOf(id).cleanUp()
		}
	}
	arrivals, _ := os.ReadDir(l.arrivalDir(""))
	for _, dir := range arrivals {
		if err := l.recoverArrival(dir); err != nil {
			l.log.Warn("cannot tidy up after a move", "move", dir.Name(), "error", err)
		}
	}
	l.forgetOldLogs()
	l.endRemoved()
	l.thawAll()
}

func (l *Link) recoverArrival(dir os.DirEntry) error {
	id := dir.Name()
	outcome, err := protocol.TransferOutcome.Call(l.ctx, l.daemon, protocol.OutcomeParams{TransferID: id})
	if err != nil {
		return err
	}
	landed := outcome.State == protocol.OutcomeLanded
	if outcome.State == protocol.OutcomeNone {
		info, err := dir.Info()
		if err != nil || time.Since(info.ModTime()) < abandonTime {
			return err
		}
		place, err := placementFormat.Load(l.placementFile(id))
		if err != nil {
			return err
		}
		if place.Standby { // a source that wakes may still want it, and then copies it again
			l.tidyArrival(id, false)
			return nil
		}
		forgot, err := protocol.TransferForget.Call(l.ctx, l.daemon, protocol.ForgetParams{TransferID: id, SessionID: place.SessionID})
		if err != nil {
			return err
		}
		landed = forgot.Landed
	}
	l.tidyArrival(id, landed)
	return nil
}

// thawAll gives back every chat whose move is withdrawn. That needs only the
// daemon, so it does not wait for the relay.
func (l *Link) thawAll() {
	l.persist(func() (err error) {
		for _, e := range l.journal.unsettled() {
			if e.Stage == withdrawn || e.Stage == forced {
				_, failed := l.departureOf(e.Move.ID).withdraw(e.Report.Reason, e.Report.Error, false)
				err = cmp.Or(err, failed)
			}
		}
		return err
	})
}

// giveBack withdraws a move that no relay drives, and so keeps trying if it cannot.
func (d *departure) giveBack(reason move.Reason, text string) {
	withdraw := func() error {
		_, err := d.withdraw(reason, text, false)
		return err
	}
	if withdraw() != nil {
		d.background.Go(func() { d.persist(withdraw) })
	}
}

// persist repeats a step until it succeeds or the link stops.
func (l *Link) persist(step func() error) {
	for delay := firstBackoff; step() != nil && wait.For(l.ctx, delay); {
		delay = min(2*delay, maxBackoff)
	}
}
