// Baton moves a live coding-agent chat to another machine.
//
// This package is the command line: flags in, one call out, a file per command or
// family of them.
// The commands share these:
//
//	root.go      the tree of commands, and the run of one command line
//	app.go       how a command reaches the daemon, the link and other machines
//	help.go      the first screen of help
//	voice.go     all output; stdin.go has all input, and progress.go the line that shows moves
//	exit.go      errors, hints and exit codes
//	flags.go     the flags of several commands; complete.go has what Tab offers
//	internal/    the work that is more than a call: terminal, markup, wrapper, fleet, doctor, editor
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// releaseVersion is set by the linker in a release build.
var releaseVersion string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to end in good order; a second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:]))
}

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
