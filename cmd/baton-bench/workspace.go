package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/peers"
	"baton/cmd/internal/rig"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// A workspaceBench is one run of `baton-bench workspace`.
type workspaceBench struct {
	moveBench
	repo      string
	fileBytes int64

	rows    [][2]string // a case and a tool, in the order of their first runs
	stored  int64       // the most that the unchanged file added to the disks of both machines and the relay
	results map[[2]string][]moveRun
}

// untilWhole waits, in a clone, for its history.
const untilWhole = "while test -e .git/shallow; do sleep 0.05; done"

func newWorkspaceBench(b *bench) *cobra.Command {
	w := &workspaceBench{moveBench: moveBench{bench: b}, results: map[[2]string][]moveRun{}}
	cases, tools := []string{"first", "file"}, []string{"pipe", "clone", "rsync"}
	cmd := &cobra.Command{
		Use:   "workspace --repo DIR",
		Short: "Time moves of a real repository between a laptop and a cloud machine",
		Long: `The case "first" is the first move, beside tar and zstd of the tip over an open ssh
connection, and git clone --depth 1 over a new one. Its row "history" goes on until the
clone is whole. The case "file" moves a large untracked file that has travelled before,
beside rsync: unchanged, with 100 KB appended, and with 100 KB inserted.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			w.repo, err = filepath.Abs(w.repo)
			err = errors.Join(err, oneOf("--path", slices.Sorted(maps.Keys(benchPaths)), w.path), oneOf("--cases", cases, w.cases...), oneOf("--peers", tools, w.tools...))
			if err != nil {
				return err
			} else if len(w.tools) > 0 {
				if started, err := peers.Isolate(cmd.Context(), append(os.Args[1:], "--baton", b.baton)); started || err != nil {
					return err
				}
			}
			w.out = cmd.OutOrStdout()
			return w.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&w.repo, "repo", "", "a git repository, which is cloned and left as it is")
	flags.StringVar(&w.path, "path", "wan", "wan (40 ms, 50 Mbit/s), slow (200 ms, 5 Mbit/s) or loopback")
	flags.StringSliceVar(&w.cases, "cases", cases, "the cases to run")
	flags.StringSliceVar(&w.tools, "peers", tools, "the peers to run beside Baton")
	flags.IntVar(&w.runs, "runs", 5, "runs of each tool in each case")
	flags.Int64Var(&w.fileBytes, "bytes", 500e6, "the size of the untracked file")
	_ = cmd.MarkFlagRequired("repo") // it exists
	return cmd
}

func (w *workspaceBench) run(ctx context.Context) (err error) {
	shape := benchPaths[w.path]
	if w.machines, err = startMachinePair(ctx, w.baton, filepath.Join(w.dir, "rig"), shape.Leg()); err != nil {
		return err
	}
	defer w.machines.close()
	address, err := w.machines.line.Proxy("127.0.0.1:0", w.machines.Address)
	if err != nil {
		return err
	} else if w.machines.desktop, err = w.machines.Add(ctx, rig.Spec{Name: "server", Cloud: true, URL: "http://" + address}); err != nil {
		return err
	}
	w.peers = map[string]*peers.Peer{}
	for _, name := range w.tools {
		if w.peers[name], err = peers.Start(ctx, name, filepath.Join(w.dir, name), shape); err != nil {
			fmt.Fprintf(w.out, "%s is not run: %v\n", name, err)
			continue
		}
		defer w.peers[name].Close()
	}
	text, err := corpus.NewText(1)
	if err != nil {
		return err
	}
	chat, err := corpus.Write(filepath.Join(w.dir, "chat"), smallChat, text, "scripted", project(w.machines.laptop))
	for run := 0; run < max(w.runs, 1) && err == nil; run++ {
		err = w.runOnce(ctx, &trip{chat: chat, from: w.machines.laptop, to: w.machines.desktop})
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(w.out, "path %s, %s, medians of %d runs\n", w.path, filepath.Base(w.repo), w.runs)
	fmt.Fprintf(w.out, moveRow, "case", "tool", "seconds", "least", "most", "x baton", "CPU s", "peak MB", "wire KB", "frozen ms")
	for _, row := range w.rows {
		w.print(row[0], row[1], w.results[row], w.results[[2]string{row[0], "baton"}])
	}
	if w.stored > 0 {
		fmt.Fprintf(w.out, "after the unchanged file's return, the machines and the relay store %d MB more than before it was made\n", w.stored/1e6)
	}
	return nil
}

func (w *workspaceBench) note(name, tool string, run moveRun) {
	row := [2]string{name, tool}
	if w.results[row] == nil {
		w.rows = append(w.rows, row)
	}
	w.results[row] = append(w.results[row], run)
}

func (w *workspaceBench) runOnce(ctx context.Context, t *trip) (err error) {
	defer func() { err = errors.Join(err, t.clear(ctx)) }()
	if err := t.begin(ctx); err != nil {
		return err
	} else if err := errors.Join(git(ctx, t.from, "clone", "--quiet", w.repo, "."), os.Remove(project(t.to))); err != nil {
		return err
	}
	// Until its index is a second newer than its files, git reads all of a checkout for each status.
	if wait.For(ctx, time.Second) {
		err = git(ctx, t.from, "status")
	}
	if err == nil && slices.Contains(w.cases, "first") {
		err = w.timeFirst(ctx, t)
	}
	if err == nil && slices.Contains(w.cases, "file") {
		err = w.timeFile(ctx, t)
	}
	return err
}

// hop times the chat's move, and turns the trip around. Then is a command that goes on the clock
// afterwards, in the chat's new folder, and all is the two together.
func (w *workspaceBench) hop(ctx context.Context, t *trip, then string) (run, all moveRun, err error) {
	check, err := t.checker(ctx)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return run, all, err
	}
	p, report, stdout := w.machines, move.Report{}, new(bytes.Buffer)
	cmd := p.laptop.Command(ctx, p.Baton, "move", t.chat.ID, "--to", t.to.Name, "--json")
	cmd.Stdout = stdout
	p.line.Reshape(p.leg)
	run, err = p.measure(cmd)
	if err = errors.Join(err, json.Unmarshal(stdout.Bytes(), &report)); err != nil {
		return run, all, err
	}
	run.frozen = time.Duration(report.FrozenMs) * time.Millisecond
	if then != "" {
		bounded, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		cmd = t.to.Command(bounded, "sh", "-c", then)
		cmd.Dir = report.Cwd
		p.line.Reshape(p.leg)
		all, err = p.measure(cmd)
		all.Wall, all.CPU, all.Peak, all.wire = all.Wall+run.Wall, all.CPU+run.CPU, max(all.Peak, run.Peak), all.wire+run.wire
	}
	err = errors.Join(err, check())
	t.from, t.to = t.to, t.from
	return run, all, err
}

func (w *workspaceBench) timeFirst(ctx context.Context, t *trip) error {
	tip, copied := filepath.Join(w.dir, "tip"), filepath.Join(w.dir, "copy")
	defer os.RemoveAll(tip)
	source := project(t.from)
	if err := git(ctx, t.from, "checkout-index", "--all", "--prefix="+tip+"/"); err != nil {
		return err
	}
	run, all, err := w.hop(ctx, t, untilWhole)
	if err != nil {
		return err
	}
	w.note("first", "baton", run)
	there, err := t.placesOn(ctx, t.from)
	err = errors.Join(err, t.from.Git(ctx, there.work, "rev-list", "--objects", "--quiet", "HEAD"))
	for _, peer := range [][2]string{{"pipe", tip}, {"clone", source}} {
		err = errors.Join(err, os.Mkdir(copied, durable.DirMode), w.timeCopy(ctx, "first", peer[0], peers.Job{From: peer[1], To: copied}), os.RemoveAll(copied))
	}
	w.note("history", "baton", all)
	return err
}

func (w *workspaceBench) timeCopy(ctx context.Context, name, tool string, job peers.Job) error {
	peer := w.peers[tool]
	if peer == nil {
		return nil
	}
	sent, err := fingerprint(job.From)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return err
	}
	run, before := moveRun{}, peer.Line.Sent()
	if run.Usage, err = peer.Copy(ctx, job); err != nil {
		return err
	}
	run.wire = peer.Line.Sent() - before
	w.note(name, tool, run)
	return sent.arrivedIn(filepath.Join(job.To, filepath.Base(job.From)))
}

// timeFile sends the file for the first time off the clock. After that the chat goes back and forth.
func (w *workspaceBench) timeFile(ctx context.Context, t *trip) error {
	const name, rest = "data.bin", 3 * time.Second
	copied := filepath.Join(w.dir, "copy")
	defer os.RemoveAll(copied)
	withoutFile := durable.TreeSize(w.machines.Dir)
	here, err := t.placesOn(ctx, t.from)
	if err != nil {
		return err
	} else if err := writeNoise(filepath.Join(here.work, name), w.fileBytes, nil); err != nil {
		return err
	} else if _, err := w.machines.laptop.Run(ctx, "move", t.chat.ID, "--to", t.to.Name); err != nil {
		return err
	}
	t.from, t.to = t.to, t.from
	if here, err = t.placesOn(ctx, t.from); err != nil {
		return err
	} else if err := t.from.Command(ctx, "sh", "-c", `cd "$1" && `+untilWhole, "sh", here.work).Run(); err != nil { // or rsync would copy the history
		return err
	}
	var inserts []int64
	for _, step := range []struct {
		name string
		at   int64 // where bytes are inserted
	}{{"unchanged", -1}, {"append", w.fileBytes}, {"insert", w.fileBytes / 2}} {
		if here, err = t.placesOn(ctx, t.from); err != nil {
			return err
		} else if err := errors.Join(os.RemoveAll(copied), os.Mkdir(copied, durable.DirMode), exec.CommandContext(ctx, "cp", "-Rp", here.work, copied).Run()); err != nil {
			return err
		}
		if step.at >= 0 {
			inserts = append(inserts, step.at)
			err = writeNoise(filepath.Join(here.work, name), w.fileBytes, inserts)
		}
		if err != nil || !wait.For(ctx, rest) { // as a person would, and a cloud machine's standby catches up
			return errors.Join(err, ctx.Err())
		} else if err := w.timeCopy(ctx, step.name, "rsync", peers.Job{From: here.work, To: copied}); err != nil {
			return err
		}
		run, _, err := w.hop(ctx, t, "")
		if w.note(step.name, "baton", run); err != nil {
			return err
		} else if step.at < 0 && wait.For(ctx, rest) {
			w.stored = max(w.stored, durable.TreeSize(w.machines.Dir)-withoutFile)
		}
	}
	return nil
}

// writeNoise writes the same bytes every time, which do not compress, with 100 KB more at each of inserts.
func writeNoise(path string, size int64, inserts []int64) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	noise, done := rand.NewChaCha8([32]byte{}), int64(0)
	var parts []io.Reader
	for _, at := range slices.Sorted(slices.Values(inserts)) {
		parts = append(parts, io.LimitReader(noise, at-done), io.LimitReader(rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%32d", at))), turnBytes))
		done = at
	}
	_, err = io.Copy(f, io.MultiReader(append(parts, io.LimitReader(noise, size-done))...))
	return errors.Join(err, f.Close())
}
