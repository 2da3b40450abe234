package mover_test

import (
	"reflect"
	"testing"

	"github.com/google/uuid"

	"baton/client/link/internal/mover"
	"baton/client/move"
)

func TestSourceCannotSayWhatLandedHere(t *testing.T) {
	hatch(t, func(p *plot) {
		report, _ := p.order(p.A, p.B)
		truth := p.expectEnd(p.A, report, p.B, "")
		lie := move.Report{State: move.Landed, Name: "other", Cwd: "/", Resume: []string{"sh", "-c", "harm"}}

		heard, err := mover.HearReport(p.ctx, p.TempDir(), p.B.Daemon(), uuid.MustParse(truth.MoveID), lie)
		p.must(err)
		if heard.State != move.Landed || heard.Name != truth.Name || heard.Cwd != truth.Cwd ||
			!reflect.DeepEqual(heard.Resume, truth.Resume) {
			p.Errorf("the pull is listed as %+v, want %+v", heard, truth)
		}
		heard, err = mover.HearReport(p.ctx, p.TempDir(), p.B.Daemon(), uuid.New(), lie)
		p.must(err)
		if heard.State.Ended() {
			p.Errorf("a chat that never came is listed as %s", heard.State)
		}
	})
}
