// Package history sends the older commits of a repository after a chat that has left without them.
//
// The source keeps a [Debt], and each repository that lacks the commits a want. Both
// name the same [Cut], whose id is a secret that travels only with the chat. So a
// machine gets no commit that it would not have got with the chat itself.
//
//	history.go   the records
//	send.go, receive.go   the two ends of a connection
package history

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

const (
	// paidTime is how long a debt is kept once it is paid, for the machines to which the chat went on meanwhile.
	paidTime = 30 * 24 * time.Hour
	// After git has failed on a history, the next try waits for firstRest, and each later one twice
	// as long. The last comes after about three weeks.
	firstRest, maxFailures = time.Minute, 16
)

// A Cut is where a move has left a history off.
type Cut struct {
	ID      string   `json:"id"`
	Commits []string `json:"commits"` // which travelled without their parents
}

// A Debt is a history that this machine has yet to send.
type Debt struct {
	Cut
	Store    string    `json:"store"`   // the git folder that has it
	Machine  string    `json:"machine"` // that the chat went to
	PaidAt   time.Time `json:"paidAt,omitzero"`
	Failures int       `json:"failures,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
}

// Resting reports whether it is too soon for another try.
func (d Debt) Resting() bool {
	return d.Failures > 0 && time.Since(d.FailedAt) < firstRest<<(d.Failures-1)
}

// A Want is a history that a repository here waits for.
type Want struct {
	Cut
	Store string `json:"store"`
}

// The stored formats.
var (
	DebtFormat = durable.Format[Debt]{Name: "baton.workspace.debt", Version: 1}
	WantFormat = durable.Format[Want]{Name: "baton.workspace.want", Version: 1}
)

// Books are a machine's debts and wants. Each is a record, with a pack beside it while that travels.
type Books struct{ Dir string }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(git.Lines("", parts)))
	return hex.EncodeToString(sum[:12])
}

func (b Books) debtFile(d Debt) string { return filepath.Join(b.Dir, digest(d.ID)+".debt") }
func (b Books) wantFile(w Want) string { return filepath.Join(b.Dir, digest(w.ID, w.Store)+".want") }

func (b Books) glob(pattern string) (paths []string) {
	names, _ := fs.Glob(os.DirFS(b.Dir), pattern) // most machines have none
	for _, name := range names {
		paths = append(paths, filepath.Join(b.Dir, name))
	}
	return paths
}

// packs returns the packs beside a record.
func (b Books) packs(record string) []string { return b.glob(filepath.Base(record) + "-*") }

func (b Books) removePacks(record string) (err error) {
	for _, pack := range b.packs(record) {
		err = errors.Join(err, os.RemoveAll(pack))
	}
	return err
}

func (b Books) remove(record string) error {
	return errors.Join(b.removePacks(record), os.RemoveAll(record))
}

// add stores a record, unless it is there.
func add[T any](f durable.Format[T], file string, record T) error {
	if tree.Exists(file) {
		return nil
	} else if err := durable.MkdirAll(filepath.Dir(file)); err != nil {
		return err
	}
	return f.Save(file, record)
}

// Owe records a debt. It may be repeated.
func (b Books) Owe(d Debt) error { return add(DebtFormat, b.debtFile(d), d) }

// Debts returns the debts, and drops those that have long been paid or have been given up.
func (b Books) Debts() (debts []Debt) {
	for _, file := range b.glob("*.debt") {
		switch d, err := DebtFormat.Load(file); {
		case err != nil: // a later version's
		case d.Failures >= maxFailures, !d.PaidAt.IsZero() && time.Since(d.PaidAt) > paidTime:
			_ = b.remove(file) // or the next time
		default:
			debts = append(debts, d)
		}
	}
	return debts
}

// Pay notes that a debt's machine needs nothing more.
func (b Books) Pay(d Debt) error {
	if !d.PaidAt.IsZero() {
		return nil
	}
	d.PaidAt = time.Now()
	return errors.Join(DebtFormat.Save(b.debtFile(d), d), b.removePacks(b.debtFile(d)))
}

// Await records that a repository waits for the history below those of cuts at which it ends.
func (b Books) Await(r *git.Repo, cuts []Cut) (err error) {
	for _, cut := range cuts {
		for _, earlier := range b.Awaited(r) { // as of another chat that came at the same time
			cut.Commits = git.Without(cut.Commits, earlier.Commits)
		}
		if w, lacking := (Want{Cut: cut, Store: r.Common}).open(); lacking {
			err = errors.Join(err, add(WantFormat, b.wantFile(w), w))
		}
	}
	return err
}

// Awaited returns the cuts below which a repository waits for its history.
func (b Books) Awaited(r *git.Repo) (cuts []Cut) {
	if shallow, _ := r.Shallow(); len(shallow) == 0 {
		return nil
	}
	for _, w := range b.wants() {
		if tree.SameFile(w.Store, r.Common) {
			cuts = append(cuts, w.Cut)
		}
	}
	return cuts
}

// open narrows a want to the commits at which its repository still ends. A git fetch may have brought the rest.
func (w Want) open() (_ Want, lacking bool) {
	shallow, err := git.Store(w.Store).Shallow()
	if err == nil {
		w.Commits = slices.DeleteFunc(slices.Clone(w.Commits), func(id string) bool { return !slices.Contains(shallow, id) })
	}
	return w, len(w.Commits) > 0
}

// wants returns the wants, and drops those that are met.
func (b Books) wants() (wants []Want) {
	for _, file := range b.glob("*.want") {
		w, err := WantFormat.Load(file)
		if err != nil { // a later version's
			continue
		}
		if w, lacking := w.open(); lacking {
			wants = append(wants, w)
		} else {
			_ = b.remove(file) // or the next time
		}
	}
	return wants
}
