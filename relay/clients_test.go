package relay

import (
	"fmt"
	"testing"
)

func TestMachinesCannotMakeANodeKeepManySeries(t *testing.T) {
	c := &clients{versions: map[string]bool{}}
	for said, want := range map[string]string{
		"v1.2.0": "1.2.0", "1.2.0": "1.2.0", "v1.2.0-0.20270104-abcdef+dirty": "1.2.0", "dev": "other", "": "unknown", "1.2.0\n": "unknown",
	} {
		if got := c.series(versionOf(said)); got != want {
			t.Errorf("%q counts as %q; want %q", said, got, want)
		}
	}
	series := map[string]bool{}
	for i := range 1000 {
		series[c.series(fmt.Sprint("1.", i, ".0"))] = true
	}
	if len(series) != maxVersions+1 || !series["other"] {
		t.Errorf("1,000 versions make %d series", len(series))
	}
}
