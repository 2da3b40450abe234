package link

import (
	"cmp"

	"baton/client/move"
	"baton/daemon/wait"
)

// recover completes what an earlier process had decided and not finished. All
// else waits for the relay, which hears of it on connecting.
func (l *Link) recover() {
	l.expire()
	l.endRemoved()
	l.thawAll()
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
