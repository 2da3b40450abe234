package workspace

// A chat lands in a cloud machine's new clone with only its newest commits, and the rest follows.

import (
	"context"
	"crypto/rand"
	"io"
	"slices"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/history"
	"baton/client/workspace/internal/tree"
	"baton/daemon/wait"
)

func (h Host) books() history.Books { return history.Books{Dir: h.records("history")} }

// cutHistory decides where the history of the scanned part ends, and notes what is to follow.
func (s *scan) cutHistory(ctx context.Context) error {
	c, p := s.capture, s.part
	p.Awaits = c.from.Host.books().Awaited(s.at.repo)
	if c.layer == baseLayer && c.cut.ID == "" && p.Path == "" && c.have.New && c.from.HistoryFor != "" && p.Head != "" && p.Awaits == nil {
		commits, err := s.at.repo.ChooseCuts(ctx, p.Head, p.tips())
		if err != nil {
			return err
		} else if len(commits) > 0 {
			c.cut = history.Cut{ID: rand.Text(), Commits: commits}
		}
	}
	// The target keeps the cuts of an earlier capture, also if the history has arrived here since.
	inherited := c.base.at(p.Path).Awaits
	if c.cut.ID != "" && (p.Path == "" || p.Linked) {
		inherited = append(slices.Clone(inherited), c.cut)
	}
	for _, cut := range inherited {
		if !slices.ContainsFunc(p.Awaits, func(own history.Cut) bool { return own.ID == cut.ID }) {
			p.Awaits, p.Shallow = append(p.Awaits, cut), slices.Concat(p.Shallow, cut.Commits)
			s.have.Shallow = slices.Concat(s.have.Shallow, cut.Commits)
		}
	}
	return nil
}

// awaitHistory has a checkout wait for what its part came without, and returns a note if it lacks any.
func (h Host) awaitHistory(c checkout, p part) (notes []string, err error) {
	if err := h.books().Await(c.repo, p.Awaits); err != nil || p.Linked || h.books().Awaited(c.repo) == nil {
		return nil, err
	}
	return []string{"The older git history" + p.where() + " follows in the background, whenever the machine that has it is online. " +
		"Until `git rev-parse --is-shallow-repository` prints false, log, blame and merge-base see only the newest commits, " +
		"and the oldest of those must not be amended or rebased."}, nil
}

// wouldBeCut reports whether the arriving commits would make a checkout's repository shallow.
func wouldBeCut(ctx context.Context, c checkout, arriving *Repository) (bool, error) {
	found, err := c.repo.Present(ctx, "commit", arriving.Lacks)
	if err != nil || len(found) == len(arriving.Lacks) {
		return false, err
	}
	return c.repo.Whole(ctx)
}

// owesHistory reports whether a machine still waits for the history in a repository.
func (h Host) owesHistory(r *git.Repo) bool {
	return slices.ContainsFunc(h.books().Debts(), func(d history.Debt) bool { return d.PaidAt.IsZero() && tree.SameFile(d.Store, r.Common) })
}

// A Courier carries the history that moves have left out. Its methods may run at once.
type Courier struct {
	sender    history.Sender
	receiving wait.Mutex
}

// Courier returns a courier, of which a machine has one. It needs only h.Workspaces.
func (h Host) Courier() *Courier { return &Courier{sender: history.Sender{Books: h.books()}} }

// Owed returns the machines that history is due to, and whether any might ask for some, as
// one does to which the chat has gone on. Nothing more is owed to those that are gone.
func (c *Courier) Owed(gone func(machine string) bool) (machines []string, others bool) {
	debts := c.sender.Debts()
	for _, d := range debts {
		if d.PaidAt.IsZero() && (!gone(d.Machine) || c.sender.Pay(d) != nil) && !d.Resting() {
			machines = append(machines, d.Machine)
		}
	}
	return machines, len(debts) > 0
}

// Send gives a machine the history that it waits for, from where an earlier try ended.
// The other end of the connection that dial makes must go to [Courier.Receive].
func (c *Courier) Send(ctx context.Context, machine string, dial func() (io.ReadWriteCloser, error)) error {
	debts := c.sender.Debts() // first: a chat that lands later is not among the machine's asks
	conn, err := dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return c.sender.Send(ctx, conn, machine, debts)
}

// Receive takes history until the sender hangs up.
func (c *Courier) Receive(ctx context.Context, conn io.ReadWriter) error {
	c.receiving.Lock()
	defer c.receiving.Unlock()
	return c.sender.Receive(ctx, conn)
}
