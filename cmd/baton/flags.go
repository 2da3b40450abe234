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

const (
	personKeyFlag = "person-key-fd"
	personKeySize = 32
)

// readPersonKey reads the key that proves a command to be the person's, if it was given one.
func (a *app) readPersonKey(cmd *cobra.Command) error {
	if !cmd.Flags().Changed(personKeyFlag) {
		return nil
	}
	fd, _ := cmd.Flags().GetUint(personKeyFlag) // it is one
	f := os.NewFile(uintptr(fd), fmt.Sprint("descriptor ", fd))
	defer f.Close()                                                                 // no agent may inherit it
	line, _ := bufio.NewReader(io.LimitReader(f, 4*personKeySize)).ReadString('\n') // the key is judged by what was read
	key, err := hex.DecodeString(strings.TrimSpace(line))
	if err != nil || len(key) != personKeySize {
		return fmt.Errorf("--%s: descriptor %d must give a key of %d hex digits", personKeyFlag, fd, 2*personKeySize)
	}
	a.fleet.Options.PersonKey = key
	return nil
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
