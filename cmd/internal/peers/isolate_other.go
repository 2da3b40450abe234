//go:build !linux

package peers

import "context"

// Isolate starts nothing, because only Linux has network namespaces.
func Isolate(context.Context, []string) (started bool, err error) { return false, nil }

func checkIsolated() error { return errNotIsolated }
