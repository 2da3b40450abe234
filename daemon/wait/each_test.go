package wait_test

import (
	"fmt"
	"slices"
	"testing"

	"baton/daemon/wait"
)

func TestEachVisitsAllOnceAndReportsTheFirstFailure(t *testing.T) {
	for _, n := range []int{0, 1, 127, 128, 1001} {
		visits := make([]int, n)
		if err := wait.Each(n, func(i int) error { visits[i]++; return nil }); err != nil || !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
			t.Errorf("of %d: %v, visits %v", n, err, visits)
		}
	}
	err := wait.Each(1000, func(i int) error {
		if i%300 == 299 {
			return fmt.Errorf("at %d", i)
		}
		return nil
	})
	if fmt.Sprint(err) != "at 299" {
		t.Errorf("got %v, want the failure at 299", err)
	}
}
