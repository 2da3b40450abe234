package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/daemon/agenttest"
)

const agentsVar = "BATON_TEST_AGENTS"

// An agentBench is one run of `baton-bench agents`.
type agentBench struct {
	*bench
	path, against   string
	cases, families []string
	runs, turns     int
	sandboxed       bool
}

func newAgentBench(b *bench) *cobra.Command {
	a := &agentBench{bench: b}
	cmd := &cobra.Command{
		Use:   "agents",
		Short: "Time moves of real agents' chats, in a sandbox and against a stand-in model",
		Long:  "Time moves of real agents' chats. " + agentsVar + " names the folder that .ci/install-agents has filled.",
		Args:  cobra.NoArgs,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if a.sandboxed {
				agenttest.Sandbox()
			}
			return b.prepare(cmd.Context())
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(oneOf("--path", []string{"wan", "slow", "loopback"}, a.path),
				oneOf("--cases", []string{"standby", "cold"}, a.cases...), oneOf("--agents", agenttest.Families, a.families...))
			if err != nil {
				return err
			} else if !a.sandboxed {
				return a.enterSandbox(cmd.Context(), cmd.OutOrStdout())
			}
			return a.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&a.path, "path", "wan", "as for move")
	flags.StringVar(&a.against, "against", "", "another baton `PROGRAM`, which takes turns with this one")
	flags.StringSliceVar(&a.cases, "cases", []string{"standby", "cold"}, "standby, or cold (to a machine with no copy, and back)")
	flags.StringSliceVar(&a.families, "agents", agenttest.Families, "which agents")
	flags.IntVar(&a.turns, "turns", 3, "how long each chat is")
	flags.IntVar(&a.runs, "runs", 3, "runs of each")
	flags.BoolVar(&a.sandboxed, "sandboxed", false, "")
	flags.Lookup("sandboxed").Hidden = true
	return cmd
}

// The sandbox hides the home and /tmp, but for its working folder. That has these.
const (
	thisProgram  = "this"
	otherProgram = "other"
	sourceText   = "text"
)

// enterSandbox runs this command again, in the sandbox.
func (a *agentBench) enterSandbox(ctx context.Context, out io.Writer) error {
	agents := os.Getenv(agentsVar)
	if agents == "" {
		return fmt.Errorf("no agents: run `.ci/install-agents DIR`, and set %s=DIR", agentsVar)
	}
	agents, err := filepath.Abs(agents)
	self, selfErr := os.Executable()
	text, textErr := corpus.NewText(1)
	if err := errors.Join(err, selfErr, textErr); err != nil {
		return err
	}
	for name, program := range map[string]string{thisProgram: a.baton, otherProgram: a.against} {
		if program == "" {
			continue
		}
		if said, err := exec.CommandContext(ctx, "cp", program, filepath.Join(a.dir, name)).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
	}
	if err := os.WriteFile(filepath.Join(a.dir, sourceText), []byte(text.Code((a.turns+1)*printedBytes)), 0o600); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, append(os.Args[1:], "--sandboxed", "--baton", thisProgram)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = a.dir, append(os.Environ(), agentsVar+"="+agents), out, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd.Run()
}

func (a *agentBench) run(ctx context.Context, out io.Writer) error {
	programs := []string{thisProgram}
	if a.against != "" {
		programs = append(programs, otherProgram)
	}
	const row = "%-9s %-8s %-6s %8.2f %7.2f %7.2f %7.2f %8.1f %8d %8d %8d\n"
	fmt.Fprintf(out, "path %s, %d turns, medians of %d runs, in seconds\n", a.path, a.turns, a.runs)
	fmt.Fprintln(out, "agent     case     baton   request   floor  frozen    move  chat MB  sent KB  in turn  back KB")
	var logRatios []float64
	for _, family := range a.families {
		for _, name := range a.cases {
			runs := make([][]agentRun, len(programs))
			for i := range len(programs) * max(a.runs, 1) {
				p := i % len(programs)
				run, err := a.trip(ctx, programs[p], family, name == "standby")
				if err != nil {
					return fmt.Errorf("%s, %s, %s baton: %w", family, name, programs[p], err)
				}
				runs[p] = append(runs[p], run)
			}
			var requests []float64
			for p, of := range runs {
				seconds := func(f func(agentRun) time.Duration) float64 { return meter.Median(of, f).Seconds() }
				request := seconds(func(r agentRun) time.Duration { return r.request })
				fmt.Fprintf(out, row, family, name, programs[p], request, seconds(func(r agentRun) time.Duration { return r.floor }),
					seconds(func(r agentRun) time.Duration { return time.Duration(r.there.FrozenMs) * time.Millisecond }),
					seconds(func(r agentRun) time.Duration { return r.move }),
					megabytes(of[0].there.Bytes), of[0].there.WireBytes/1e3, of[0].inTurn/1e3, of[0].back.WireBytes/1e3)
				requests = append(requests, request)
			}
			if name == "standby" && len(requests) > 1 {
				logRatios = append(logRatios, math.Log(requests[1]/requests[0]))
			}
		}
	}
	if len(logRatios) > 0 {
		var mean float64
		for _, r := range logRatios {
			mean += r / float64(len(logRatios))
		}
		fmt.Fprintf(out, "with a standby, the request comes %.1f times as soon as the other's, in the geometric mean\n", math.Exp(mean))
	}
	return nil
}
