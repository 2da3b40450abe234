package wait

import (
	"cmp"
	"runtime"
	"sync"
)

// Each calls do for 0 to n-1, and returns the error of the lowest that fails. It is for
// a few system calls on each of many files, which it spreads over the cores.
func Each(n int, do func(i int) error) error {
	const leastShare, mostWorkers = 64, 8
	workers := max(min(n/leastShare, runtime.GOMAXPROCS(0), mostWorkers), 1)
	errs := make([]error, workers)
	work := func(w int) {
		for i := n * w / workers; i < n*(w+1)/workers && errs[w] == nil; i++ {
			errs[w] = do(i)
		}
	}
	var others sync.WaitGroup
	for w := 1; w < workers; w++ {
		others.Go(func() { work(w) })
	}
	work(0)
	others.Wait()
	return cmp.Or(errs...)
}
