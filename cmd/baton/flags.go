package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"baton/daemon/protocol"
)

const personKeySize = 32

// takePersonKey gives cmd the flag that proves it to be the person's.
func (a *app) takePersonKey(cmd *cobra.Command) {
	const flag = "person-key-fd"
	fd := cmd.Flags().Uint(flag, 0, "read the person key, 64 hex digits, from file descriptor `N`")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed(flag) {
			return nil
		}
		f := os.NewFile(uintptr(*fd), fmt.Sprint("descriptor ", *fd))
		defer f.Close() // no agent may inherit it
		line, err := bufio.NewReader(io.LimitReader(f, 4*personKeySize)).ReadString('\n')
		if err != nil && line == "" {
			return fmt.Errorf("--%s: no key on descriptor %d: %w", flag, *fd, err)
		}
		key, err := hex.DecodeString(strings.TrimSpace(line))
		if err != nil || len(key) != personKeySize {
			return fmt.Errorf("--%s: the key must be %d hex digits", flag, 2*personKeySize)
		}
		a.fleet.Options.PersonKey = key
		return nil
	}
}

// takeMachine gives cmd a flag that names a machine.
func (a *app) takeMachine(cmd *cobra.Command, machine *string, flag, usage string) {
	cmd.Flags().StringVar(machine, flag, "", usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, a.completePlaces)) // only if it is there twice
}

// takeAgentOptions gives cmd the flags that choose a new chat's agent.
func (a *app) takeAgentOptions(cmd *cobra.Command, options *protocol.NewOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.Harness, "harness", "", "the `AGENT`: claude, codex, gemini, opencode, or one from config.json")
	flags.StringVar(&options.Model, "model", "", "the agent's `MODEL`")
	flags.StringVar((*string)(&options.Policy), "policy", "", "permission `POLICY`: "+strings.Join(protocol.Policies, ", "))
	cobra.CheckErr(errors.Join( // only if a flag above is misspelt
		cmd.RegisterFlagCompletionFunc("harness", a.fromDaemon(harnessNames)),
		cmd.RegisterFlagCompletionFunc("policy", oneOf(protocol.Policies...)),
	))
}

// checkFolderOn refuses a --cwd that has a meaning only on this machine.
func checkFolderOn(machine, cwd string) error {
	if cwd != "" && !filepath.IsAbs(cwd) && cwd != "~" && !strings.HasPrefix(cwd, "~/") {
		return usagef("--cwd is a folder on %s, so it must start with / or ~/", machine)
	}
	return nil
}
