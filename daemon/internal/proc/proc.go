// Package proc reads this machine's table of processes. A process can end at any
// moment, so one that is gone or hidden gives zero values, and no error.
package proc

import "slices"

// Info places a process among the others.
type Info struct {
	PID, Parent, Group, Session int
	Dead                        bool // it only waits to be reaped
	Stopped                     bool // as by Ctrl-Z
	started                     string
}

// All returns the live processes.
func All() []Info { return slices.DeleteFunc(WithDead(), func(p Info) bool { return p.Dead }) }

// Runs reports whether a process lives. Its start time, where both the caller
// and the system know it, tells it from a later one with the same pid.
func Runs(pid int, started string) bool {
	p, ok := Of(pid)
	return ok && !p.Dead && (started == "" || p.started == "" || p.started == started)
}

// Descendants returns the live processes under one, each after its parent.
func Descendants(pid int) []int {
	all, family := All(), []int{pid}
	for i := 0; i < len(family); i++ {
		for _, p := range all {
			if p.Parent == family[i] {
				family = append(family, p.PID)
			}
		}
	}
	return family[1:]
}

// Has reports whether a process has this entry in its environment.
func Has(pid int, entry string) bool { return slices.Contains(Environ(pid), entry) }

func isNUL(r rune) bool { return r == 0 }
