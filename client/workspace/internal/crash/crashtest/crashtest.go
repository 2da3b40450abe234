// Package crashtest stops a restore at the points that package crash marks.
package crashtest

import "baton/client/workspace/internal/crash"

// During runs step, and calls f at its nth point. It affects the whole process.
func During(n int, step, f func()) {
	count := func() {
		if n--; n == 0 {
			f()
		}
	}
	crash.Hook.Store(&count)
	defer crash.Hook.Store(nil)
	step()
}

// At runs step, and cuts it short at its nth point. It reports whether step got that far.
func At(n int, step func()) (crashed bool) {
	type stop struct{}
	defer func() {
		cause := recover()
		if _, crashed = cause.(stop); cause != nil && !crashed {
			panic(cause)
		}
	}()
	During(n, step, func() { panic(stop{}) })
	return false
}
