package dashboard

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// A pastRelay is a fakeRelay whose history has one move.
type pastRelay struct {
	*fakeRelay
	ended store.Ended
}

func (r pastRelay) Search(context.Context, func(store.Brief) bool, store.Place, int) ([]store.Ended, int, error) {
	return []store.Ended{r.ended}, 1, nil
}

func TestRemediesFitTheMachinesAsTheyAreNow(t *testing.T) {
	laptop, tower, cloud, stolen, gone := trust.Key{1}, trust.Key{2}, trust.Key{3}, trust.Key{4}, trust.Key{5}
	then := map[trust.Key]string{laptop: "laptop", tower: "desktop", cloud: "builder", stolen: "stolen", gone: "builder"}
	refused := func(e *store.Ended, _ *store.Move) { e.State, e.Reason = move.GivenBack, move.ReasonExists }
	stalled := func(_ *store.Ended, m *store.Move) { *m = in(move.PhaseStalled, nil) }
	decided := func(e *store.Ended, m *store.Move) { e.State, m.ID, m.Receipt = move.Landed, e.ID, []byte{1} }
	for _, c := range []struct {
		from, to trust.Key
		happen   func(*store.Ended, *store.Move)
		want     string
	}{
		{laptop, tower, refused, "laptop: baton move CHAT --to tower --name NAME"},
		{tower, laptop, refused, "tower: baton move CHAT --to laptop --name NAME"},
		{cloud, laptop, refused, "a personal machine of the account: baton move builder:CHAT --to laptop --name NAME"},
		{gone, laptop, func(e *store.Ended, _ *store.Move) { e.State = store.Abandoned }, "baton revive CHAT"},
		{laptop, stolen, stalled, "stolen is barred, so the chat cannot land"},
		{laptop, gone, stalled, "builder was removed, so the chat cannot land"},
		{stolen, laptop, stalled, "baton machines remove stolen"},
		{stolen, laptop, decided, "baton machines remove stolen"},
		{tower, laptop, decided, "tower: baton machines"},
	} {
		fake, _ := newFake()
		fake.machines = []store.Machine{
			{Name: "laptop", Key: laptop}, {Name: "tower", Key: tower}, {Name: "builder", Key: cloud, Role: trust.Cloud},
			{Name: "stolen", Key: stolen, Barred: true},
		}
		r, open := pastRelay{fake, store.Ended{At: time.Now()}}, store.Move{}
		c.happen(&r.ended, &open)
		for _, trace := range []*store.Trace{&r.ended.Trace, &open.Trace} {
			trace.Source, trace.From, trace.Target, trace.To = c.from, then[c.from], c.to, then[c.to]
		}
		if open.Receipt != nil || !open.Started.IsZero() {
			fake.moves = []store.Move{open}
		}

		detail, err := New(r).move(t.Context(), url.Values{"id": {open.ID.String()}})
		said := []string{detail.Why}
		for _, remedy := range detail.Remedies {
			said = append(said, remedy.On+": "+remedy.Command)
		}
		if err != nil || !slices.ContainsFunc(said, func(line string) bool { return strings.HasSuffix(line, c.want) }) {
			t.Errorf("the page says %q (%v), and not %q", said, err, c.want)
		}
	}
}
