package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
)

// enterSandbox is set when tests with real agents are built in.
var enterSandbox = func() {}

// TestMain puts the test binary on PATH as "baton". Under that name it is the real program.
func TestMain(m *testing.M) {
	enterSandbox()
	testscript.Main(m, map[string]func(){"baton": func() {
		releaseVersion = os.Getenv("TEST_VERSION") // as the linker would
		main()
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, scriptParams("testdata"))
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !cmd.Hidden && (cmd.Short == "" || cmd.Example == "") {
			t.Errorf("%s lacks a summary or an example", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRootCommand(new(app)))
}
