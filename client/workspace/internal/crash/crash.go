// Package crash marks the points between the steps of a restore, so that tests
// can stop one at each of them.
package crash

import "sync/atomic"

var hook atomic.Pointer[func()]

// Point is called between two steps. It does nothing outside tests.
func Point() {
	if f := hook.Load(); f != nil {
		(*f)()
	}
}

// During runs step, and calls f at its nth point. It affects the whole process.
func During(n int, step, f func()) {
	count := func() {
		if n--; n == 0 {
			f()
		}
	}
	hook.Store(&count)
	defer hook.Store(nil)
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
