//go:build slowdisk

package main

import "baton/cmd/internal/slowdisk"

// Only `baton-bench --slow-disk` builds with this tag.
func init() { slowdisk.Install() }
