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

	"baton/daemon/agent"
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
	holders, err := w.holders(w, ctx)
	holders = slices.DeleteFunc(holders, func(p process) bool { return slices.Contains(agent.EnvironOf(p.pid), ours) })
	if len(holders) == 0 {
		return err
	}
	switch p := holders[0]; {
	case p.pid == 0:
		return fmt.Errorf("%w: quit the %s that runs %s", ErrInUse, w.store.name, w.chat.ID)
	case slices.Contains(p.args, "--managed-daemon"):
		return fmt.Errorf("%w (process %d) keeps a chat for a minute after the last Codex that showed it has quit", ErrSharedServer, p.pid)
	default:
		return fmt.Errorf("%w: quit the %s that runs %s (process %d)", ErrInUse, w.store.name, w.chat.ID, p.pid)
	}
}

// claudeHolders reads the file that each running Claude Code keeps about itself.
// It does not hold the transcript open between writes.
func (w *Watch) claudeHolders(context.Context) (holders []process, err error) {
	files, err := glob(w.store.root, []string{"sessions", "*.json"})
	for _, rel := range files {
		data, readErr := readHead(filepath.Join(w.store.root, rel), headerSize)
		err = errors.Join(err, unlessAbsent(readErr))
		session := gjson.ParseBytes(data)
		if pid := int(session.Get("pid").Int()); session.Get("sessionId").Str == w.chat.ID && running(pid, session.Get("procStart").Str) {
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
	pid, err := openForWriting(ctx, append(files, lock))
	if pid == 0 && !locked(lock) {
		return nil, err
	}
	terminals, err := w.resumers(ctx)
	return append(terminals, process{pid, agent.ArgsOf(pid)}), err
}

func locked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// resumers returns the agent's own CLIs that use this store and were started
// with the chat's id. That is the only sign that Gemini and OpenCode give.
func (w *Watch) resumers(context.Context) (found []process, _ error) {
	for _, pid := range agent.Processes() {
		if args := agent.ArgsOf(pid); w.resumes(args) {
			if theirs, err := openFiles(w.family, agent.EnvironOf(pid)); err == nil && resolved(theirs.root) == resolved(w.store.root) {
				found = append(found, process{pid, args})
			}
		}
	}
	return found, nil
}

func (w *Watch) resumes(args []string) bool {
	if len(args) > 0 && slices.Contains([]string{"node", "bun"}, filepath.Base(args[0])) {
		script := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
		args = args[1+script:]
	}
	if len(args) == 0 || !strings.Contains(filepath.Base(args[0]), w.family) {
		return false
	}
	command := strings.Fields(w.store.resume) // such as "gemini --resume"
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
