//go:build tools

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestGitCryptAndLFSScripts(t *testing.T) {
	testscript.Run(t, checkoutParams("testdata/filters", "git-crypt", "git-lfs"))
}
