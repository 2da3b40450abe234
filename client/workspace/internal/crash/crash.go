// Package crash marks the points between the steps of a restore, so that tests
// can stop one at each of them.
package crash

import "sync/atomic"

// Hook is called at each point. Only tests set it.
var Hook atomic.Pointer[func()]

// Point is called between two steps.
func Point() {
	if f := Hook.Load(); f != nil {
		(*f)()
	}
}
