package relay_test

import (
	"fmt"
	"regexp"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func found(text, pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// matches checks a text, or an error's.
func matches(t *testing.T, got any, pattern string) {
	t.Helper()
	if !found(fmt.Sprint(got), pattern) {
		t.Errorf("got %q, want %q", fmt.Sprint(got), pattern)
	}
}

func errorOf[T any](_ T, err error) error { return err }
