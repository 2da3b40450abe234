package person

import "context"

// AdoptOrphans does nothing on macOS, which has no subreaper.
func AdoptOrphans() (reap func(context.Context), err error) {
	return func(context.Context) {}, nil
}
