package terminal

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// contextLines is how many unchanged lines stand around a change.
const contextLines = 2

// A diff is an edit of one file.
type diff struct {
	path string
	all  []run
}

// A run is lines of a diff that have one role.
type run struct {
	role  role
	lines []string
}

func newDiff(path, before, after string) diff {
	d := diff{path: OneLine(path)}
	// An agent sends parts of files, so a missing last newline is no change.
	whole := func(text string) string {
		if text == "" {
			return ""
		}
		return strings.TrimSuffix(text, "\n") + "\n"
	}
	before, after = whole(before), whole(after)
	unified, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), contextLines) // the edits are its own
	for i, hunk := range unified.Hunks {
		if i > 0 {
			d.add(roleDetail, "⋮")
		}
		for _, line := range hunk.Lines {
			switch text := strings.TrimSuffix(line.Content, "\n"); line.Kind {
			case udiff.Insert:
				d.add(roleAdded, "+ "+text)
			case udiff.Delete:
				d.add(roleRemoved, "- "+text)
			case udiff.Equal:
				d.add(roleDetail, "  "+text)
			}
		}
	}
	return d
}

func (d *diff) add(r role, line string) {
	if len(d.all) == 0 || d.all[len(d.all)-1].role != r {
		d.all = append(d.all, run{role: r})
	}
	last := &d.all[len(d.all)-1]
	last.lines = append(last.lines, line)
}

func (d diff) count(r role) (lines int) {
	for _, run := range d.all {
		if run.role == r {
			lines += len(run.lines)
		}
	}
	return lines
}

// runs shortens each run to about each lines, and stops after about total.
func (d diff) runs(each, total int) (runs []run) {
	left := 0
	for _, r := range d.all {
		if total <= 0 {
			left += len(r.lines)
			continue
		}
		r.lines = abridge(r.lines, each)
		runs, total = append(runs, r), total-len(r.lines)
	}
	if left > 0 {
		runs = append(runs, run{roleDetail, []string{fmt.Sprintf("… and %d more", left)}})
	}
	return runs
}
