package agentstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"baton/daemon/internal/proc"
	"baton/daemon/protocol"
)

// ErrInUse is the error of [Watch.CheckAlone].
var ErrInUse = errors.New("another process has the chat open")

// ErrSharedServer is the [ErrInUse] that ends by itself, within a minute of the
// last Codex that showed the chat.
var ErrSharedServer = fmt.Errorf("%w: Codex's shared server", ErrInUse)

// A process is a running program. Its pid is 0 if it is out of sight, as in another container.
type process struct {
	pid  int
	args []string
}

// CheckAlone returns [ErrInUse], naming the process, if one has the chat open.
// Those with the entry ours in their environment do not count.
func (w *Watch) CheckAlone(ctx context.Context, ours string) error {
	holders, err := w.signs.holders(w, ctx)
	holders = slices.DeleteFunc(holders, func(p process) bool {
		// One that is exiting shows neither its environment nor its arguments.
		return isOurs(p.pid, ours) || p.pid != 0 && len(proc.Args(p.pid)) == 0
	})
	if len(holders) == 0 {
		return err
	}
	switch p := holders[0]; {
	case p.pid == 0:
		return fmt.Errorf("%w: quit the %s that runs %s", ErrInUse, w.store.layout.name, w.chat.ID)
	case slices.Contains(p.args, "--managed-daemon"):
		return fmt.Errorf("%w (process %d) keeps a chat for a minute after the last Codex that showed it has quit", ErrSharedServer, p.pid)
	default:
		return fmt.Errorf("%w: quit the %s that runs %s (process %d)", ErrInUse, w.store.layout.name, w.chat.ID, p.pid)
	}
}

// isOurs leaves out a wrapped UI, which has the agents' mark only to keep it from being the person.
func isOurs(pid int, mark string) bool { return proc.Has(pid, mark) && !proc.Has(pid, protocol.UIMark) }

// claudeHolders reads the file that each running Claude Code keeps about itself.
// It does not hold the transcript open between writes.
func (w *Watch) claudeHolders(context.Context) (holders []process, err error) {
	files, err := glob(w.store.root, []string{"sessions", "*.json"})
	for _, rel := range files {
		data, readErr := readHead(filepath.Join(w.store.root, rel), headerSize)
		err = errors.Join(err, unlessAbsent(readErr))
		session := gjson.ParseBytes(data)
		if pid := int(session.Get("pid").Int()); session.Get("sessionId").Str == w.chat.ID && proc.Runs(pid, session.Get("procStart").Str) {
			holders = append(holders, process{pid: pid})
		}
	}
	return holders, err
}

// codexHolders looks for the two signs of a Codex: every version keeps the
// rollout open, and newer ones hold a lock, which shows from other containers too.
// A terminal leaves both to the shared server, so one that names the chat comes first.
func (w *Watch) codexHolders(ctx context.Context) ([]process, error) {
	_, files, err := w.stat()
	if err != nil {
		return nil, err
	}
	lock := filepath.Join(w.store.root, "thread-writer-locks", w.chat.ID+".lock")
	files = append(files, lock)
	for i, file := range files {
		files[i] = resolved(file)
	}
	pid, err := proc.Writer(ctx, files)
	if pid == 0 && !locked(lock) {
		return nil, err
	}
	terminals, err := w.resumers(ctx)
	return append(terminals, process{pid, proc.Args(pid)}), err
}

func locked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// resumers returns the agent's own CLIs that were started with the chat's id.
func (w *Watch) resumers(context.Context) ([]process, error) {
	return slices.DeleteFunc(w.programs(), func(p process) bool { return !w.resumes(p.args) }), nil
}

// CheckNoWriter is [Watch.CheckAlone] for Gemini and OpenCode, which give no sign
// of a chat that was begun or picked inside them. One that runs in the chat's
// folder counts if a turn after the mark was taken in its lifetime.
func (w *Watch) CheckNoWriter(ctx context.Context, ours string, read Mark) error {
	if !w.signs.silent {
		return nil
	}
	now, others, err := w.Since(read, 0)
	if !others {
		return err
	}
	for _, p := range w.programs() {
		folder, started := proc.WhereAndSince(p.pid)
		written := slices.ContainsFunc(now.Files, func(f fileMark) bool { return f.Modified >= started.UnixNano() })
		if !written || resolved(folder) != resolved(w.chat.Cwd) || isOurs(p.pid, ours) {
			continue
		}
		if wrote, err := w.Confirm(ctx, Mark{At: max(read.At, started.UnixMilli())}); err != nil {
			return err
		} else if wrote {
			return fmt.Errorf("%w, it seems: quit the %s in its folder (process %d)", ErrInUse, w.store.layout.name, p.pid)
		}
	}
	return nil
}

// programs returns the processes of the agent that use this store, with their
// arguments from its own name on.
func (w *Watch) programs() (found []process) {
	for _, p := range proc.All() {
		pid, args := p.PID, proc.Args(p.PID)
		if len(args) > 0 && slices.Contains([]string{"node", "bun"}, filepath.Base(args[0])) {
			args = args[1+slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }):]
		}
		if len(args) == 0 || !strings.Contains(filepath.Base(args[0]), w.family) {
			continue
		}
		if theirs, err := openFiles(w.family, proc.Environ(pid)); err == nil && resolved(theirs.root) == resolved(w.store.root) {
			found = append(found, process{pid, args})
		}
	}
	return found
}

func (w *Watch) resumes(args []string) bool {
	command := strings.Fields(w.store.layout.resume) // such as "gemini --resume"
	flag := command[len(command)-1]
	for i, arg := range args[1:] {
		name, value, joined := strings.Cut(arg, "=")
		if !joined {
			name, value = args[i], arg
		}
		if value == w.chat.ID && (name == flag || name == flag[1:3]) { // or its short form
			return true
		}
	}
	return false
}
