package workspace

import (
	"context"
	"errors"
	"os"

	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/git"
)

// done makes a restore final.
func (j *journal) done(ctx context.Context) error {
	if !j.started() {
		return nil
	} else if j.Result == nil {
		return errors.New("the workspace was not restored")
	}
	if err := j.publishHeld(); err != nil {
		return err
	}
	for _, l := range j.Landings {
		c, err := j.host.reopen(ctx, l.Top, j.Plan.Repository == nil)
		if errors.Is(err, git.ErrNoRepository) { // the person has deleted it
			continue
		} else if err != nil {
			return err
		}
		if err := j.record(ctx, c, l); err != nil {
			return err
		}
		if l.Made {
			j.Pinned = append(j.Pinned, l.Top)
		}
		crash.Point()
	}
	if j.Landings[0].Top != j.Plan.Fresh {
		if err := j.removeFresh(); err != nil {
			return err
		}
	}
	if err := errors.Join(j.unpin(ctx), j.expireSaved(ctx)); err != nil {
		return err
	}
	return j.close()
}

// record enters a landing in its checkout's ledger, and clears its swap away.
func (j *journal) record(ctx context.Context, c checkout, l *landing) error {
	ledger, err := j.host.ledger(c)
	if err != nil {
		return err
	}
	if l.Arrival != nil {
		if err := ledger.Arrived(*l.Arrival); err != nil {
			return err
		}
	}
	if l.Swap != nil {
		if err := j.saveReplaced(ctx, c, l); err != nil {
			return err
		}
		err = l.Swap.Tidy(c.repo)
	}
	if c.repo != nil {
		err = errors.Join(err, os.RemoveAll(j.markFile(c.repo.GitDir)))
	}
	return errors.Join(err, os.RemoveAll(j.host.releasedDeparture(j.Plan.Chat, c.Top)))
}
