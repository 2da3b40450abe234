//go:build tools

package main

import (
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/client/trust"
	"baton/cmd/internal/rig"
)

const deployDir = "../../deploy"

// A prometheus is a real one that scrapes a relay.
type prometheus struct {
	t   *testing.T
	url string
}

// startPrometheus runs the files in deploy, with the target and the times changed, and alerting on any problem.
func startPrometheus(s site) prometheus {
	t, dir := s.t, s.t.TempDir()
	s.check(os.CopyFS(dir, os.DirFS(deployDir+"/prometheus")))
	for file, changes := range map[string][]string{
		"prometheus.yml": {"relay:7421", s.Admin, ": 15s", ": 500ms"}, "alerts.yml": {"== 2", ">= 1"},
	} {
		path := filepath.Join(dir, file)
		text := strings.NewReplacer(changes...).Replace(string(must(os.ReadFile(path))(t)))
		s.check(os.WriteFile(path, []byte(text), 0o600))
	}
	p := &rig.Process{Log: filepath.Join(dir, "log"), Env: []string{}, Args: []string{
		must(exec.LookPath("prometheus"))(t), "--config.file", dir + "/prometheus.yml",
		"--storage.tsdb.path", dir + "/data", "--web.listen-address", "127.0.0.1:0",
	}}
	s.check(p.Start(t.Context()))
	t.Cleanup(p.Stop)
	var listening []string
	if !eventually(func() bool {
		listening = regexp.MustCompile(`msg="Listening on".* address=(\S+)`).FindStringSubmatch(p.Output())
		return listening != nil
	}) {
		t.Fatalf("Prometheus did not start: %s", p.Output())
	}
	return prometheus{t, "http://" + listening[1]}
}

// await waits until a query gives at least one number, and its numbers are accepted.
func (p prometheus) await(query string, accept func([]float64) bool) {
	p.t.Helper()
	var answer string
	if !eventually(func() bool {
		_, answer = fetch(p.t, p.url+"/api/v1/query?query="+url.QueryEscape(query), "")
		var values []float64
		for _, v := range gjson.Get(answer, "data.result.#.value.1").Array() {
			values = append(values, v.Float())
		}
		values = slices.DeleteFunc(values, math.IsNaN)
		return len(values) > 0 && accept(values)
	}) {
		p.t.Fatalf("%s gives %s", query, answer)
	}
}

func (p prometheus) expect(query string, want float64) {
	p.t.Helper()
	p.await(query, func(values []float64) bool { return len(values) == 1 && math.Round(values[0]) == want })
}

func TestPrometheusSeesWhatHappened(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := startPrometheus(s)
	train, desktop, builder := s.addSlow("train"), s.add(rig.Spec{Name: "desktop"}), s.add(rig.Spec{Name: "builder", Cloud: true})
	p.expect(`sum(baton_moves_total)`, 0) // a rate needs a sample from before

	s.lightChat(desktop, "docs")
	wire := s.move(desktop, "docs", "--to", "train", "--cwd", "~").WireBytes +
		s.move(train.Machine, "docs", "--to", "desktop", "--cwd", "~").WireBytes
	s.refusedMove(desktop, "docs", "train")
	for query, want := range map[string]float64{
		`sum(baton_moves_total)`:                                  3,
		`baton_moves_total{outcome="landed"}`:                     2,
		`baton_moves_total{outcome="given_back",reason="folder"}`: 1,
		`baton_move_duration_seconds_count`:                       3,
		`baton_move_frozen_seconds_count`:                         2,
		`baton_move_wire_bytes_sum`:                               float64(wire),
		`baton_relayed_bytes_total`:                               float64(wire),
		`baton_machines_connected{role="cloud"}`:                  1,
	} {
		p.expect(query, want)
	}

	s.lightChat(desktop, "notes")
	s.run(desktop, "standby", "notes", "--on", "builder", "--cwd", "~")
	p.await(`sum(baton_standby_refreshes_total{outcome="ok"}) * sum(baton_standby_bytes_total)`, func(v []float64) bool { return v[0] > 0 })

	stranger := must(rig.NewMachine(s.Baton, s.Dir, rig.Spec{Name: "stranger"}))(t)
	t.Cleanup(stranger.Close)
	if _, err := stranger.Feed(t.Context(), trust.NewCode().Text(), "join", s.URL); err == nil {
		t.Fatal("a code that nobody gave out was taken")
	}
	p.expect(`baton_refusals_total{reason="join"}`, 1)

	builder.Link.Stop()
	p.expect(`sum(baton_machines_connected)`, 2)
	s.run(desktop, "move", "docs", "--to", "builder", "--cwd", "~")
	p.expect(`baton_moves_active{phase="parked"}`, 1)
	p.expect(`baton_oldest_undecided_move_timestamp_seconds`, 0)

	s.strandChat(train, "builder")
	p.expect(`ALERTS{alertname="BatonChatFrozenTooLong",alertstate="firing"}`, 1)

	figures := map[string]float64{"In flight": 0, "Parked": 1, "Landed": 2, "Given back": 1, "Machines online": 1, "Nodes ready": 1}
	variables := strings.NewReplacer("$job", "baton", "$__rate_interval", "10m", "$__range", "10m")
	for _, panel := range gjson.GetBytes(must(os.ReadFile(deployDir+"/grafana/dashboards/baton.json"))(t), "panels").Array() {
		title := panel.Get("title").String()
		for _, query := range panel.Get("targets.#.expr").Array() {
			p.await(variables.Replace(query.String()), func([]float64) bool { return true })
			if want, known := figures[title]; known && panel.Get("type").String() == "stat" {
				p.expect(variables.Replace(query.String()), want)
				delete(figures, title)
			}
		}
	}
	if len(figures) > 0 {
		t.Errorf("Grafana has no panels for %v", figures)
	}

	s.check(train.Link.Start(t.Context()))
	p.expect(`baton_moves_active{phase="parked"}`, 2)
	s.check(builder.Link.Start(t.Context()))
	p.expect(`baton_moves_total{outcome="landed"}`, 4)
	p.expect(`baton_problem_level{problem="chat_frozen"}`, 0)
}
