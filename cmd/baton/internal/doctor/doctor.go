// Package doctor owns the checks of `baton doctor`: what is wrong with a machine,
// and what fixes it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"go/version"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A Verdict says how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning" // something is missing that not everybody needs
	Problem Verdict = "problem"
)

// A Check is one finding. All but those that are OK have a fix.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

const (
	minGit = "2.31"
	// maxSkew is well inside the hour for which an order is good.
	maxSkew = 5 * time.Minute
	// lowDisk is where a large chat no longer fits; at fullDisk none is taken.
	lowDisk  = 1 << 30
	fullDisk = 64 << 20
)

// Examine runs every check. It starts the daemon, each agent, and the link if the machine has joined.
// With notify it sends a notice.
func Examine(ctx context.Context, f fleet.Fleet, notify bool) []Check {
	checks := checkDaemon(ctx, f)
	checks = append(checks, checkGit(ctx))
	checks = append(checks, checkRelay(ctx, f)...)
	checks = append(checks, checkNotices(ctx, f, notify)...)
	return append(checks, checkDisk(f.Home.Dir))
}

func stale(name, theirs, ours string) Check {
	return Check{
		name, Problem, fmt.Sprintf("it runs version %s, and this baton is %s", theirs, ours),
		"run `baton stop` when no turn is running: the next command starts the new one",
	}
}

func checkDaemon(ctx context.Context, f fleet.Fleet) []Check {
	d, err := f.Reach(ctx, "")
	var status protocol.DaemonStatus
	if err == nil {
		defer d.Close()
		status, err = protocol.Status.Call(ctx, d, protocol.Empty{})
	}
	if err != nil {
		return []Check{{"daemon", Problem, err.Error(), "see " + f.Home.Daemon.Log}}
	}
	daemon := Check{"daemon", OK, fmt.Sprintf("process %d serves %s", status.PID, status.Socket), ""}
	if status.Version != f.Options.Version {
		daemon = stale("daemon", status.Version, f.Options.Version)
	}
	config := filepath.Join(status.Home, "config.json")
	switch {
	case status.ConfigError != "":
		return []Check{daemon, {"config", Problem, status.ConfigError, "correct the file: it is read again by the next command"}}
	case len(status.Harnesses) == 0:
		return []Check{daemon, {"agents", Problem, "none is on the daemon's PATH or in " + config,
			"install one, such as `npm install -g @agentclientprotocol/claude-agent-acp`, and run `baton stop` if that changed your PATH"}}
	}
	agents := make([]Check, len(status.Harnesses))
	var probing sync.WaitGroup
	for i, name := range status.Harnesses {
		probing.Go(func() {
			agents[i] = Check{"agent " + name, OK, "it starts, is signed in and opens a session", ""}
			if _, err := protocol.Probe.Call(ctx, d, protocol.ProbeParams{Harness: name, Fresh: true}); err != nil {
				_, text := protocol.SplitRefusal(err)
				agents[i] = Check{
					agents[i].Name, Problem, text, "install it and sign in with its own CLI, or correct its entry in " + config,
				}
			}
		})
	}
	probing.Wait()
	return append([]Check{daemon}, agents...)
}

var dottedNumber = regexp.MustCompile(`\d+\.\d+`)

func checkGit(ctx context.Context) Check {
	const fix = "install git " + minGit + " or later"
	out, err := exec.CommandContext(ctx, "git", "version").Output()
	if err != nil {
		return Check{"git", Warning, "it does not run, so chats move without their files: " + err.Error(), fix}
	}
	found := dottedNumber.FindString(string(out))
	if version.Compare("go"+found, "go"+minGit) < 0 { // the two number their releases alike
		return Check{"git", Problem, "version " + found + " is too old to carry a workspace", fix}
	}
	return Check{"git", OK, "version " + found, ""}
}

func checkRelay(ctx context.Context, f fleet.Fleet) []Check {
	if !link.Joined(f.Home) {
		return []Check{{
			"relay", Warning, "this machine has joined none, so chats cannot leave or arrive",
			"run `baton join URL` with a code from `baton invite` or `baton relay invite`",
		}}
	}
	l, err := f.Link(ctx)
	if err != nil {
		return []Check{{"link", Problem, err.Error(), "see " + f.Home.Link.Log}}
	}
	defer l.Close()
	_, unreachable := l.Machines(ctx)
	status, err := l.Status(ctx)
	err = errors.Join(unreachable, err)
	switch {
	case status.Version != "" && status.Version != f.Options.Version:
		return []Check{stale("link", status.Version, f.Options.Version)}
	case err != nil:
		return []Check{{
			"relay", Problem, err.Error(), "chats here are safe meanwhile, and the link keeps trying; " + f.Home.Link.Log + " has more",
		}}
	case status.Problem != "":
		return []Check{{"relay", Problem, status.Problem, "see `baton machines` on another machine"}}
	}
	return []Check{{"relay", OK, fmt.Sprintf("connected to %s as %s", status.Relay, status.Name), ""}, checkClock(ctx, l)}
}

func checkClock(ctx context.Context, l *link.Client) Check {
	const fix = "turn on network time, here and on the relay"
	switch skew, err := l.ClockSkew(ctx); {
	case err != nil:
		return Check{"clock", Warning, "cannot compare it with the relay's: " + err.Error(), fix}
	case skew.Abs() > maxSkew:
		return Check{
			"clock", Problem,
			fmt.Sprintf("it differs from the relay's by %v, and orders expire after an hour", skew.Abs().Round(time.Second)), fix,
		}
	}
	return Check{"clock", OK, "it agrees with the relay's", ""}
}

// checkNotices says nothing of a machine that sends none, unless it is asked to send one.
func checkNotices(ctx context.Context, f fleet.Fleet, send bool) []Check {
	var notices link.Notices
	socket, err := f.Home.Link.Dial(ctx)
	if send && err != nil {
		socket, err = f.Home.Connect(ctx, f.Home.Link)
	}
	if err == nil {
		l := link.NewClient(socket)
		defer l.Close()
		notices, err = l.Notices(ctx, send)
	}
	setting := `"notify" in ` + filepath.Join(f.Home.Dir, "config.json")
	switch {
	case !send && len(notices.Routes) == 0:
		return nil
	case err != nil:
		return []Check{{"notices", Problem, err.Error(), "see " + f.Home.Link.Log}}
	case len(notices.Routes) == 0:
		return []Check{{"notices", Problem, "they have nowhere to go", `give a "url" or a "command" to ` + setting}}
	case notices.Problem != "":
		return []Check{{"notices", Problem, notices.Problem, "correct " + setting + ", and run `baton doctor --notify`"}}
	case send:
		return []Check{{"notices", OK, "one was sent by " + notices.Ways(), ""}}
	}
	return []Check{{"notices", OK, "they go by " + notices.Ways() + ", and `baton doctor --notify` sends one", ""}}
}

func checkDisk(home string) Check {
	const fix = "free some space, or delete old chats with `baton rm`"
	free, err := durable.FreeSpace(home)
	if err != nil {
		return Check{"disk", Problem, home + ": " + err.Error(), "set BATON_HOME to a folder that you can write"}
	}
	detail := humanize.Bytes(uint64(free)) + " are free in " + home
	switch {
	case free < fullDisk:
		return Check{"disk", Problem, detail, fix}
	case free < lowDisk:
		return Check{"disk", Warning, detail, fix}
	}
	return Check{"disk", OK, detail, ""}
}
