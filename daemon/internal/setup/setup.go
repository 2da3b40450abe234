// Package setup runs the command that makes a folder ready for work, such as `npm ci`:
// once for all the chats that arrive there, and not again once it has succeeded.
//
//	setup.go   who runs a command, who waits for it, and what is kept of it
//	output.go  what it prints, in pieces for a chat's log
package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/harness"
	"baton/daemon/protocol"
)

// doneFormat is the command that last succeeded in a folder.
var doneFormat = durable.Format[protocol.Setup]{Name: "baton.setup", Version: 1}

// A Runner runs the set-up commands of one daemon. Its mutex is taken after a chat's.
type Runner struct {
	Harnesses *harness.Set

	mu   sync.Mutex
	jobs map[protocol.Setup]*job
}

// A job is one run of a command.
type job struct {
	stop   context.CancelCauseFunc
	done   chan struct{}
	output output
	report []string // set before done is closed
	users  int      // guarded by the runner's mutex
}

// ErrStopped ends a command for every chat that waits for it, if it is why a [Runner.Run]'s context ends.
var ErrStopped = errors.New("was stopped")

// Run runs a command in dir, or joins the chat that does, and gives show what it prints.
// It returns how that ended, in a sentence and with the last output of a failure. If ctx
// ends for another cause than [ErrStopped] it returns nil, and the command is ended
// unless another chat waits for it.
func (r *Runner) Run(ctx context.Context, s protocol.Setup, dir string, show func(text string)) (report []string) {
	j := r.join(s, dir)
	defer r.leave(s, j)
	for shown, ended := 0, false; !ended; {
		select {
		case <-ctx.Done():
			if !errors.Is(context.Cause(ctx), ErrStopped) {
				return nil
			}
			j.stop(ErrStopped)
			<-j.done
			ended = true
		case <-j.done:
			ended = true
		case <-time.After(showEvery):
		}
		var text string
		if text, shown = j.output.since(shown); text != "" {
			show(text)
		}
	}
	if rest := j.output.rest(); rest != "" {
		show(rest)
	}
	return j.report
}

func (r *Runner) join(s protocol.Setup, dir string) *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[s]
	if j == nil {
		j = &job{done: make(chan struct{})}
		var ctx context.Context
		ctx, j.stop = context.WithCancelCause(context.Background())
		go func() {
			defer close(j.done)
			j.report = r.run(ctx, s, dir, &j.output)
		}()
		if r.jobs == nil {
			r.jobs = map[protocol.Setup]*job{}
		}
		r.jobs[s] = j
	}
	j.users++
	return j
}

func (r *Runner) leave(s protocol.Setup, j *job) {
	r.mu.Lock()
	j.users--
	last := j.users == 0
	if last {
		delete(r.jobs, s)
	}
	r.mu.Unlock()
	if last {
		j.stop(nil)
		<-j.done
	}
}

func (r *Runner) run(ctx context.Context, s protocol.Setup, dir string, out *output) (report []string) {
	home, name := r.Harnesses.Home, "The set-up command `"+s.Command+"` "
	defer home.Lock("setup/" + s.Folder)()
	record := home.Path("setups", fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(s.Folder))))
	if done, _ := doneFormat.Load(record); done == s { // without a record it only runs again
		return []string{name + "has succeeded in this folder before, and was not run again."}
	}
	began := time.Now()
	err := durable.MkdirAll(filepath.Dir(record))
	if err == nil {
		err = durable.RemoveAll(record) // this command may undo what that one did
	}
	if err == nil {
		err = r.execute(ctx, s.Command, dir, out)
	}
	took := time.Since(began).Round(time.Second)
	switch late, isLate := errors.AsType[lateError](err); {
	case err == nil:
		home.Warn("cannot note that a folder is set up", doneFormat.Save(record, s))
		return []string{fmt.Sprintf("%ssucceeded in %v.", name, took)}
	case isLate:
		name += fmt.Sprintf(`was ended at its limit of %v, which "setupTimeout" in this machine's config.json sets.`, late.limit)
	case errors.Is(err, ErrStopped):
		name += fmt.Sprintf("was stopped by the person after %v.", took)
	default:
		name += fmt.Sprintf("failed: %v.", err)
	}
	if last := out.last(); last != "" {
		return []string{name, "Its last output: " + last}
	}
	return []string{name}
}

type lateError struct{ limit time.Duration }

func (e lateError) Error() string { return "took over " + e.limit.String() }

// shell holds the output open until the command has exited, wherever that sends its own.
const shell = `exec 2>&1 </dev/null; /bin/sh -c -- "$0"; exit $?`

// execute returns once the command and all that it started are gone. To the daemon it is an
// agent's command, since it runs the repository's scripts. It gets no harness's keys.
func (r *Runner) execute(ctx context.Context, command, dir string, out io.Writer) error {
	set := r.Harnesses
	cfg, err := set.Config()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, cfg.SetupTimeout, lateError{cfg.SetupTimeout})
	defer cancel()
	p, err := agent.Exec(agent.Command{
		Argv: []string{"/bin/sh", "-c", shell, command}, Dir: dir, Lock: set.AgentsLock,
		Env: append(agentstore.CleanEnv(set.Env), "PWD="+dir, set.AgentMark()),
	})
	if err != nil {
		return err
	}
	defer p.Close()
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		_, _ = io.Copy(out, p) // fails if a child outlives the command
	}()
	select {
	case <-printed:
		return p.Stop()
	case <-ctx.Done():
		exit := p.Stop()
		<-printed
		if exit == nil {
			return nil // it was just about to succeed
		}
		return context.Cause(ctx)
	}
}
