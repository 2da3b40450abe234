package workspace

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// This file reads version 1 of the stored formats, as far as version 2 does not.

// snapshotV1 marks a file that only its owner may read.
type snapshotV1 struct {
	Changes []struct {
		Path    tree.Path `json:"path"`
		Private bool      `json:"private"`
	} `json:"changes"`
}

func loadSnapshot(file string) (snapshot, error) {
	s, err := snapshotFormat.Load(file)
	if err != nil || s.ID != (state.ID{}) || s.Partial {
		return s, err
	}
	old, err := durable.Format[snapshotV1](snapshotFormat).Load(file)
	for _, c := range old.Changes {
		if c.Private {
			s.Modes = append(s.Modes, mode{c.Path, 0o600})
		}
	}
	return s, err
}

// saveReleasedDeparture records a capture that version 1 made, and whose move has landed since the upgrade.
func (d Departure) saveReleasedDeparture(top string, left snapshot) error {
	file := d.Host.releasedDeparture(d.Chat, top)
	if err := durable.MkdirAll(filepath.Dir(file)); err != nil {
		return err
	}
	return snapshotFormat.Save(file, left)
}

// loadReleasedDeparture returns that state as the base for the chat's return, or nil.
// Nothing tracked its files while it was away, so one that the source ignores now is not deleted.
func loadReleasedDeparture(file string, arriving part) *state.Named {
	left, err := loadSnapshot(file)
	if err != nil {
		return nil
	}
	ignored, sent := tree.SetOf(arriving.Ignored), arriving.ByPath()
	left.Changes = slices.DeleteFunc(left.Changes, func(c state.Change) bool { return ignored.Covers(c.Path) && !sent[c.Path].Work.Exists() })
	return &left.Named
}

// journalV1 has one swap, whose branch step is implied.
type journalV1 struct {
	Adopted bool `json:"adopted"`
	Swap    *struct {
		swap.Swap
		Tip  string `json:"tip"`
		Held []struct {
			swap.File
			Raw bool `json:"raw"`
		} `json:"held"`
	} `json:"swap"`
}

// upgrade completes a journal of version 1, which has no move id. Its old files are where a swap has them now.
func (j *journal) upgrade() error {
	if j.Plan.Move != "" || len(j.Locks)+len(j.Landings)+len(j.Pinned) > 0 || j.Plan.Repository == nil {
		return nil
	}
	old, err := durable.Format[journalV1](journalFormat).Load(journalFile(j.state))
	j.Pinned = []string{cmp.Or(j.Plan.Checkout, j.Plan.Fresh)}
	if old.Adopted {
		j.Landings = []*landing{{Top: j.Plan.Plain, Made: true}}
	}
	if err != nil || old.Swap == nil {
		return err
	}
	s := &old.Swap.Swap
	s.Format = j.Plan.Repository.Format
	for i, f := range s.Files {
		if s.Files[i].Uncommitted = f.Old.Exists(); f.New.Exists() {
			s.Files[i].Inode = math.MaxUint64 // its slot never held the new file
		}
	}
	if s.To.Branch != "" && old.Swap.Tip != s.To.Head {
		s.Refs = []git.RefStep{{Name: git.Heads + s.To.Branch, Old: old.Swap.Tip, New: s.To.Head}}
	}
	for _, f := range old.Swap.Held {
		at := filepath.Join(s.Scratch, "new", string(f.Path))
		if f.Raw {
			at = filepath.Join(s.Scratch, "raw-"+key(f.Path)+key(f.New.ID))
		}
		j.Held = append(j.Held, heldFile{File: f.File, Format: s.Format, At: at})
	}
	j.Landings = []*landing{{Top: s.Top, Made: old.Adopted, Swap: s}}
	return nil
}
