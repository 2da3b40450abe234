package state

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// The stored formats.
var (
	RecordFormat = durable.Format[Record]{Name: "baton.workspace.ledger", Version: 1}
	StateFormat  = durable.Format[State]{Name: "baton.workspace.state", Version: 1}
)

// A ledger keeps the newest state that each chat left with and that each other
// checkout sent, up to maxKept, and in any case the last alwaysKept.
const (
	alwaysKept = 3
	maxKept    = 64
)

// A Ledger is what Baton remembers of one checkout. It is a folder with a record
// and a file for each kept state. Whoever changes it holds the checkout's lock.
type Ledger struct {
	Record
	Dir string
}

// A Record is the small part of a ledger.
type Record struct {
	Top      string  `json:"top"`
	Checkout string  `json:"checkout"` // its name in the ids of its states
	Descent  Descent `json:"descent,omitempty"`
	Kept     []Kept  `json:"kept,omitempty"` // oldest first
	Apart    []Apart `json:"apart,omitempty"`
	On       Line    `json:"on,omitzero"` // at the last capture or arrival
	// Left is the state with which a chat has landed elsewhere, unless one has arrived since.
	Left      ID          `json:"left,omitzero"`
	Visited   bool        `json:"visited,omitempty"`   // its first state came from another checkout
	StandsFor string      `json:"standsFor,omitempty"` // the checkout that could not take the chat for which Baton made this one
	Nested    []tree.Path `json:"nested,omitempty"`    // the repositories inside it
}

// A Line pairs a state's line with the branch, by its name here, that carries it on.
type Line struct {
	ID     string `json:"id"`
	Branch string `json:"branch,omitempty"`
}

// A Kept is a state that a ledger can load.
type Kept struct {
	ID     ID     `json:"id"`
	Chat   string `json:"chat,omitempty"` // that was to leave with it; "" if it arrived
	Digest string `json:"digest"`
}

// An Apart is a path at which a checkout does not descend from what arrived,
// since the arriving version was not put in place.
type Apart struct {
	Path tree.Path `json:"path"`
	// Held means that it waits for the person's consent. That ends when the path no longer holds Disk.
	Held bool       `json:"held,omitempty"`
	Disk tree.Entry `json:"disk,omitzero"`
}

func recordFile(dir string) string { return filepath.Join(dir, "ledger.json") }

// Open returns the ledger in dir, which is blank if there is none.
func Open(dir, top string) (*Ledger, error) {
	record, err := RecordFormat.Load(recordFile(dir))
	if errors.Is(err, os.ErrNotExist) {
		record, err = Record{Checkout: rand.Text()}, nil
	}
	record.Top = top
	return &Ledger{record, dir}, err
}

// All returns the ledgers in the folders of root that can be read.
func All(root string) (ledgers []*Ledger) {
	dirs, _ := os.ReadDir(root) // missing until the first move
	for _, dir := range dirs {
		path := filepath.Join(root, dir.Name())
		if record, err := RecordFormat.Load(recordFile(path)); err == nil {
			ledgers = append(ledgers, &Ledger{record, path})
		}
	}
	return ledgers
}

func (l *Ledger) stateFile(k Kept) string { return filepath.Join(l.Dir, k.Digest+".state") }

// Shared returns the id of the newest kept state that d descends from too.
func (l *Ledger) Shared(d Descent) (newest ID) {
	for _, k := range l.Kept {
		if d.Covers(k.ID) && k.ID.Time > newest.Time {
			newest = k.ID
		}
	}
	return newest
}

// Find returns the entry of a kept state, which is blank for any other.
func (l *Ledger) Find(id ID) Kept {
	if i := slices.IndexFunc(l.Kept, func(k Kept) bool { return k.ID == id }); i >= 0 {
		return l.Kept[i]
	}
	return Kept{}
}

// Load returns a kept state, or nil.
func (l *Ledger) Load(id ID) (*Named, error) {
	if l.Find(id) == (Kept{}) {
		return nil, nil
	}
	s, err := StateFormat.Load(l.stateFile(l.Find(id)))
	return &Named{s, id}, err
}

// Lent reports whether what descends from d is the copy of the checkout's work
// that counts, because a chat took it along.
func (l *Ledger) Lent(chat string, d Descent) bool {
	return d.Covers(l.Left) || slices.ContainsFunc(l.Kept, func(k Kept) bool { return chat != "" && k.Chat == chat && d.Covers(k.ID) })
}

// Carried returns the paths that the checkout's next state must account for:
// those of its last one, and of all that has arrived since.
func (l *Ledger) Carried() (tree.Set, error) {
	carried := tree.Set{}
	for _, k := range slices.Backward(l.Kept) {
		s, err := StateFormat.Load(l.stateFile(k))
		if err != nil {
			return nil, err
		}
		for _, c := range s.Changes {
			carried[c.Path] = carried[c.Path] || c.Work.Exists()
		}
		maps.Copy(carried, tree.SetOf(s.Unknown))
		if k.Chat != "" {
			break
		}
	}
	maps.DeleteFunc(carried, func(_ tree.Path, exists bool) bool { return !exists })
	return carried, nil
}

// Brought returns the ids of the versions of each ignored file that have come from other checkouts.
func (l *Ledger) Brought() (map[tree.Path][]string, error) {
	versions := map[tree.Path][]string{}
	for _, k := range l.Kept {
		if k.Chat != "" {
			continue
		}
		s, err := StateFormat.Load(l.stateFile(k))
		if err != nil {
			return nil, err
		}
		for _, c := range s.Changes {
			if c.Ignored {
				versions[c.Path] = append(versions[c.Path], cmp.Or(c.Raw, c.Work.ID))
			}
		}
	}
	return versions, nil
}

// LineOf returns the line for a capture on a branch, which is new if the checkout has been switched.
func (l *Ledger) LineOf(branch string) string {
	if l.On.ID == "" || l.On.Branch != branch {
		l.On = Line{rand.Text(), branch}
	}
	return l.On.ID
}

// Captured gives the checkout a new state, with which a chat is about to leave.
func (l *Ledger) Captured(chat string, s State) (ID, error) {
	id := ID{l.Checkout, time.Now().UnixMicro()}
	for _, earlier := range l.Descent {
		id.Time = max(id.Time, earlier+1)
	}
	l.Descent = l.Descent.join(Descent{id.Checkout: id.Time})
	return id, l.keep(Kept{ID: id, Chat: chat}, s)
}

// Landed notes that the chat which left with a state has landed.
func (l *Ledger) Landed(id ID) error {
	for _, k := range slices.Backward(l.Kept) {
		if k.Chat == "" {
			break
		} else if k.ID == id && id.Time > l.Left.Time {
			l.Left = id
			return RecordFormat.SaveAt(durable.Cached, recordFile(l.Dir), l.Record)
		}
	}
	return nil
}

// An Arrival is what a restore means for a checkout's ledger.
type Arrival struct {
	Named
	Descent   Descent     `json:"descent,omitempty"`
	Apart     []Apart     `json:"apart,omitempty"` // all of the checkout's, from now on
	On        Line        `json:"on,omitzero"`     // unless the checkout stays on another branch
	StandsFor string      `json:"standsFor,omitempty"`
	Nested    []tree.Path `json:"nested,omitempty"`
}

// Arrived records an arrival once its chat has landed. It may be repeated.
func (l *Ledger) Arrived(a Arrival) error {
	old := l.Descent.Covers(a.ID)
	l.Visited = l.Visited || len(l.Kept) == 0
	l.Descent, l.Apart, l.Left, l.Nested = l.Descent.join(a.Descent), a.Apart, ID{}, a.Nested
	l.On, l.StandsFor = cmp.Or(a.On, l.On), cmp.Or(a.StandsFor, l.StandsFor)
	if old { // a sibling has brought a later state of that checkout
		return RecordFormat.Save(recordFile(l.Dir), l.Record)
	}
	return l.keep(Kept{ID: a.ID}, a.State)
}

// Forget makes the checkout descend from nothing.
func (l *Ledger) Forget() error { return durable.RemoveAll(l.Dir) }

// keep saves the ledger with one more state, and drops those that it no longer needs.
func (l *Ledger) keep(newest Kept, s State) error {
	data, err := StateFormat.Marshal(s)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(data)
	newest.Digest = hex.EncodeToString(digest[:12])
	before := l.Kept
	l.Kept = l.trim(append(slices.Clone(before), newest))
	if err := durable.Cached.MkdirAll(l.Dir); err != nil {
		return err
	}
	if !tree.Exists(l.stateFile(newest)) {
		if err := durable.Cached.WriteFile(l.stateFile(newest), data); err != nil {
			return err
		}
	}
	if err := RecordFormat.SaveAt(durable.Ordered, recordFile(l.Dir), l.Record); err != nil {
		return err
	}
	for _, k := range before {
		if !slices.ContainsFunc(l.Kept, func(kept Kept) bool { return kept.Digest == k.Digest }) {
			err = errors.Join(err, os.RemoveAll(l.stateFile(k)), os.RemoveAll(l.contentDir(k)))
		}
	}
	return err
}

func (l *Ledger) trim(all []Kept) (kept []Kept) {
	seen := map[[2]string]bool{}
	for _, k := range slices.Backward(all) {
		origin := [2]string{k.ID.Checkout, k.Chat}
		if len(kept) < alwaysKept || len(kept) < maxKept && (!seen[origin] || k.ID == l.Left) {
			kept = append(kept, k)
		}
		seen[origin] = true
	}
	slices.Reverse(kept)
	return kept
}

func (l *Ledger) contentDir(k Kept) string { return filepath.Join(l.Dir, k.Digest+".content") }

// Content returns the folder that may hold a kept state's uncommitted files, each
// under its id, for as long as the state is kept. It is "" for any other state.
func (l *Ledger) Content(id ID) string {
	if k := l.Find(id); k.Digest != "" {
		return l.contentDir(k)
	}
	return ""
}
