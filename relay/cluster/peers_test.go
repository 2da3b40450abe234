package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestOneNodeLeadsAtMost(t *testing.T) {
	// Each row is a node, oldest first, and each column a second: it is heard (+),
	// dead or cut off (.), without its store (u), or says goodbye (x).
	heard := []string{
		"++++++..........+++++x....",
		"++++++++++++++++++++++++uu",
		"...+++++++++++++++++++++++",
	}
	const want = "..0000.....11111..00011122"
	start := time.Now()
	var nodes []*Peers
	for i := range heard {
		nodes = append(nodes, &Peers{id: fmt.Sprint(i), nodes: map[string]beat{}})
	}
	var got []byte
	for second := range len(heard[0]) {
		now, before := start.Add(time.Duration(second)*time.Second), len(got)
		for i, listener := range nodes {
			if heard[i][second] == '.' || heard[i][second] == 'x' {
				continue
			}
			for j, speaker := range nodes {
				if sign := heard[j][second]; sign != '.' {
					listener.hear(beat{
						Node: Node{ID: speaker.id, Started: start.Add(time.Duration(j)), Ready: sign != 'u'}, Leaving: sign == 'x',
					}, now)
				}
			}
			if listener.leads(now) {
				got = append(got, listener.id...)
			}
		}
		if len(got) == before {
			got = append(got, '.')
		}
	}
	if string(got) != want {
		t.Errorf("the leaders were\n%s, want\n%s", got, want)
	}
}

func TestANodeIsMissedUntilAnotherStarts(t *testing.T) {
	p, start := &Peers{id: "self", nodes: map[string]beat{}}, time.Now()
	second := 0
	pass := func(seconds int, heard ...beat) []Node {
		for range seconds {
			second++
			for _, b := range append(heard, beat{Node: Node{ID: "self"}}) {
				p.hear(b, start.Add(time.Duration(second)*time.Second))
			}
		}
		return p.Missing()
	}
	pass(3, beat{Node: Node{ID: "dies"}}, beat{Node: Node{ID: "leaves"}})
	pass(1, beat{Node: Node{ID: "leaves"}, Leaving: true})
	if missing := pass(10); len(missing) != 1 || missing[0].ID != "dies" {
		t.Errorf("missing are %v", missing)
	}
	if missing := pass(1, beat{Node: Node{ID: "new", Started: start.Add(time.Duration(second) * time.Second)}}); len(missing) != 0 {
		t.Errorf("after a replacement, missing are %v", missing)
	}
}

func TestACensusKeepsTheFirstByName(t *testing.T) {
	var c Census
	for _, name := range "dbfaec" {
		c.Keep(Connected{Name: string(name)}, 3)
	}
	if want := []Connected{{Name: "a"}, {Name: "b"}, {Name: "c"}}; !slices.Equal(c.Machines, want) {
		t.Errorf("kept %v", c.Machines)
	}
}
