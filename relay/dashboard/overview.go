package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"baton/relay/cluster"
	"baton/relay/store"
)

func (d *Dashboard) overview(ctx context.Context, query url.Values) (Overview, error) {
	span := cmp.Or(query.Get("range"), "1h")
	if _, known := store.Ranges[span]; !known {
		return Overview{}, mistake{http.StatusBadRequest, "range must be 5m, 1h, 24h or 30d"}
	}
	s := d.survey(ctx)
	o := Overview{
		Now: s.now.UnixMilli(), URL: d.relay.URL(), Ready: s.storage.Ready, ParkedBytes: s.parked,
		Problems: slices.DeleteFunc(s.problems(), func(p Problem) bool { return p.Level == Fine }),
		Counts:   map[Standing]int{}, Recent: []Move{}, Nodes: []Node{},
	}
	o.Headline = s.headline(o.Problems)
	o.Accounts, o.Machines = s.accounts.size()
	var shown []standingMove
	for _, standing := range standings {
		group := s.moves[standing]
		o.Counts[standing], shown = len(group), append(shown, group[:min(len(group), Rows)]...)
	}
	o.Moves = d.describeAll(ctx, shown, s.accounts)
	for _, n := range s.nodes {
		o.Nodes = append(o.Nodes, Node{
			ID: n.ID, Name: n.Name, Version: n.Version, StartedAt: n.Started.UnixMilli(), Machines: n.Machines,
		})
	}
	var recent []store.Ended
	recent, o.Chart, _ = d.past(span, s.tally, s.now)
	for _, e := range recent {
		o.Recent = append(o.Recent, describeEnded(e, s.accounts))
	}
	return o, nil
}

func (d *Dashboard) connected(ctx context.Context, query url.Values) (Machines, error) {
	census := d.relay.Census(ctx, cluster.Query{Text: strings.TrimSpace(query.Get("name")), Limit: Rows})
	accounts, _ := d.directory(ctx) // a machine can do without its label
	answer := Machines{Matched: census.Matched, Machines: []Machine{}}
	for _, m := range census.Machines {
		answer.Machines = append(answer.Machines, Machine{
			Owner: accounts.owner(m.Account), Name: m.Name, Role: m.Role, Node: m.Node, Since: m.Since.UnixMilli(),
		})
	}
	return answer, nil
}
